use clap::CommandFactory;
use clap_complete::Shell;
use skillbox_model::Result;

use crate::{Cli, terminal};

/// Print a completion script for a shell
///
/// For bash, put `source <(skillbox completions bash)` in ~/.bashrc.
#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "skillbox", &mut script);
        terminal::write(&script)
    }
}
