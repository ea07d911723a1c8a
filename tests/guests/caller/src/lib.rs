//! A guest that calls other skills, and shows what its clock and random numbers are.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use skillbox_sdk::{Context, Result, skill};

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// Each is a skill's name and its input.
    calls: Vec<(String, Value)>,
    #[serde(default)]
    stamp: bool,
}

/// Calls other skills on request.
#[skill(requires_skills = ["word_count@^0.1", "relay"])]
fn caller(input: Input, context: &Context) -> Result<Vec<String>> {
    let stamp = input.stamp.then(|| Ok(format!("{:?} {}", SystemTime::now(), RandomState::new().hash_one(()))));
    input.calls.iter().map(|(name, input)| context.invoke_skill(name, input)).chain(stamp).collect()
}
