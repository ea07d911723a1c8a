//! Finding skills at a path or a URL, and telling which have changed there since they were added.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use skillbox_bundle::{Bundle, Location, MAX_SOURCE_BYTES, Source, find, find_in_download, find_in_repository};
use skillbox_capabilities::blocking;
use skillbox_model::{Code, Digest, Error, Kind, Result};
use skillbox_registry::Entry;

use crate::{Admin, instructions};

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

impl Admin {
    /// Every skill at the location. With `sha256`, in hex, it must be one file with that digest.
    pub async fn find(&self, location: &Location, sha256: Option<&str>) -> Result<Vec<Source>> {
        let pin = sha256.map(|text| text.trim_start_matches("sha256:").to_ascii_lowercase());
        if pin.as_ref().is_some_and(|pin| pin.len() != 64 || !pin.bytes().all(|digit| digit.is_ascii_hexdigit())) {
            return Err(Error::invalid_input("`--sha256` is not 64 hex digits", "Give what `sha256sum` prints."));
        }
        match location.clone() {
            Location::Download(url) => {
                let bytes = self.core.network()?.download_as_admin(&url, MAX_SOURCE_BYTES).await?;
                blocking(move || {
                    check_pin(pin, || Ok(Digest::of(&bytes))).and_then(|()| find_in_download(&url, &bytes))
                })
                .await
            }
            Location::Path(path) if pin.is_none() || !path.is_dir() => {
                let digest_of = |path| fs_err::read(path).map(|bytes| Digest::of(&bytes)).map_err(Error::storage);
                blocking(move || find(&path).and_then(|found| check_pin(pin, || digest_of(path)).map(|()| found))).await
            }
            Location::Git(repository) if pin.is_none() => blocking(move || find_in_repository(&repository)).await,
            _ => Err(Error::invalid_input("`--sha256` pins one file", "Pin a repository by its commit: URL#COMMIT.")),
        }
    }

    /// Reads each source again. Skills that agents wrote or installed are left out.
    pub async fn outdated(&self) -> Result<Vec<Outdated>> {
        let (registry, mut by_source) = (self.core.registry.clone(), BTreeMap::<_, Vec<_>>::new());
        for entry in blocking(move || registry.list()).await? {
            if entry.skill.revisions.first().is_some_and(|first| first.author.is_none()) {
                by_source.entry(entry.skill.collection.clone()).or_default().push(entry);
            }
        }
        let mut outdated = Vec::new();
        for (source, entries) in by_source {
            let location = Location::parse(source.as_ref())?;
            let by_origin =
                |sources: Vec<Source>| sources.into_iter().map(|one| (one.origin(), Arc::new(one))).collect();
            let found: Result<BTreeMap<_, _>> = self.find(&location, None).await.map(by_origin);
            let shown = if matches!(location, Location::Download(_)) {
                location.origin().display().to_string()
            } else {
                source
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

    async fn other_version(&self, entry: &Entry, source: Option<Arc<Source>>) -> Result<Option<String>> {
        let gone = || Error::new(Code::NotFound, "it is no longer there", "Remove it, or add it from where it is now.");
        let source = source.ok_or_else(gone)?;
        let mut bundle = blocking(move || source.read()).await?;
        if holds(&mut bundle, entry)? {
            return Ok(None);
        }
        let version = self.core.load(bundle, &self.core.registry, None).await?.entry.version;
        Ok(Some(version.definition.version.clone().unwrap_or_else(|| version.digest().short())))
    }
}

/// Whether these are the files of the active version. It runs nothing.
fn holds(bundle: &mut Bundle, entry: &Entry) -> Result<bool> {
    Ok(Digest::of(&bundle.code) == entry.version.code
        && (bundle.kind != Kind::Instructions || instructions::load(bundle)?.digest() == entry.skill.active))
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
