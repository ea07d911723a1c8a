use std::path::{Path, PathBuf};

use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Error, Result};
use skillbox_runtime::{Admin, Owner};

use crate::{input, terminal};

/// Fill and search the knowledge base
#[derive(clap::Args)]
pub struct Knowledge {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    whose: Whose,
}

#[derive(clap::Args)]
pub(super) struct Whose {
    /// Whose they are. An agent also finds the shared ones
    #[arg(long, default_value_t, global = true)]
    agent: AgentName,
    /// The ones that every agent finds
    #[arg(long, global = true, conflicts_with = "agent")]
    shared: bool,
    /// Print JSON
    #[arg(long, global = true)]
    pub(super) json: bool,
}

impl Whose {
    pub(super) fn owner(&self) -> Owner {
        if self.shared { Owner::Shared } else { Owner::Agent(self.agent.clone()) }
    }
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add text files. A source that is added again is replaced
    Add {
        /// The files, or - for stdin
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The name of the source, for one file [default: its full path]
        #[arg(long)]
        source: Option<String>,
    },
    /// List the sources
    List,
    /// Show the best passages for some words
    Search {
        #[arg(required = true, value_name = "WORD")]
        words: Vec<String>,
        /// How many at most
        #[arg(long, short = 'n', default_value_t = 5)]
        limit: u32,
    },
    /// Remove a source
    Remove {
        /// As `list` shows it, or the path that was added
        source: String,
    },
}

impl Knowledge {
    pub async fn run(self) -> Result<()> {
        let (owner, json) = (self.whose.owner(), self.whose.json);
        match self.action {
            Action::Add { files, source } => {
                let count = files.len();
                let chunks =
                    super::slowly("Indexing", move |admin| add(&admin, &owner, &files, source.as_deref())).await?;
                terminal::note(format!("Added {count} document(s), in {chunks} chunk(s)"));
                Ok(())
            }
            Action::List => {
                let sources = super::admin()?.documents(&owner)?;
                let rows = sources.iter().map(|one| {
                    [
                        one.source.clone(),
                        one.chunks.to_string(),
                        terminal::time(one.ingested_at),
                        if one.shared { "yes" } else { "no" }.to_owned(),
                    ]
                });
                terminal::listing(
                    json,
                    &sources,
                    ["SOURCE", "CHUNKS", "ADDED", "SHARED"],
                    rows,
                    "There are no documents.",
                )
            }
            Action::Search { words, limit } => {
                let found =
                    super::slowly("Indexing", move |admin| admin.search_knowledge(&owner, &words.join(" "), limit))
                        .await?;
                let rows = found.iter().map(|one| {
                    [format!("{:.2}", one.score), one.source.clone(), excerpt(&one.content, 100).into_owned()]
                });
                terminal::listing(json, &found, ["SCORE", "SOURCE", "PASSAGE"], rows, "Nothing matches.")
            }
            Action::Remove { source } => {
                let admin = super::admin()?;
                admin
                    .remove_document(&owner, &source)
                    .or_else(|_| admin.remove_document(&owner, &full_path(source.as_ref())))?;
                terminal::note(format!("Removed {source}"));
                Ok(())
            }
        }
    }
}

fn full_path(file: &Path) -> String {
    file.canonicalize().unwrap_or_else(|_| file.to_owned()).display().to_string()
}

/// Stops at the first file that cannot be added. Those before it stay.
fn add(admin: &Admin, owner: &Owner, files: &[PathBuf], source: Option<&str>) -> Result<usize> {
    if (source.is_some() && files.len() > 1) || (source.is_none() && files.iter().any(|file| file == "-")) {
        return Err(Error::invalid_input(
            "each document needs a source of its own",
            "Give `--source` with stdin, and with one file only.",
        ));
    }
    let ingest = |file: &PathBuf| {
        let text = input::text_of(file)?;
        admin
            .ingest(owner, &source.map_or_else(|| full_path(file), String::from), text)
            .map_err(|error| error.about(input::name_of(file)))
    };
    let chunks = files.iter().map(ingest).sum::<Result<usize>>()?;
    admin.index_now().map(|()| chunks)
}
