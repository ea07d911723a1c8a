use std::path::{Path, PathBuf};

use skillbox_model::text::excerpt;
use skillbox_model::{CALLER, Error, Result};
use skillbox_runtime::Message;

use super::knowledge::Whose;
use crate::{input, terminal};

/// Fill and search the history of conversations and of what skills posted
#[derive(clap::Args)]
pub struct History {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    whose: Whose,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add one message
    Add {
        /// What was said
        text: String,
        /// Who said it
        #[arg(long, default_value = "user")]
        role: String,
        /// Where it was said
        #[arg(long, value_name = "ID", default_value = CALLER)]
        channel: String,
    },
    /// Add messages from JSON, all or none: objects with `role` and `content`, in an array or one to a line
    ///
    /// A message may also have `channel_id`, `user_id` and `timestamp`, in seconds since 1970.
    Import {
        /// The file, or - for stdin
        file: PathBuf,
    },
    /// Show the latest messages, oldest first
    List {
        /// Only this channel's
        #[arg(long, value_name = "ID")]
        channel: Option<String>,
        /// How many at most
        #[arg(long, short = 'n', default_value_t = 50)]
        limit: usize,
    },
    /// Show the messages that best match some words
    Search {
        #[arg(required = true, value_name = "WORD")]
        words: Vec<String>,
        /// How many at most
        #[arg(long, short = 'n', default_value_t = 10)]
        limit: u32,
    },
}

impl History {
    pub async fn run(self) -> Result<()> {
        let (owner, json) = (self.whose.owner(), self.whose.json);
        let new = match self.action {
            Action::Add { text, role, channel } => {
                vec![Message { role, content: text, timestamp: None, channel_id: channel, user_id: None }]
            }
            Action::Import { file } => read(&file)?,
            Action::List { channel, limit } => {
                return show(&super::admin()?.history(&owner, channel.as_deref(), limit)?, json);
            }
            Action::Search { words, limit } => {
                return show(
                    &super::slowly("Indexing", move |admin| admin.search_history(&owner, &words.join(" "), limit))
                        .await?,
                    json,
                );
            }
        };
        let count = new.len();
        super::slowly("Adding", move |admin| admin.add_history(&owner, new)).await?;
        terminal::note(format!("Added {count} message(s)"));
        Ok(())
    }
}

fn read(file: &Path) -> Result<Vec<Message>> {
    let text = input::text_of(file)?;
    let parsed = if text.trim_start().starts_with('[') {
        serde_json::from_str(&text)
    } else {
        serde_json::Deserializer::from_str(&text).into_iter().collect()
    };
    let hint =
        r#"Write each message like {"role": "user", "content": "...", "channel_id": "ops", "timestamp": 1800000000}."#;
    parsed.map_err(|cause| Error::invalid_input(excerpt(&cause.to_string(), 300), hint).about(input::name_of(file)))
}

fn show(messages: &Vec<Message>, as_json: bool) -> Result<()> {
    let row = |message: &Message| {
        let since_1970 = message.timestamp.and_then(|seconds| jiff::SignedDuration::try_from_secs_f64(seconds).ok());
        let time = since_1970
            .and_then(|since| jiff::Timestamp::from_duration(since).ok())
            .map(terminal::time)
            .unwrap_or_default();
        [
            time,
            message.channel_id.clone(),
            message.user_id.clone().unwrap_or_else(|| message.role.clone()),
            excerpt(&message.content, 100).into_owned(),
        ]
    };
    terminal::listing(
        as_json,
        messages,
        ["TIME", "CHANNEL", "FROM", "MESSAGE"],
        messages.iter().map(row),
        "There is no such message.",
    )
}
