use skillbox_model::Result;
use skillbox_runtime::ServiceKind;

use crate::{input, terminal};

/// Store secrets that skills can use in requests but never see
#[derive(clap::Subcommand)]
pub enum Secret {
    /// Store a secret, read from stdin, or replace one
    ///
    /// A skill that holds secret:NAME writes {{secret:NAME}} in a header or a URL.
    #[command(alias = "add")]
    Set {
        /// The secret's name
        name: String,
        /// An origin that it may be sent to. Without a scheme, it is https
        #[arg(long = "origin", value_name = "ORIGIN", required = true)]
        origins: Vec<String>,
    },
    /// List the secrets' names and origins
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a secret
    Remove {
        /// The secret's name
        name: String,
    },
}

impl Secret {
    pub fn run(self) -> Result<()> {
        let admin = super::admin()?;
        match self {
            Self::Set { name, origins } => {
                admin.set_secret(&name, input::hidden("Secret")?.trim().to_owned(), &origins)?;
                terminal::note(format!("Stored `{name}`. To let a skill use it: skillbox grant SKILL secret:{name}"));
            }
            Self::List { json } => {
                let secrets = admin.services()?.secrets;
                let rows = secrets.iter().map(|(name, origins)| [name.clone(), origins.join(" ")]);
                terminal::listing(json, &secrets, ["NAME", "ORIGINS"], rows, "There are no secrets.")?;
            }
            Self::Remove { name } => admin
                .remove_service(ServiceKind::Secret, &name)
                .map(|()| terminal::note(format!("Removed `{name}`")))?,
        }
        Ok(())
    }
}
