use std::path::PathBuf;

use skillbox_model::Result;
use skillbox_runtime::{Admin, SigningKey};

use crate::{input, terminal};

/// Sign skills, each into a .minisig file beside its own
///
/// A key's password is read from stdin.
#[derive(clap::Args)]
pub struct Sign {
    /// .py or .wasm files, or folders of instruction skills
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The secret key, from `skillbox keygen` or minisign
    #[arg(long, short, value_name = "FILE")]
    key: PathBuf,
}

impl Sign {
    pub async fn run(self) -> Result<()> {
        let (admin, mut sources) = (super::own_runtime()?.admin(), Vec::new());
        for path in &self.paths {
            sources.extend(super::find(&admin, path, None).await?);
        }
        let key = SigningKey::open(&input::text_of(&self.key)?, || input::hidden("Password"));
        let key = key.map_err(|error| error.about(input::name_of(&self.key)))?;
        for source in sources {
            let place = source.place.clone();
            terminal::note(format!("Signed {place} in {}", Admin::sign(source, &key)?.display()));
        }
        Ok(())
    }
}
