//! Keeping a skill's latest runs for replay. What a recording holds is the runtime's affair.

use jiff::Timestamp;
use skillbox_model::{Code, Error, Kind, Result};
use skillbox_store::Table;

use crate::{Effect, Entry, Registry, Skill};

const MAX_RUNS: u32 = 10_000;
const MAX_BYTES_PER_SKILL: usize = 64 << 20;

impl Registry {
    /// With 0, no more runs are recorded, and those that have been stay.
    pub fn set_recorded_runs(&self, name: &str, runs: u32) -> Result<(Entry, Effect)> {
        self.edit(name, |entry| {
            if runs > MAX_RUNS {
                return Err(Error::invalid_input(format!("at most {MAX_RUNS} runs can be kept"), "Ask for fewer."));
            }
            if runs > 0 && entry.version.kind == Kind::Instructions {
                let message = format!("`{}` is instructions, which do not run", entry.skill.name);
                return Err(Error::new(Code::InvalidInput, message, "Compare its versions with `skillbox diff`."));
            }
            entry.skill.recorded_runs = runs;
            Ok(())
        })
    }

    /// Stores one, and drops the oldest that then pass the skill's number or its room.
    pub fn keep_recording(&self, skill: &Skill, run: u64, json: &str) -> Result<()> {
        let prefix = prefix(skill);
        // Keys sort by time and end in the size, so that making room reads no recording.
        let key = format!("{prefix}{:020}-{run:016x}/{}", Timestamp::now().as_nanosecond(), json.len());
        self.store.state.write(|state| {
            state.set_text(Table::Recordings, &key, Some(json))?;
            let mut bytes = 0;
            for (newer, key) in (0..).zip(state.keys(Table::Recordings, &prefix)?.iter().rev()) {
                bytes += key.rsplit('/').next().and_then(|size| size.parse().ok()).unwrap_or(0);
                if newer >= skill.recorded_runs || bytes > MAX_BYTES_PER_SKILL {
                    state.delete(Table::Recordings, &format!("{prefix}{key}"))?;
                }
            }
            Ok(())
        })
    }

    /// Oldest first.
    pub fn recordings<T: serde::de::DeserializeOwned>(&self, skill: &Skill) -> Result<Vec<T>> {
        self.store.state.read(|state| state.values(Table::Recordings, &prefix(skill)))
    }

    pub fn count_recordings(&self, skill: &Skill) -> Result<usize> {
        self.store.state.read(|state| Ok(state.keys(Table::Recordings, &prefix(skill))?.len()))
    }

    pub fn clear_recordings(&self, skill: &Skill) -> Result<()> {
        self.store.state.write(|state| state.delete_where(Table::Recordings, |key| key.starts_with(&prefix(skill))))
    }
}

fn prefix(skill: &Skill) -> String {
    format!("{}/", skill.id)
}
