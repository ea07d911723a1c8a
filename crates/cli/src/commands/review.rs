use skillbox_model::{Result, Wheel};
use skillbox_server::api::GetReview;

use super::status::labelled;
use crate::api::perform;
use crate::terminal;

/// Show who wrote a skill's candidate, and how its code, permissions and packages differ
///
/// Without a candidate, it shows the whole of the active version.
#[derive(clap::Args)]
pub struct Review {
    /// The skill's name, or AGENT/NAME for an agent's own
    name: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Review {
    pub async fn run(self) -> Result<()> {
        let review = perform(GetReview { name: self.name }).await?;
        if self.json {
            return terminal::json(&review);
        }
        // The code comes first, so that nothing in it can pass for the summary or push that off the screen.
        terminal::line(&review.diff)?;
        let (name, revision) = (&review.skill, &review.revision);
        let state = if review.is_candidate { "a candidate" } else { "active" };
        let author =
            revision.author.as_ref().map_or_else(|| "an admin".to_owned(), |agent| format!("the agent {agent}"));
        let kept = review.kept_permissions.iter().map(|held| format!("{held} (held now)"));
        let new = review.new_permissions.iter().map(|wanted| format!("+ {wanted}"));
        let wheels =
            |sign, wheels: &[Wheel]| wheels.iter().map(|wheel| format!("{sign} {}", wheel.file)).collect::<Vec<_>>();
        let sections = [
            ("Skill", vec![name.clone()]),
            ("Version", vec![format!("{}, {state}", revision.version)]),
            ("Author", vec![format!("{author}, {}", terminal::time(revision.added_at))]),
            ("Comes from", review.origin.iter().cloned().collect()),
            ("Only for", review.agents.iter().map(ToString::to_string).collect()),
            ("Digest", vec![revision.digest.to_string()]),
            (
                "Permissions",
                Some(new.chain(kept).collect::<Vec<_>>())
                    .filter(|all| !all.is_empty())
                    .unwrap_or_else(|| vec!["none".to_owned()]),
            ),
            ("Packages", [wheels('+', &review.added_wheels), wheels('-', &review.removed_wheels)].concat()),
        ];
        terminal::table(sections.into_iter().flat_map(|(label, values)| labelled(label, values)))?;
        let digest = revision.digest;
        if review.is_candidate {
            terminal::note(format!(
                "\nTo activate it with those permissions:\n  skillbox approve {digest}\nTo drop it:\n  skillbox deny {digest}"
            ));
        } else if review.can_be_published {
            terminal::note(format!(
                "\nIt is its agent's alone. To share it:\n  skillbox publish {name} --digest {digest}"
            ));
        }
        Ok(())
    }
}
