//! Giving a skill to others: signing it, exporting it, and pushing it to an OCI registry.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_bundle::signature::SigningKey;
use skillbox_bundle::{Artifact, Location, Source};
use skillbox_capabilities::blocking;
use skillbox_capabilities::network::oci::Repository;
use skillbox_model::{Code, Digest, Error, Event, Kind, PostedFile, Result};
use skillbox_registry::{Effect, Entry};

use super::sources::LATEST;
use crate::{Admin, signatures};

/// A version as it is handed on. It holds no config.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Exported {
    pub file: PostedFile,
    /// For beside the file. An archive has its own inside.
    pub signature: Option<String>,
}

impl Admin {
    /// Writes a signature beside a skill's file, in place of any that is there, and returns its path.
    pub fn sign(source: Source, key: &SigningKey) -> Result<PathBuf> {
        let source = source.unsigned();
        let sign = || {
            let path = source.signature_path().ok_or_else(|| {
                Error::invalid_input(
                    "only a file or a folder on this machine can be signed",
                    "Unpack it, sign it, and pack it again.",
                )
            })?;
            let signature = key.sign(&signatures::message_of(&mut source.read()?)?)?;
            let unwritable =
                |cause: std::io::Error| Error::invalid_input(cause.to_string(), "Sign a copy that you can write to.");
            fs_err::write(&path, signature).map_err(unwritable).map(|()| path)
        };
        sign().map_err(|error| error.about(&source.place))
    }

    pub fn export(&self, name: &str) -> Result<Exported> {
        self.export_entry(&self.registry.get(name)?.0)
    }

    fn export_entry(&self, entry: &Entry) -> Result<Exported> {
        let (Entry { skill, version, .. }, signature) = (entry, entry.revision().signature.clone());
        let file = self.core.export(&skill.name, version, &version.resources, signature.as_deref())?;
        Ok(Exported { file, signature: signature.filter(|_| version.kind != Kind::Instructions) })
    }

    /// Without a tag in `target`, the version that the skill states is the tag, and the active one is also `latest`.
    /// A tag other than that is not moved to another file unless `replaces`. Returns where it now is, last by digest.
    pub async fn push(&self, name: &str, target: Artifact, replaces: bool) -> Result<Vec<Location>> {
        let (admin, name) = (self.clone(), name.to_owned());
        let read = move || admin.registry.get(&name).and_then(|(entry, _)| Ok((admin.export_entry(&entry)?, entry)));
        let (Exported { file, signature }, entry) = blocking(read).await?;
        let stated = entry.version.definition.version.as_ref().map(|version| version.replace('+', "_"));
        let latest = (entry.skill.active == entry.in_service).then(|| LATEST.to_owned());
        let tags: Vec<_> =
            target.reference.clone().map_or_else(|| stated.into_iter().chain(latest).collect(), |tag| vec![tag]);
        if tags.is_empty() || tags[0].contains(':') {
            return Err(Error::invalid_input(
                "it needs a tag",
                "Write it like oci://registry.example.com/team/skill:1.2.0.",
            ));
        }

        let mut repository = Repository::new(self.core.downloads().await?, &target.registry, &target.repository)?;
        for tag in tags.iter().filter(|tag| *tag != LATEST && !replaces) {
            let (problem, fix) = match repository.file_at(tag).await? {
                Some((there, _)) if there != Digest::of(&file.data) => {
                    ("stands for another file", "Give the skill a new version")
                }
                Some((_, there)) if there.is_some() && there != signature => {
                    ("has a signature that this would take away", "Push to another tag")
                }
                _ => continue,
            };
            let hint = format!("Others may rely on that. {fix}, or use `--force`.");
            return Err(Error::new(Code::Conflict, format!("the tag `{tag}` already {problem}"), hint));
        }
        let (digest, location) = (repository.push(&tags, file, signature).await?, Location::Oci(target));
        let (admin, detail) = (self.clone(), format!("to {}", location.at(&digest.to_string()).written()));
        blocking(move || admin.audited(Event::Push, Some(detail), (entry, Effect::Changed))).await?;
        Ok(tags.into_iter().chain([digest.to_string()]).map(|reference| location.at(&reference)).collect())
    }
}
