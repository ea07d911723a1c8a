//! Which skills are let in and run, by who signed them.

use serde::Deserialize;
use skillbox_bundle::Bundle;
use skillbox_bundle::signature::TrustedKeys;
use skillbox_model::{Code, Error, Kind, Result, SkillName};
use skillbox_registry::{Entry, Registry};

use crate::{Checked, Core, instructions};

/// The `[signatures]` table of `skillbox.toml`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SignatureSettings {
    require: bool,
    /// What an agent writes for itself alone then needs none.
    exempt_agents: bool,
    pub(crate) trusted_keys: TrustedKeys,
}

impl SignatureSettings {
    /// Fails if an agent may not write a skill, which it cannot sign.
    pub(crate) fn check_writing(&self, is_own: bool) -> Result<()> {
        if !self.require || (self.exempt_agents && is_own) {
            return Ok(());
        }
        let hint = "Ask the user. Whoever holds a trusted key can sign the file and add it.";
        Err(Error::new(Code::Denied, "only signed skills are allowed here", hint))
    }

    fn check_present(&self, signer: Option<&str>, is_signed: bool) -> Result<()> {
        let (problem, hint) = match signer {
            None if self.require && is_signed => (
                "it is signed by a key that is not trusted",
                "An admin can list the key under [signatures.trusted_keys] in skillbox.toml.",
            ),
            None if self.require => (
                "it is not signed",
                "Have it signed with `skillbox sign`, and add it with its .minisig file beside it.",
            ),
            _ => return Ok(()),
        };
        Err(Error::new(Code::Denied, format!("{problem}, and signatures are required"), hint))
    }
}

/// What a signature is of. A program's definition is in its file, so finding this runs nothing.
pub(crate) fn message_of(bundle: &mut Bundle) -> Result<Vec<u8>> {
    let listing = if bundle.kind == Kind::Instructions { instructions::load(bundle)?.listing() } else { None };
    Ok(listing.map_or_else(|| bundle.code.clone(), String::into_bytes))
}

impl Core {
    /// The trusted key that signed it, if one did. Fails if that signature is of something else.
    pub(crate) fn signer_of(&self, bundle: &mut Bundle) -> Result<Option<String>> {
        let Some(signature) = bundle.signature.clone() else { return Ok(None) };
        Ok(self.settings.signatures.trusted_keys.signer(&signature, &message_of(bundle)?)?.map(String::from))
    }

    /// As [`Core::signer_of`], and fails if it lacks a signature that is required.
    pub(crate) fn vet_signature(&self, bundle: &mut Bundle) -> Result<Option<String>> {
        let signer = self.signer_of(bundle)?;
        self.settings.signatures.check_present(signer.as_deref(), bundle.signature.is_some()).map(|()| signer)
    }

    /// As [`Core::signer_of`], for a version in the registry. Blocks.
    pub(crate) fn stored_signer(&self, entry: &Entry) -> Result<Option<&str>> {
        let Some(signature) = &entry.revision().signature else { return Ok(None) };
        let message = entry
            .version
            .listing()
            .map_or_else(|| self.store.blobs.get(&entry.version.code), |text| Ok(text.into()))?;
        self.settings.signatures.trusted_keys.signer(signature, &message)
    }

    /// An untrusted signature does not replace a trusted one that the skill `name` has for the same files. Blocks.
    pub(crate) fn keep_trusted_signature(&self, registry: &Registry, name: &SkillName, checked: &mut Checked) {
        if checked.bundle.signature.is_none() || checked.signed_by.is_some() {
            return;
        }
        let Ok(Some(Entry { skill, .. })) = registry.get_if_any(name.as_str()) else { return };
        let (files, keys) = (checked.entry.version.files_digest(), &self.settings.signatures.trusted_keys);
        let message = checked.entry.version.listing().map_or_else(|| checked.bundle.code.clone(), String::into_bytes);
        let mut earlier = skill.revisions.into_iter().filter(|one| one.files == files).filter_map(|one| one.signature);
        if let Some(trusted) = earlier.find(|signature| matches!(keys.signer(signature, &message), Ok(Some(_)))) {
            checked.bundle.signature = Some(trusted);
        }
    }

    /// The requirement also holds for what was added before it, or under a key that is no longer trusted. Blocks.
    pub(crate) fn admit(&self, entry: &Entry) -> Result<()> {
        let (settings, skill) = (&self.settings.signatures, &entry.skill);
        if settings
            .check_writing(skill.owner.as_ref().is_some_and(|owner| skill.is_work_of(skill.active, owner)))
            .is_ok()
        {
            return Ok(());
        }
        let checked = self
            .stored_signer(entry)
            .and_then(|signer| settings.check_present(signer, entry.revision().signature.is_some()));
        checked.map_err(|error| error.about(format!("`{}`", skill.name)))
    }
}
