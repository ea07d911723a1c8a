use std::collections::BTreeSet;
use std::path::PathBuf;

use skillbox_model::{AgentName, Error, Result};
use skillbox_runtime::SkillSummary;
use skillbox_server::api::{GetSkill, SetScope};

use super::Selected;
use crate::api::perform;
use crate::terminal;

/// Choose the only agents that see a skill, or show them
///
/// To every other agent, the skill is unlisted and answers as an unknown one does.
#[derive(clap::Args)]
#[command(override_usage = "skillbox scope [OPTIONS] <NAME|--from SOURCE> [AGENT]...")]
pub struct Scope {
    /// The skill's name, unless `--from` is given, and then the agents
    #[arg(value_name = "NAME|AGENT", required_unless_present = "from")]
    arguments: Vec<String>,
    /// All the skills that were added from this folder or archive
    #[arg(long, value_name = "SOURCE")]
    from: Option<PathBuf>,
    /// Let all agents see it again
    #[arg(long)]
    all: bool,
}

impl Scope {
    pub async fn run(self) -> Result<()> {
        let mut arguments = self.arguments.into_iter();
        let skills = Selected { name: self.from.is_none().then(|| arguments.next()).flatten(), from: self.from };
        let agents = arguments.map(|agent| agent.parse()).collect::<Result<BTreeSet<AgentName>>>()?;
        match &skills.name {
            Some(name) if agents.is_empty() && !self.all => {
                return terminal::line(describe(&perform(GetSkill { name: name.clone(), brief: true }).await?.summary));
            }
            _ if agents.is_empty() != self.all => {
                return Err(Error::invalid_input(
                    "it is not clear who should see it",
                    "Name the agents, or say `--all`.",
                ));
            }
            _ => {}
        }
        let one = |name| SetScope { name, agents: agents.clone() };
        for changed in skills.apply(one, |admin, all| admin.set_scope(all, &agents)).await? {
            terminal::note(describe(&changed.status.summary));
        }
        Ok(())
    }
}

pub(super) fn describe(skill: &SkillSummary) -> String {
    let agents: Vec<_> =
        skill.owner.as_ref().map_or_else(|| skill.agents.iter().flatten().collect(), |owner| vec![owner]);
    match agents.into_iter().map(AgentName::as_str).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => format!("`{}` is for all agents", skill.name),
        names => format!("`{}` is only for: {names}", skill.name),
    }
}
