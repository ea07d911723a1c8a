//! What admins and agents both do to skills, each through its own view of the registry, and how changes are audited.

use skillbox_bundle::signature::ENDING;
use skillbox_model::{AuditRecord, Event, Kind, PostedFile, Resource, Result, SKILL_MD, SkillName, Version};
use skillbox_registry::{Effect, Entry, Registry, Selection};

use crate::{Core, SkillStatus};

/// What became of one skill.
pub(crate) type Changed = (SkillStatus, Effect);

impl Core {
    pub(crate) fn set_enabled(&self, registry: &Registry, selection: Selection, enabled: bool) -> Result<Vec<Changed>> {
        let event = if enabled { Event::Enable } else { Event::Disable };
        self.audited_all(
            registry,
            event,
            registry.set_enabled(selection, enabled)?.into_iter().map(|change| (None, change)),
        )
    }

    pub(crate) fn remove(&self, registry: &Registry, selection: Selection) -> Result<Vec<Changed>> {
        self.audited_all(registry, Event::Remove, registry.remove(selection)?.into_iter().map(|change| (None, change)))
    }

    /// A file that adds back to the same version, if `resources` are all of its own. An archive holds the signature.
    pub(crate) fn export(
        &self,
        name: &SkillName,
        version: &Version,
        resources: &[Resource],
        signature: Option<&str>,
    ) -> Result<PostedFile> {
        let code = self.store.blobs.get(&version.code)?;
        let (ending, data) = match version.kind {
            Kind::Component => ("wasm", code),
            Kind::Python => ("py", code),
            Kind::Instructions => {
                // The folder may be what named it.
                let definition = &version.definition;
                let folder = if definition.header.contains_key("name") { None } else { definition.label.as_deref() };
                let folder = folder.filter(|label| {
                    SkillName::slug_of(label).is_ok_and(|slug| slug == definition.name) && !label.contains('/')
                });
                let inside = |path: &str| format!("{}/{path}", folder.unwrap_or(definition.name.as_str()));
                let others = resources.iter().map(|file| Ok((inside(&file.path), self.store.blobs.get(&file.digest)?)));
                let signature = signature.map(|text| Ok((inside(&format!("{SKILL_MD}.{ENDING}")), text.into())));
                (
                    "zip",
                    skillbox_bundle::pack([Ok((inside(SKILL_MD), code))].into_iter().chain(signature).chain(others))?,
                )
            }
        };
        Ok(PostedFile { filename: format!("{name}.{ending}"), caption: String::new(), data })
    }

    pub(crate) fn audited(
        &self,
        by: &Registry,
        event: Event,
        detail: Option<String>,
        change: (Entry, Effect),
    ) -> Result<Changed> {
        Ok(self.audited_all(by, event, [(detail, change)])?.remove(0))
    }

    /// Takes each change with the detail for its record.
    pub(crate) fn audited_all(
        &self,
        by: &Registry,
        event: Event,
        changes: impl IntoIterator<Item = (Option<String>, (Entry, Effect))>,
    ) -> Result<Vec<Changed>> {
        let (agent, mut records, mut results) = (by.agent(), Vec::new(), Vec::new());
        for (detail, (entry, effect)) in changes {
            records.extend((effect != Effect::Unchanged).then(|| AuditRecord {
                skill: Some(entry.skill.address()),
                skill_id: Some(entry.skill.id),
                digest: entry.skill.candidate.filter(|_| effect == Effect::Candidate).or(Some(entry.skill.active)),
                agent: agent.cloned(),
                detail,
                ..AuditRecord::now(event)
            }));
            results.push((SkillStatus::without_statistics(&entry, agent), effect));
        }
        self.record_all(by, records).map(|()| results)
    }

    pub(crate) fn record(&self, by: &Registry, record: AuditRecord, effect: Effect) -> Result<()> {
        self.record_all(by, Vec::from_iter((effect != Effect::Unchanged).then_some(record)))
    }

    pub(crate) fn record_all(&self, by: &Registry, records: Vec<AuditRecord>) -> Result<()> {
        let (log, is_empty) = (&self.store.audit, records.is_empty());
        let signed = |record| AuditRecord { admin: by.admin().map(String::from), ..record };
        let appended = records.into_iter().try_for_each(|record| log.append(&signed(record)));
        appended
            .and_then(|()| if is_empty { Ok(()) } else { log.sync() })
            .map_err(|error| error.about("the change was made, but cannot be recorded"))
    }
}
