use std::process::ExitCode;

use skillbox_model::Result;
use skillbox_runtime::{Finding, Health};

use crate::{progress, terminal};

/// Check the home, the toolchains, and each host and provider, and say how to fix what is wrong
///
/// It posts nothing. The exit status is 1 if it finds a fault.
#[derive(clap::Args)]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub async fn run(self) -> Result<ExitCode> {
        crate::api::check_here()?;
        let findings = match super::admin() {
            Ok(admin) => progress::showing("Checking", Box::pin(admin.examine())).await?,
            Err(error) => vec![Finding::of("home", Err(error))],
        };
        let rows = findings.iter().flat_map(|Finding { subject, health, message, fix }| {
            let word = match health {
                Health::Ok => "ok",
                Health::Note => "note",
                Health::Fault => "FAULT",
            };
            let fix = fix.as_ref().map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
            [[word.to_owned(), subject.clone(), message.clone()]].into_iter().chain(fix)
        });
        if self.json { terminal::json(&findings) } else { terminal::table(rows) }?;
        Ok(u8::from(findings.iter().any(|finding| finding.health == Health::Fault)).into())
    }
}
