//! The registry as a package manager.

mod backup;
mod calls;
mod dependencies;
mod formats;
mod garbage;
mod oci;
mod replay;
mod signatures;
mod sources;
mod sync;
mod versions;

use serde_json::{Value, json};

use crate::support::python::skill;
use crate::support::{Home, Output};

impl Home {
    /// Writes `NAME.py`, with these further keys in its definition, and returns its name.
    pub(crate) fn python(&self, name: &str, more: &Value, body: &str) -> String {
        self.file(&format!("{name}.py"), skill(name, more, "import asyncio, json, random, time", body)).to_owned()
    }

    /// Adds a version of a Python skill that returns its version, and then what each skill that it requires returns.
    fn add_version(&self, name: &str, version: &str, requires: &[&str]) -> Output {
        let calls =
            requires.iter().map(|one| format!(", await context.invoke_skill('{}')", one.split('@').next().unwrap()));
        let body = format!("return ' '.join(['{name}{version}'{}])", calls.collect::<Vec<_>>().concat());
        self.run(&["add", &self.python(name, &json!({"version": version, "requires_skills": requires}), &body)])
    }

    fn git(&self, arguments: &[&str]) -> String {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-C", "repo"];
        Output::of(self.program("git").args(identity).args(arguments)).succeeded()
    }

    /// Commits all in the folder `repo`, and returns the commit.
    fn commit(&self) -> String {
        self.git(&["init", "--initial-branch=main"]);
        self.git(&["add", "."]);
        self.git(&["commit", "-m", "change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Each outdated skill's name, the version that is available, and the error's code.
    fn outdated(&self) -> Vec<Value> {
        let row = |one: &Value| json!([one["name"], one["available"], one["error"]["code"]]);
        self.json(&["outdated"]).as_array().unwrap().iter().map(row).collect()
    }
}
