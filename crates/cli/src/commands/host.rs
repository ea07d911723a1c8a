use std::path::PathBuf;

use skillbox_model::{Code, Error, LOCALHOST, Result, SshHost};
use skillbox_runtime::ServiceKind;

use crate::{progress, terminal};

/// Set up the machines that skills can reach over SSH
#[derive(clap::Subcommand)]
pub enum Host {
    /// Add a host, or change one
    ///
    /// Your ssh-agent, keys and ~/.ssh/config apply. The host's key must already be known: connect once with `ssh` to check it.
    Add {
        /// The name that skills use for it
        alias: String,
        /// HOST or USER@HOST, as for `ssh`
        destination: String,
        /// Its SSH port
        #[arg(long, short)]
        port: Option<u16>,
        /// A private key file that has no passphrase, or whose key is in ssh-agent
        #[arg(long, short, value_name = "FILE")]
        identity: Option<PathBuf>,
        /// A file of host keys to use in place of your own
        #[arg(long, value_name = "FILE")]
        known_hosts: Option<PathBuf>,
    },
    /// List the hosts
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Connect to a host as a skill would
    Test {
        /// The host's alias
        alias: String,
    },
    /// Remove a host
    Remove {
        /// The host's alias
        alias: String,
    },
}

impl Host {
    pub async fn run(self) -> Result<()> {
        let admin = super::admin()?;
        match self {
            Self::Add { alias, destination, port, identity, known_hosts } => {
                admin.set_host(
                    &alias,
                    SshHost { destination, port, identity: existing(identity)?, known_hosts: existing(known_hosts)? },
                )?;
                terminal::note(format!("Added `{alias}`. To try it: skillbox host test {alias}"));
            }
            Self::List { json } => {
                let hosts = admin.services()?.hosts;
                let rows = hosts.iter().map(|(alias, host)| {
                    let port = host.port.map(|port| format!(" port {port}")).unwrap_or_default();
                    [alias.clone(), format!("{}{port}", host.destination)]
                });
                let local = [LOCALHOST, "this machine, without SSH"].map(String::from);
                terminal::listing(json, &hosts, ["ALIAS", "DESTINATION"], [local].into_iter().chain(rows), "")?;
            }
            Self::Test { alias } => {
                let user = progress::showing(&format!("Connecting to {alias}"), admin.test_host(&alias)).await?;
                terminal::note(format!("`{alias}` works. Commands run as {user}."));
            }
            Self::Remove { alias } => admin
                .remove_service(ServiceKind::Host, &alias)
                .map(|()| terminal::note(format!("Removed `{alias}`")))?,
        }
        Ok(())
    }
}

/// Servers run in other folders, so the path is stored whole.
fn existing(path: Option<PathBuf>) -> Result<Option<PathBuf>> {
    path.map(fs_err::canonicalize)
        .transpose()
        .map_err(|cause| Error::new(Code::NotFound, cause.to_string(), "Give the path of a file."))
}
