//! What a search needs to know of a record without parsing it, and which records a search wants.

use jiff::Timestamp;
use skillbox_model::{AgentName, AuditRecord, Digest, Event, name_key};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const IS_RECORD: u32 = 1;
const HAS_FAILED: u32 = 2;
const WAS_REFUSED: u32 = 4;

/// One line of the log. Texts are in it as checksums, so a match is only nearly certain.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Mark {
    pub(crate) offset: u64,
    microsecond: i64,
    pub wall_time_ms: f64,
    /// With its line end.
    pub(crate) length: u32,
    /// 0 for none.
    pub(crate) skill_id: u32,
    name: u32,
    address: u32,
    digest: u32,
    agent: u32,
    run: u32,
    calling_run: u32,
    event: u32,
    flags: u32,
}

fn sum(text: Option<&str>) -> u32 {
    text.map_or(0, |text| crc32fast::hash(text.as_bytes()))
}

impl Mark {
    /// A line may hold no record.
    pub(super) fn of(record: Option<&AuditRecord>, offset: u64, length: usize) -> Self {
        let place = Self { offset, length: u32::try_from(length).unwrap_or(u32::MAX), ..Self::default() };
        let Some(record) = record else { return place };
        let address = record.skill.as_deref().map(name_key);
        Self {
            microsecond: record.time.as_microsecond(),
            wall_time_ms: record.usage.unwrap_or_default().wall_time_ms,
            skill_id: record.skill_id.and_then(|id| id.try_into().ok()).unwrap_or(0),
            name: sum(address.as_deref().and_then(|address| address.rsplit('/').next())),
            address: sum(address.as_deref()),
            digest: record.digest.map_or(0, |digest| crc32fast::hash(digest.as_bytes())),
            agent: sum(record.agent.as_ref().map(AgentName::as_str)),
            run: sum(record.run.as_deref()),
            calling_run: sum(calling_run(record)),
            event: sum(Some(&record.event.to_string())),
            flags: IS_RECORD
                | (HAS_FAILED * u32::from(record.error.is_some()))
                | (WAS_REFUSED * u32::from(!record.denials.is_empty())),
            ..place
        }
    }

    pub fn microsecond(&self) -> i64 {
        self.microsecond
    }

    pub fn has_failed(&self) -> bool {
        self.flags & HAS_FAILED != 0
    }

    pub(super) fn is_record(&self) -> bool {
        self.flags & IS_RECORD != 0
    }

    pub(super) fn end(&self) -> u64 {
        self.offset + u64::from(self.length)
    }
}

fn calling_run(record: &AuditRecord) -> Option<&str> {
    Some(record.detail.as_ref()?.rsplit_once(" in run ")?.1)
}

/// Which records to find. Every field that is set must match.
#[derive(Debug, Clone, Default)]
pub struct AuditFilter {
    pub skill: Option<String>,
    pub digest: Option<Digest>,
    pub agent: Option<AgentName>,
    pub since: Option<Timestamp>,
    pub before: Option<Timestamp>,
    pub event: Option<Event>,
    /// That run's records, and those of the runs that it called.
    pub run: Option<String>,
    /// Only runs that failed, or in which a host call was refused.
    pub only_failures: bool,
}

impl AuditFilter {
    pub(super) fn sieve(&self) -> impl Fn(&Mark) -> bool + use<> {
        let of = |text: Option<String>| text.map(|text| sum(Some(&text)));
        let (skill, agent) =
            (of(self.skill.as_deref().map(name_key)), of(self.agent.as_ref().map(AgentName::to_string)));
        let (event, run) = (of(self.event.as_ref().map(Event::to_string)), of(self.run.clone()));
        let (digest, flags) = (
            self.digest.map(|digest| crc32fast::hash(digest.as_bytes())),
            if self.only_failures { HAS_FAILED | WAS_REFUSED } else { IS_RECORD },
        );
        let times = self.since.map_or(i64::MIN, Timestamp::as_microsecond)
            ..self.before.map_or(i64::MAX, Timestamp::as_microsecond);
        move |mark| {
            mark.flags & flags != 0
                && skill.is_none_or(|skill| skill == mark.name || skill == mark.address)
                && agent.is_none_or(|agent| agent == mark.agent)
                && event.is_none_or(|event| event == mark.event)
                && digest.is_none_or(|digest| digest == mark.digest)
                && run.is_none_or(|run| run == mark.run || run == mark.calling_run)
                && times.contains(&mark.microsecond)
        }
    }

    /// For a record whose mark has passed the sieve: whether its texts are the same, and not only their checksums.
    pub(super) fn confirms(&self, record: &AuditRecord) -> bool {
        self.skill.as_deref().is_none_or(|skill| record.is_of(skill))
            && (self.agent.is_none() || self.agent == record.agent)
            && (self.digest.is_none() || self.digest == record.digest)
            && (self.run.is_none() || self.run == record.run || self.run.as_deref() == calling_run(record))
    }
}
