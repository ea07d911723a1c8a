use jiff::Timestamp;
use skillbox_model::{AgentName, Code, Error, Result};
use skillbox_runtime::Role;
use skillbox_server::api::{CreateLink, CreateToken, ListTokens, NewToken, RevokeToken};

use crate::api::{SERVER, perform};
use crate::{input, terminal};

/// Make and revoke the tokens that callers of `skillbox serve` need
#[derive(clap::Subcommand)]
pub enum Token {
    /// Make a token and print it. It cannot be shown again
    Create {
        /// The agent that its holder acts as
        #[arg(long)]
        agent: AgentName,
        /// `invoke` uses skills, `author` also writes and ships them, and `admin` does anything
        #[arg(long, default_value_t)]
        role: Role,
        /// A note on where it is used
        #[arg(long)]
        label: Option<String>,
        /// When it stops working: after this long (12h, 90d), or on a date
        #[arg(long, value_name = "WHEN", value_parser = input::time_to_come)]
        expires: Option<Timestamp>,
    },
    /// List the tokens that are valid
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Revoke a token on every server at once, and cancel what it has under way
    Revoke {
        /// Its id, from `skillbox token list`
        id: String,
    },
    /// Print a link that signs an admin in to the console. It works once, within 15 minutes
    Link {
        /// The server's address, if not that of the last one to start on this home
        #[arg(long)]
        url: Option<String>,
    },
}

impl Token {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Create { agent, role, label, expires } => {
                let NewToken { about, token } =
                    perform(CreateToken { agent, role, label, expires_at: expires }).await?;
                terminal::note(format!(
                    "Token {} is for `{}`, with the role `{role}`. It is shown only now:",
                    about.id, about.agent
                ));
                terminal::line(token)
            }
            Self::List { json } => {
                let tokens = perform(ListTokens {}).await?;
                let rows = tokens.iter().map(|token| {
                    let label =
                        token.label.clone().or_else(|| token.is_link.then(|| "a link to the console".to_owned()));
                    let end = token.expires_at.map_or_else(|| "never".to_owned(), terminal::time);
                    [
                        token.id.clone(),
                        token.agent.to_string(),
                        token.role.to_string(),
                        terminal::time(token.created_at),
                        end,
                        label.unwrap_or_default(),
                    ]
                });
                let none = "There are no tokens. `skillbox token create --agent NAME` makes one.";
                terminal::listing(json, &tokens, ["ID", "AGENT", "ROLE", "CREATED", "EXPIRES", "LABEL"], rows, none)
            }
            Self::Revoke { id } => {
                let token = perform(RevokeToken { id }).await?;
                terminal::note(format!("Revoked {}, of `{}`", token.id, token.agent));
                Ok(())
            }
            Self::Link { url } => {
                let url = url
                    .or_else(|| SERVER.get().cloned())
                    .or_else(|| super::admin().ok()?.server_url())
                    .ok_or_else(|| {
                        Error::new(
                            Code::Unavailable,
                            "no server has run on this home",
                            "Start `skillbox serve`, which prints a link.",
                        )
                    })?;
                let base = url.trim_end_matches('/').trim_end_matches("/mcp");
                terminal::line(format!("{base}/#code={}", perform(CreateLink {}).await?.token))
            }
        }
    }
}
