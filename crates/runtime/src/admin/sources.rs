//! Finding skills at a path or a URL, and telling which have changed there since they were added.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use skillbox_bundle::{
    Artifact, Download, Location, MAX_SOURCE_BYTES, Source, find, find_in_download, find_in_repository, signature,
    tags_of,
};
use skillbox_capabilities::blocking;
use skillbox_capabilities::network::oci::Repository;
use skillbox_model::{Code, Digest, Error, Result};
use skillbox_registry::Entry;
use url::Url;

use crate::loading::Packages;
use crate::{Admin, Core, signatures};

pub(super) const LATEST: &str = "latest";

/// A skill whose source no longer holds its active version.
#[derive(Debug, Clone, Serialize)]
pub struct Outdated {
    pub name: String,
    pub version: String,
    /// What to add to get the other version.
    pub source: String,
    /// The version that the source states, or else the first digits of its digest.
    pub available: Option<String>,
    /// Why there is none.
    pub error: Option<Error>,
}

impl Core {
    /// Fetches a file, and the signature beside it if any key is trusted.
    pub(crate) async fn download<E, F: Future<Output = Result<Vec<u8>, E>>>(
        &self,
        url: Url,
        max_bytes: u64,
        fetch: impl Fn(Url, u64) -> F,
    ) -> Result<Download, E> {
        let (bytes, mut beside, mut signature) = (fetch(url.clone(), max_bytes).await?, url.clone(), None);
        beside.set_path(&format!("{}.{}", url.path(), signature::ENDING));
        if !self.settings.signatures.trusted_keys.is_empty() {
            // Servers have many ways to say that there is no such file.
            signature =
                fetch(beside, signature::MAX_BYTES).await.ok().filter(|text| text.starts_with(b"untrusted comment"));
        }
        let (path, location) = (url.path().to_owned(), Location::Download(url));
        Ok(Download { pinned: location.clone(), location, path, bytes, signature })
    }
}

impl Admin {
    /// Every skill at the location. With `sha256`, in hex, it must be one file with that digest.
    pub async fn find(&self, location: &Location, sha256: Option<&str>) -> Result<Vec<Source>> {
        let pin = sha256.map(|text| text.trim_start_matches("sha256:").to_ascii_lowercase());
        if pin.as_ref().is_some_and(|pin| pin.len() != 64 || !pin.bytes().all(|digit| digit.is_ascii_hexdigit())) {
            return Err(Error::invalid_input("`--sha256` is not 64 hex digits", "Give what `sha256sum` prints."));
        }
        match location.clone() {
            Location::Download(url) => {
                let downloads = self.core.downloads().await?;
                let fetch = |url, max_bytes| async move { downloads.download_as_admin(&url, max_bytes).await };
                find_in(self.core.download(url, MAX_SOURCE_BYTES, fetch).await?, pin).await
            }
            Location::Oci(Artifact { registry, repository, reference }) => {
                let mut there = Repository::new(self.core.downloads().await?, &registry, &repository)?;
                let pulled = Box::pin(there.pull(reference.as_deref().unwrap_or(LATEST), MAX_SOURCE_BYTES)).await?;
                let download = Download {
                    location: location.clone(),
                    pinned: location.at(&pulled.digest.to_string()),
                    path: pulled.filename.unwrap_or(repository),
                    bytes: pulled.bytes,
                    signature: pulled.signature.map(String::into_bytes),
                };
                find_in(download, pin).await
            }
            Location::Path(path) if pin.is_none() || !path.is_dir() => {
                let digest_of = |path| fs_err::read(path).map(|bytes| Digest::of(&bytes)).map_err(Error::storage);
                blocking(move || find(&path).and_then(|found| check_pin(pin, || digest_of(path)).map(|()| found))).await
            }
            Location::Git(repository) if pin.is_none() => {
                let limits = self.core.limits().await?;
                blocking(move || find_in_repository(&repository, &limits)).await
            }
            _ => Err(Error::invalid_input("`--sha256` pins one file", "Pin a repository by its commit: URL#COMMIT.")),
        }
    }

