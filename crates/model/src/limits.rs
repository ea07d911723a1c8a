//! The limits on a run, their defaults, and how admins write them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytesize::{ByteSize, GIB, KIB, MIB};
use serde::{Deserialize, Serialize};

use crate::text::excerpt;
use crate::{Code, Error, Result, nearest};

const SECOND: u64 = 1000;
const DAY: u64 = 86_400 * SECOND;
const MANY: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
enum Unit {
    Milliseconds,
    Bytes,
    Count,
}

struct Spec {
    unit: Unit,
    default: u64,
    highest: u64,
    meaning: &'static str,
}

macro_rules! limits {
    ($($limit:ident: $unit:ident, $default:expr, $highest:expr, $meaning:literal;)*) => {
        /// One thing that is limited. Times are in milliseconds and sizes in bytes.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Limit {
            $(#[doc = $meaning] $limit,)*
        }

        impl Limit {
            pub const ALL: [Self; [$($meaning),*].len()] = [$(Self::$limit),*];

            const fn spec(self) -> Spec {
                match self {
                    $(Self::$limit => Spec { unit: Unit::$unit, default: $default, highest: $highest, meaning: $meaning },)*
                }
            }
        }
    };
}

limits! {
    Timeout: Milliseconds, 120 * SECOND, DAY, "time for a run, host calls and sleeps included";
    Fuel: Count, 500_000_000_000, i64::MAX as u64, "computation in a run, roughly in WebAssembly instructions";
    Memory: Bytes, 256 * MIB, 4 * GIB, "all of a guest's memories and tables together";
    InputSize: Bytes, 4 * MIB, 32 * MIB, "the input, as JSON";
    OutputChars: Count, 50_000, MANY, "characters of output, after which it is cut";
    LogSize: Bytes, 64 * KIB, GIB, "a run's log, stdout and stderr, after which they are cut";
    Messages: Count, 10, MANY, "messages sent in a run";
    MessageSize: Bytes, 64 * KIB, GIB, "one message or caption";
    Files: Count, 10, MANY, "files sent in a run";
    FileSize: Bytes, 25 * MIB, GIB, "one file sent";
    StoredMemory: Bytes, 16 * MIB, GIB, "what a skill remembers for one agent";
    StoredKnowledge: Bytes, 256 * MIB, 1024 * GIB, "the documents that skills may store for one agent";
    DocumentSize: Bytes, 10 * MIB, GIB, "one document for the knowledge base";
    Schedules: Count, 100, MANY, "schedules of one agent";
    HttpBody: Bytes, 10 * MIB, GIB, "one HTTP body, decompressed";
    CommandOutput: Bytes, MIB, GIB, "a shell command's stdout, and its stderr, after which they are cut";
    Scratch: Bytes, 64 * MIB, 4 * GIB, "all that a script writes to its scratch folder";
    ToolCalls: Count, 50, MANY, "tool calls in a run";
    SkillCalls: Count, 50, MANY, "calls of other skills in a run";
    HttpRequests: Count, 20, MANY, "HTTP requests in a run";
    ShellCommands: Count, 50, MANY, "shell commands in a run";
    HostCalls: Count, 10_000, MANY, "all other host calls in a run";
    AgentSkills: Count, 200, MANY, "skills that one agent may keep";
    AgentRequests: Count, 100, MANY, "requests of one agent that a server has under way";
    AgentRate: Count, 10_000, MANY, "requests of one agent to a server in a second";
    ServerRequests: Count, 2000, MANY, "requests of all agents that a server has under way";
    RequestSize: Bytes, 16 * MIB, GIB, "the body of a request to a server, unless it uploads a skill";
    SourceSize: Bytes, MIB, 32 * MIB, "a Python skill's source";
    Dependencies: Count, 10, 1000, "packages that a skill may list, and skills that it may require";
    DownloadTimeout: Milliseconds, 300 * SECOND, DAY, "time to download a skill, or to push one";
    InstallTimeout: Milliseconds, 120 * SECOND, DAY, "time to fetch a skill's packages, and to import them";
    CompileTimeout: Milliseconds, 120 * SECOND, DAY, "time to compile a skill";
    CompileMemory: Bytes, 4 * GIB, 1024 * GIB, "memory to compile a skill";
}

