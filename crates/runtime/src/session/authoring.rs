//! An agent writing and keeping its own skills.

use std::collections::BTreeMap;

use skillbox_bundle::{Bundle, skill_md};
use skillbox_model::{Error, Event, Kind, PostedFile, Resource, Result, SkillName};
use skillbox_registry::{Effect, Entry, Lookup, Selection, Writing};

use crate::catalogue::{Catalogue, ReadyCode, ReadySkill};
use crate::loading::Packages;
use crate::pipeline::{authorise, consent};
use crate::{Invoker, Session, SkillStatus, instructions};

/// What an agent offers as a skill.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    /// A SKILL.md if it starts with `---`, and else Python.
    pub source: String,
    /// An instruction skill's other files to set, or without contents to delete. An edit keeps the rest.
    pub files: BTreeMap<String, Option<Vec<u8>>>,
}

/// What came of creating or editing a skill.
pub struct Written {
    /// That of the active version, which is the old one if the effect is `Candidate`.
    pub status: SkillStatus,
    pub effect: Effect,
    /// What was ignored in the source, and what in it cannot work.
    pub warnings: Vec<String>,
}

impl Session {
    /// Creates or edits a skill. A Python module runs once, with no permissions. On any failure, nothing changes.
    pub async fn write(&self, name: &str, draft: Draft, writing: Writing) -> Result<Written> {
        let is_instructions = skill_md::is_one(&draft.source);
        let kind = if is_instructions { Kind::Instructions } else { Kind::Python };
        let (folder, name) = (
            name.to_owned(),
            if is_instructions { SkillName::slug_of(name) } else { SkillName::from_free_text(name) }?,
        );
        let wanted = name.clone();
        let is_own = self.with_registry(move |_, registry| registry.check_writing(&wanted, writing)).await?;
        self.core.settings.signatures.check_writing(is_own)?;
        let mut files = if writing == Writing::Edit && is_instructions {
            self.files_to_keep(&name).await?
        } else {
            BTreeMap::new()
        };
        if !is_instructions && !draft.files.is_empty() {
            let hint = "A Python skill is one file. Only a SKILL.md has others.";
            return Err(Error::invalid_input("`files` cannot be given with Python", hint));
        }
        files.extend(draft.files);
        let files = files.into_iter().filter_map(|(path, bytes)| Some((path, bytes?)));
        let bundle = Bundle { folder, ..Bundle::of_text(kind, &draft.source).with_files(files)? };

        let (agent, registry) = (self.agent.clone(), self.core.registry.for_agent(&self.agent));
        let checked = self.core.load(bundle, &registry, Packages::AsBefore(Some(&name))).await?;
        self.with_registry(move |core, registry| {
            let _kept = core.store_files([&checked])?;
            let change = registry.write(&name, &checked.entry.version, writing)?;
            let detail = match change.1 {
                Effect::Created => "created",
                Effect::Candidate => "edited, as a candidate",
                _ => "edited",
            };
            let (status, effect) = core.audited(Some(&agent), Event::Add, Some(detail.to_owned()), change)?;
            // Its first call is likely the next thing to happen. If this fails, that call will say why.
            let fresh = ReadyCode::new(&checked.entry, checked.program).ok();
            let _ = Catalogue::refresh(core, &agent, &Lookup::Name(name.to_string()), fresh.as_ref());
            Ok(Written { status, effect, warnings: checked.warnings })
        })
        .await
    }

    async fn files_to_keep(&self, name: &SkillName) -> Result<BTreeMap<String, Option<Vec<u8>>>> {
        let (_, resources) = self.version_to_edit(&*self.ready(name.as_str()).await?).await?;
        self.with_registry(|core, _| {
            resources.into_iter().map(|file| Ok((file.path, Some(core.store.blobs.get(&file.digest)?)))).collect()
        })
        .await
    }

    /// This agent's edit if one is waiting, or else the active version, with the files of it that the agent may see.
    async fn version_to_edit(&self, skill: &ReadySkill) -> Result<(Entry, Vec<Resource>)> {
        let mut entry = skill.entry.clone();
        if let Some(digest) =
            entry.skill.candidate_of(Some(&self.agent)).filter(|_| entry.skill.active == entry.in_service)
        {
            entry.version = self.with_registry(move |_, registry| registry.version(digest)).await?;
        }
        let resources = instructions::resources(&self.core, &entry, &self.agent).await?;
        Ok((entry, resources))
    }

    /// Fails with `denied` unless the skill is this agent's own, or if an admin disabled it.
    pub async fn set_enabled(&self, name: &str, enabled: bool) -> Result<(SkillStatus, Effect)> {
        let name = name.to_owned();
        self.with_registry(move |core, registry| {
            Ok(core.set_enabled(registry, Selection::Named(&name), enabled)?.remove(0))
        })
        .await
    }

    /// Fails with `denied` unless the skill is this agent's own. An admin can undo it.
    pub async fn delete(&self, name: &str) -> Result<SkillStatus> {
        let name = name.to_owned();
        self.with_registry(move |core, registry| Ok(core.remove(registry, Selection::Named(&name))?.remove(0).0)).await
    }

    /// The text to edit, if the skill has one, and the whole skill as a file. They are those of this agent's edit if
    /// one is waiting. Exporting is guarded as invoking is.
    pub async fn export(&self, name: &str) -> Result<(Option<String>, PostedFile)> {
        let skill = self.ready(name).await?;
        if skill.entry.skill.owner.is_none() {
            authorise(&skill, Invoker::Model)?;
        }
        if skill.entry.requires_approval() {
            consent(&self.core, &skill, &self.agent, "read all of its files".to_owned()).await?;
        }
        let (entry, resources) = self.version_to_edit(&skill).await?;
        self.with_registry(move |core, _| {
            let version = &entry.version;
            let text = (version.kind != Kind::Component).then(|| core.store.blobs.get(&version.code)).transpose()?;
            let mut file = core.export(&entry.skill.name, version, &resources, None)?;
            if version.digest() != entry.skill.active {
                "your edit, which waits for approval".clone_into(&mut file.caption);
            }
            Ok((text.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()), file))
        })
        .await
    }
}