    /// Reads each source again, at a later release if its tag is a version. Agents' skills are left out.
    pub async fn outdated(&self) -> Result<Vec<Outdated>> {
        let (registry, mut by_source) = (self.registry.clone(), BTreeMap::<_, Vec<_>>::new());
        for entry in blocking(move || registry.list()).await? {
            if entry.skill.revisions.first().is_some_and(|first| first.author.is_none())
                && !entry.skill.collection.is_empty()
            {
                by_source.entry(entry.skill.collection.clone()).or_default().push(entry);
            }
        }
        let mut outdated = Vec::new();
        for (source, entries) in by_source {
            let location = Location::parse(source.as_ref())?;
            let location = self.later_release(&location).await.unwrap_or(location);
            let by_origin =
                |sources: Vec<Source>| sources.into_iter().map(|one| (one.origin(), Arc::new(one))).collect();
            let found: Result<BTreeMap<_, _>> = self.find(&location, None).await.map(by_origin);
            let shown = if matches!(location, Location::Download(_)) {
                location.origin().display().to_string()
            } else {
                location.written()
            };
            for entry in entries {
                let available = match &found {
                    Ok(sources) => {
                        self.other_version(&entry, sources.get(&entry.skill.origin).cloned()).await.transpose()
                    }
                    Err(error) => Some(Err(error.clone())),
                };
                outdated.extend(available.map(|available| Outdated {
                    name: entry.skill.address(),
                    version: entry.revision().version.clone(),
                    source: shown.clone(),
                    error: available.clone().err(),
                    available: available.ok(),
                }));
            }
        }
        Ok(outdated)
    }

    /// If the tags cannot be read, the source most likely cannot either, and that is reported.
    async fn later_release(&self, location: &Location) -> Option<Location> {
        location.release()?;
        let tags = match location.clone() {
            Location::Git(repository) => {
                let limits = self.core.limits().await.ok()?;
                blocking(move || tags_of(&repository, &limits)).await
            }
            Location::Oci(Artifact { registry, repository, .. }) => {
                Repository::new(self.core.downloads().await.ok()?, &registry, &repository).ok()?.tags().await
            }
            _ => return None,
        };
        location.at_latest_release(&tags.ok()?)
    }

    async fn other_version(&self, entry: &Entry, source: Option<Arc<Source>>) -> Result<Option<String>> {
        let gone = || Error::new(Code::NotFound, "it is no longer there", "Remove it, or add it from where it is now.");
        let source = source.ok_or_else(gone)?;
        let mut bundle = blocking(move || source.read()).await?;
        if Digest::of(&signatures::message_of(&mut bundle)?) == entry.revision().files {
            return Ok(None);
        }
        let version = self.load(bundle, Packages::AsBefore(None)).await?.entry.version;
        if version.definition.name != entry.version.definition.name {
            return Err(Error {
                message: format!("another skill, `{}`, is there now", version.definition.name),
                ..gone()
            });
        }
        Ok(Some(version.definition.version.clone().unwrap_or_else(|| version.digest().short())))
    }
}

async fn find_in(download: Download, pin: Option<String>) -> Result<Vec<Source>> {
    blocking(move || check_pin(pin, || Ok(Digest::of(&download.bytes))).and_then(|()| find_in_download(download))).await
}

fn check_pin(pin: Option<String>, digest: impl FnOnce() -> Result<Digest>) -> Result<()> {
    let Some(pin) = pin else { return Ok(()) };
    let digest = digest()?.hex();
    if digest == pin {
        return Ok(());
    }
    let message = format!("its SHA-256 is {digest}, not the one that was given");
    Err(Error::new(Code::InvalidSkill, message, "The file has changed, or it is another. Ask whoever published it."))
}