impl Limit {
    pub fn meaning(self) -> &'static str {
        self.spec().meaning
    }

    /// These hold before a skill is known, so they cannot be set for one.
    pub fn is_for_all(self) -> bool {
        self >= Self::AgentSkills
    }

    /// Reads a value as an admin writes it: `2s`, `64MiB`, `10_000`. A bare time is in seconds.
    pub fn parse(self, text: &str) -> Result<u64> {
        let Spec { unit, highest, .. } = self.spec();
        let text = text.trim();
        let (value, example) = match unit {
            Unit::Milliseconds => {
                let bare = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                let time = bare.or_else(|| humantime::parse_duration(text).ok());
                let millis = time.map(|time| u64::try_from(time.as_millis()).unwrap_or(u64::MAX));
                (millis.filter(|millis| *millis > 0), "a time above zero, such as `500ms`, `30s` or `5m`")
            }
            Unit::Bytes => (text.parse::<ByteSize>().ok().map(|size| size.0), "a size, such as `512KiB` or `64MiB`"),
            Unit::Count => (text.replace('_', "").parse().ok(), "a whole number, such as `100` or `10_000`"),
        };
        value.filter(|value| *value <= highest).ok_or_else(|| {
            Error::new(
                Code::InvalidConfig,
                format!("`{}` is not a value for the limit `{self}`", excerpt(text, 40)),
                format!("Give {example}, up to {}.", self.format(highest)),
            )
        })
    }

    /// Writes a value so that [`Limit::parse`] reads it back exactly.
    pub fn format(self, value: u64) -> String {
        let units: &[(u64, &str)] = match self.spec().unit {
            Unit::Milliseconds => &[(SECOND, "s"), (1, "ms")],
            Unit::Bytes => &[(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB"), (1, "B")],
            Unit::Count => &[],
        };
        match units.iter().find(|(size, _)| value >= *size && value.is_multiple_of(*size)) {
            Some((size, suffix)) => format!("{}{suffix}", value / size),
            None => value.to_string(),
        }
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let names = Self::ALL.map(|limit| limit.to_string());
        let key = crate::name_key(name);
        names.iter().position(|name| *name == key).map(|index| Self::ALL[index]).ok_or_else(|| {
            let hint = match nearest(name, names.iter().map(String::as_str)) {
                Some(near) => format!("Did you mean `{near}`?"),
                None => format!("The limits are {}.", names.join(", ")),
            };
            Error::new(Code::InvalidConfig, format!("there is no limit named `{}`", excerpt(name, 40)), hint)
        })
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The limits that an admin changed, for one skill or for all.
pub type LimitOverrides = BTreeMap<Limit, u64>;

/// A value for every limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits([u64; Limit::ALL.len()]);

impl Limits {
    /// The defaults, as an admin has changed them for all skills.
    pub fn shared(overrides: &LimitOverrides) -> Self {
        Self::default().overridden(overrides)
    }

    pub fn with(mut self, limit: Limit, value: u64) -> Self {
        self.0[limit as usize] = value.min(limit.spec().highest);
        self
    }

    pub fn at_most(&self, limit: Limit, value: u64) -> Self {
        self.with(limit, self.get(limit).min(value))
    }

    pub fn overridden(self, overrides: &LimitOverrides) -> Self {
        overrides.iter().fold(self, |limits, (limit, value)| limits.with(*limit, *value))
    }

    pub fn get(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }

    pub fn size(&self, limit: Limit) -> usize {
        usize::try_from(self.get(limit)).unwrap_or(usize::MAX)
    }

    pub fn time(&self, limit: Limit) -> Duration {
        Duration::from_millis(self.get(limit))
    }

    /// The error for going past `limit`. `what` leads up to "the limit of ...".
    pub fn exceeded(&self, limit: Limit, what: impl fmt::Display) -> Error {
        let (code, advice) = match limit {
            Limit::Timeout => (Code::Timeout, "Ask for less work in one call"),
            Limit::Fuel => (Code::OutOfFuel, "Ask for less work in one call"),
            Limit::Memory => (Code::OutOfMemory, "Ask for less work in one call"),
            Limit::InputSize | Limit::RequestSize => (Code::InvalidInput, "Send the input in smaller parts"),
            Limit::CompileTimeout | Limit::CompileMemory => (Code::InvalidSkill, "Build the skill in release mode"),
            Limit::SourceSize | Limit::Dependencies => (Code::InvalidSkill, "Make do with less"),
            Limit::DownloadTimeout => (Code::Timeout, "Check the address, try again"),
            Limit::InstallTimeout => (Code::Timeout, "List fewer or smaller packages, try again"),
            Limit::AgentRequests | Limit::AgentRate | Limit::ServerRequests => {
                (Code::Overloaded, "Try again in a second")
            }
            Limit::AgentSkills => (Code::QuotaExceeded, "Delete one"),
            _ => (Code::QuotaExceeded, "Make do with less"),
        };
        let skill = if limit.is_for_all() { "" } else { "[SKILL] " };
        Error::new(
            code,
            format!("{what} the `{limit}` limit of {}", limit.format(self.get(limit))),
            format!("{advice}, or have an admin raise the limit with `skillbox limits {skill}{limit}=VALUE`."),
        )
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self(Limit::ALL.map(|limit| limit.spec().default))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_reads_back_from_its_written_form() {
        for limit in Limit::ALL {
            let value = Limits::default().get(limit);
            assert_eq!(limit.parse(&limit.format(value)), Ok(value), "{limit}");
            assert_eq!(limit.to_string().parse(), Ok(limit));
        }
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        assert_eq!(Limit::Timeout.parse("2"), Ok(2000));
        assert_eq!(Limit::Timeout.parse("1m 30s"), Ok(90_000));
        assert_eq!(Limit::Memory.parse("64 MiB"), Ok(64 * MIB));
        assert_eq!(Limit::Fuel.parse("1_000"), Ok(1000));
    }

    #[test]
    fn impossible_values_are_refused() {
        for (limit, text) in
            [(Limit::Timeout, "0"), (Limit::Timeout, "9999years"), (Limit::Memory, "5GiB"), (Limit::Files, "-1")]
        {
            assert_eq!(limit.parse(text).unwrap_err().code, Code::InvalidConfig, "{text}");
        }
    }
}
