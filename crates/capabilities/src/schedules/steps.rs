//! The things that a schedule can do, under Odin's names for them.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillbox_model::text::excerpt;
use skillbox_model::{Call, Permissions, Result, SAFE_TOOLS, SkillName, translate_tool};

use super::task::invalid;
use crate::{Fault, shell};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// A skill, a safe tool, `invoke_skill`, `run_command`, `run_command_multi` or `run_script`.
    pub tool_name: String,
    #[serde(default)]
    tool_input: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// It is skipped unless the last output has this text, or after a `!`, lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    condition: Option<String>,
    #[serde(default)]
    pub on_failure: OnFailure,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    #[default]
    Abort,
    Continue,
}

pub enum Work {
    Skill {
        name: SkillName,
        input: Map<String, Value>,
    },
    Command {
        hosts: Vec<String>,
        command: String,
    },
    /// A safe tool.
    Call(Call),
}

impl Step {
    pub(super) fn of(tool_name: &str, tool_input: Map<String, Value>) -> Self {
        Self {
            tool_name: tool_name.to_owned(),
            tool_input,
            description: None,
            condition: None,
            on_failure: OnFailure::Abort,
        }
    }

    pub fn follows(&self, last_output: &str) -> bool {
        self.condition.as_ref().is_none_or(|text| match text.strip_prefix('!') {
            Some(unwanted) => !last_output.contains(unwanted),
            None => last_output.contains(text),
        })
    }

    pub(super) fn work(&self, is_skill: bool) -> Result<Work> {
        let skill = |name: &str, input| {
            Ok(Work::Skill {
                name: name.parse().map_err(|_| invalid(&format!("`{}` is no skill's name", excerpt(name, 70))))?,
                input,
            })
        };
        let one_host = || self.argument::<String>("host").map(|host| vec![host]);
        match self.tool_name.as_str() {
            name if is_skill => skill(name, self.tool_input.clone()),
            "invoke_skill" => {
                skill(&self.argument::<String>("name")?, self.argument::<Option<_>>("input")?.unwrap_or_default())
            }
            "run_command" => Ok(Work::Command { hosts: one_host()?, command: self.argument("command")? }),
            "run_command_multi" => {
                Ok(Work::Command { hosts: self.argument("hosts")?, command: self.argument("command")? })
            }
            "run_script" => {
                let (interpreter, script) =
                    (self.argument::<Option<String>>("interpreter")?, self.argument::<String>("script")?);
                let interpreter = shell::quote(interpreter.as_deref().unwrap_or("bash"));
                Ok(Work::Command {
                    hosts: one_host()?,
                    command: format!("printf %s {} | {interpreter}", shell::quote(&script)),
                })
            }
            name if SAFE_TOOLS.contains(&name) => {
                let input = Value::from(self.tool_input.clone()).to_string();
                translate_tool(name, &input).map(|_| Work::Call(Call::ExecuteTool { name: name.to_owned(), input }))
            }
            name => skill(name, self.tool_input.clone()),
        }
    }

    fn argument<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        serde_json::from_value(self.tool_input.get(key).cloned().unwrap_or_default())
            .map_err(|_| invalid(&format!("`{}` needs a fitting `{key}` in its `tool_input`", self.tool_name)))
    }
}

impl Work {
    pub(super) fn check_against(&self, held: &Permissions) -> Result<(), Fault> {
        match self {
            Self::Command { hosts, command } => {
                hosts.iter().try_for_each(|host| shell::permitted(held, host, command).map(drop))
            }
            Self::Call(Call::ExecuteTool { name, input }) => translate_tool(name, input)?
                .permission()
                .filter(|needed| !held.covers(needed))
                .map_or(Ok(()), |needed| Err(Fault::Needs(needed))),
            _ => Ok(()),
        }
    }
}
