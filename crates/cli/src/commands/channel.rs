use skillbox_model::{ChannelKind, Result};
use skillbox_runtime::ServiceKind;

use crate::{input, terminal};

/// Set up Discord channels and webhooks that skills can post to
#[derive(clap::Subcommand)]
pub enum Channel {
    /// Add a channel, or change one. A URL of - is read from stdin
    #[command(group = clap::ArgGroup::new("kind").required(true))]
    Add {
        /// The name that skills use for it
        id: String,
        /// The URL of a Discord channel's webhook
        #[arg(long, value_name = "URL", group = "kind")]
        discord: Option<String>,
        /// A URL that takes JSON with a `text` field
        #[arg(long, value_name = "URL", group = "kind")]
        webhook: Option<String>,
    },
    /// List the channels
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a channel
    Remove {
        /// The channel's id
        id: String,
    },
}

impl Channel {
    pub fn run(self) -> Result<()> {
        let admin = super::admin()?;
        match self {
            Self::Add { id, discord, webhook } => {
                let kind = if discord.is_some() { ChannelKind::Discord } else { ChannelKind::Webhook };
                let url = discord.or(webhook).filter(|url| url != "-").map_or_else(|| input::hidden("URL"), Ok)?;
                admin.set_channel(&id, kind, &url)?;
                terminal::note(format!("Added `{id}`. To let a skill post there: skillbox grant SKILL channel:{id}"));
            }
            Self::List { json } => {
                let channels = admin.services()?.channels;
                let rows = channels
                    .iter()
                    .map(|(id, one)| [id.clone(), format!("{:?}", one.kind).to_lowercase(), one.origin.clone()]);
                terminal::listing(json, &channels, ["ID", "KIND", "ORIGIN"], rows, "There are no channels.")?;
            }
            Self::Remove { id } => {
                admin.remove_service(ServiceKind::Channel, &id).map(|()| terminal::note(format!("Removed `{id}`")))?;
            }
        }
        Ok(())
    }
}
