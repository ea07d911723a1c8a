use skillbox_model::Result;
use skillbox_runtime::Artifact;

use crate::{progress, terminal};

/// Upload a skill, with its signature, to an OCI registry, and print its reference by digest
///
/// It uses the login that `docker login` stored. No config goes out.
#[derive(clap::Args)]
pub struct Push {
    /// The skill's name, or NAME@VERSION
    name: String,
    /// Where to put it. Without a tag, it gets its version and `latest`
    #[arg(value_name = "oci://HOST/REPOSITORY[:TAG]")]
    target: String,
    /// Move a tag that already stands for another file
    #[arg(long)]
    force: bool,
}

impl Push {
    pub async fn run(self) -> Result<()> {
        let (admin, target) = (super::admin()?, Artifact::parse(&self.target)?);
        let mut places =
            progress::showing(&format!("Pushing {}", self.name), admin.push(&self.name, target, self.force)).await?;
        let by_digest = places.pop();
        for place in places {
            terminal::note(format!("Pushed {}", place.written()));
        }
        by_digest.iter().try_for_each(|place| terminal::line(place.written()))
    }
}
