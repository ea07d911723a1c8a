use std::process::ExitCode;

use skillbox_model::Result;
use skillbox_model::text::excerpt;
use skillbox_runtime::{Replayed, Verdict};

use crate::{progress, terminal};

/// Try a version on the runs that `skillbox record` kept, with no live effect
///
/// The version gets each recorded input, and the recorded replies, clock and random numbers. Its output and the calls
/// that it makes are compared with the recorded ones. The exit status is 0 only if every run is the same.
#[derive(clap::Args)]
pub struct Replay {
    /// Such as weather@2.0.0 or weather@candidate [default version: the active one]
    #[arg(value_name = "NAME[@VERSION]")]
    name: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Replay {
    pub async fn run(self) -> Result<ExitCode> {
        let all = progress::showing(&format!("Replaying {}", self.name), super::admin()?.replay(&self.name)).await?;
        if self.json {
            terminal::json(&all)?;
        } else {
            all.iter().try_for_each(show)?;
        }
        let [same, different, inconclusive] = [Verdict::Same, Verdict::Different, Verdict::Inconclusive]
            .map(|verdict| all.iter().filter(|one| one.verdict == verdict).count());
        terminal::note(format!("{same} same, {different} different, {inconclusive} inconclusive"));
        Ok(if same == all.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn show(one: &Replayed) -> Result<()> {
    let input = one.input.as_ref().map(ToString::to_string).unwrap_or_default();
    let (verdict, time) = (format!("{:?}", one.verdict).to_lowercase(), terminal::time(one.time));
    terminal::line(
        format!("{verdict:<12}  {time}  {} at {}  {}", one.agent, one.recorded_version, excerpt(&input, 100))
            .trim_end(),
    )?;
    one.reason.iter().try_for_each(|reason| terminal::line(format!("  {reason}")))?;
    for (title, diff) in [("effects", &one.effects_diff), ("output", &one.output_diff)] {
        let Some(diff) = diff else { continue };
        terminal::line(format!("  {title}:"))?;
        diff.lines().try_for_each(|line| terminal::line(format!("    {line}")))?;
    }
    Ok(())
}
