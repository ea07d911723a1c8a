//! An agent writing and keeping its own skills.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{Code, Error, Event, Kind, PostedFile, Resource, Result, SkillName};
use skillbox_registry::{Effect, Entry, Lookup, Selection, Work, Writing};

use crate::catalogue::{Catalogue, ReadyCode, ReadySkill};
use crate::loading::Packages;
use crate::pipeline::{authorise, consent};
use crate::{Checked, Draft, Invoker, Session, SkillStatus, Upload, instructions};

/// What came of a change to a skill.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Written {
    /// That of the active version, which is the old one if the effect is `Candidate`.
    pub status: SkillStatus,
    pub effect: Effect,
    /// What was ignored in the source, and what in it cannot work.
    pub warnings: Vec<String>,
}

impl From<(SkillStatus, Effect)> for Written {
    fn from((status, effect): (SkillStatus, Effect)) -> Self {
        Self { status, effect, warnings: Vec::new() }
    }
}

impl Session {
    /// Creates or edits a skill. A Python module runs once, with no permissions. On any failure, nothing changes.
    pub async fn write(&self, name: &str, draft: Draft, writing: Writing) -> Result<Written> {
        self.check_may_author()?;
        let (folder, is_instructions) = (name, draft.kind() == Kind::Instructions);
        let name = if is_instructions { SkillName::slug_of(name) } else { SkillName::from_free_text(name) }?;
        self.check_writing(&name, writing).await?;
        let kept =
            if writing == Writing::Edit && is_instructions { self.files_to_keep(&name).await? } else { Vec::new() };
        let registry = self.core.registry.for_agent(&self.agent);
        let checked =
            self.core.load(draft.into_bundle(folder, kept)?, &registry, Packages::AsBefore(Some(&name))).await?;
        self.store(name, checked, writing).await
    }

    /// Hands in a skill of any kind for review. A new one is the agent's own until an admin publishes it, and a new
    /// version of a shared one is its candidate.
    pub async fn ship(&self, upload: Upload) -> Result<Written> {
        self.check_may_author()?;
        let (mut bundle, registry) = (upload.into_bundle()?, self.core.registry.for_agent(&self.agent));
        let signed_by = self.core.signer_of(&mut bundle)?;
        let is_signed = signed_by.is_some();
        if !is_signed {
            self.core.settings.signatures.check_writing(true)?;
        }
        let checked = Checked { signed_by, ..self.core.load(bundle, &registry, Packages::AsBefore(None)).await? };
        let name = checked.name().clone();
        if !is_signed {
            self.check_writing(&name, Writing::Ship).await?;
        }
        self.store(name, checked, Writing::Ship).await
    }

    pub(super) fn check_may_author(&self) -> Result<()> {
        if self.may_author {
            return Ok(());
        }
        let hint = "Ask the user. An admin makes a token for that with `skillbox token create --role author`.";
        Err(Error::new(Code::Denied, "this token may use skills, but not write, change or export them", hint))
    }

    /// For a version without a signature.
    async fn check_writing(&self, name: &SkillName, writing: Writing) -> Result<()> {
        let name = name.clone();
        let is_own = self.with_registry(move |_, registry| registry.check_writing(&name, writing)).await?;
        self.core.settings.signatures.check_writing(is_own)
    }

    async fn store(&self, name: SkillName, mut checked: Checked, writing: Writing) -> Result<Written> {
        let agent = self.agent.clone();
        self.with_registry(move |core, registry| {
            let _kept = core.store_files([&checked])?;
            core.keep_trusted_signature(registry, &name, &mut checked);
            let work = Work { name: &name, version: &checked.entry.version, signature: checked.bundle.signature };
            let change = registry.write(work, writing)?;
            let detail = match change.1 {
                Effect::Created => "created",
                Effect::Candidate => "edited, as a candidate",
                _ => "edited",
            };
            let (status, effect) = core.audited(registry, Event::Add, Some(detail.to_owned()), change)?;
            // Its first call is likely the next thing to happen. If this fails, that call will say why.
            let fresh = ReadyCode::new(&checked.entry, checked.program).ok();
            let _ = Catalogue::refresh(core, &agent, &Lookup::Name(name.to_string()), fresh.as_ref());
            Ok(Written { status, effect, warnings: checked.warnings })
        })
        .await
    }

    async fn files_to_keep(&self, name: &SkillName) -> Result<Vec<(String, Vec<u8>)>> {
        let (_, resources) = self.version_to_edit(&*self.ready(name.as_str()).await?).await?;
        self.with_registry(move |core, _| core.read_files(&resources)).await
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
        self.check_may_author()?;
        let name = name.to_owned();
        self.with_registry(move |core, registry| {
            Ok(core.set_enabled(registry, Selection::Named(&name), enabled)?.remove(0))
        })
        .await
    }

    /// Fails with `denied` unless the skill is this agent's own. An admin can undo it.
    pub async fn delete(&self, name: &str) -> Result<SkillStatus> {
        self.check_may_author()?;
        let name = name.to_owned();
        self.with_registry(move |core, registry| Ok(core.remove(registry, Selection::Named(&name))?.remove(0).0)).await
    }

    /// The text to edit, if the skill has one, and the whole skill as a file. They are those of this agent's edit if
    /// one is waiting. Exporting is guarded as invoking is.
    pub async fn export(&self, name: &str) -> Result<(Option<String>, PostedFile)> {
        self.check_may_author()?;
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
