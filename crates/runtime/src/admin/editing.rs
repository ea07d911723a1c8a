//! Skills that come to an admin without a path: uploaded, or typed in the console.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_capabilities::blocking;
use skillbox_model::{Code, Digest, Error, Kind, PostedFile, Resource, Result};
use skillbox_registry::Expected;

use crate::loading::Packages;
use crate::{AddOptions, Admin, Checked, Draft, Upload, Written};

/// What an editor opens.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Editable {
    pub kind: Kind,
    pub digest: Digest,
    /// The Python file or the SKILL.md. A component has none.
    pub source: Option<String>,
    pub files: Vec<Resource>,
}

impl Admin {
    /// As [`Admin::add`]. With `grants`, it gets all that it wants.
    pub async fn add_upload(&self, upload: Upload, mut options: AddOptions, grants: bool) -> Result<Written> {
        let checked = self.load(upload.into_bundle()?, Packages::AsBefore(options.rename.as_ref())).await?;
        let admin = self.clone();
        blocking(move || {
            if grants {
                options.giving.permissions = admin.permissions_wanted(&checked, options.rename.as_ref())?;
            }
            admin.add_one(checked, options)
        })
        .await
    }

    /// A shared skill that must be new. It is granted nothing.
    pub async fn create(&self, draft: Draft) -> Result<Written> {
        let mut bundle = draft.into_bundle("", Vec::new())?;
        "the console".clone_into(&mut bundle.origin);
        let (checked, admin) = (self.load(bundle, Packages::Latest).await?, self.clone());
        blocking(move || admin.add_one(checked, AddOptions { expected: Expected::Nothing, ..AddOptions::default() }))
            .await
    }

    pub fn open(&self, name: &str) -> Result<Editable> {
        let (entry, _) = self.registry.get(name)?;
        let (kind, code) = (entry.version.kind, entry.version.code);
        let bytes = (kind != Kind::Component).then(|| self.core.store.blobs.get(&code)).transpose()?;
        let source = bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Editable { kind, digest: entry.skill.active, source, files: entry.version.resources })
    }

    /// One of an instruction skill's other files.
    pub fn read_file(&self, name: &str, path: &str) -> Result<PostedFile> {
        let resources = self.registry.get(name)?.0.version.resources;
        let missing = || Error::new(Code::NotFound, "the skill has no such file", "`skillbox status` lists its files.");
        let file = resources.into_iter().find(|file| file.path == path).ok_or_else(missing)?;
        Ok(PostedFile { data: self.core.store.blobs.get(&file.digest)?, filename: file.path, caption: String::new() })
    }

    /// Fails with `conflict` unless `base` is still the active version. It keeps its origin, and is a candidate if it
    /// would lack a permission.
    pub async fn edit(&self, name: &str, draft: Draft, base: Digest) -> Result<Written> {
        let (admin, name) = (self.clone(), name.to_owned());
        let read = move || {
            admin
                .registry
                .get(&name)
                .and_then(|(entry, _)| Ok((admin.core.read_files(&entry.version.resources)?, entry)))
        };
        let (kept, entry) = blocking(read).await?;
        let (skill, stated) = (entry.skill, entry.version.definition);
        let mut bundle = draft.into_bundle(stated.label.as_deref().unwrap_or(stated.name.as_str()), kept)?;
        (bundle.origin, bundle.collection, bundle.source) =
            (skill.origin, skill.collection, Some("the console".to_owned()));
        let wheels = entry.version.wheels;
        let (checked, admin) =
            (self.load(bundle, Packages::Keeping(&stated.dependencies, &wheels)).await?, self.clone());
        if stated.header.contains_key("name") == (checked.bundle.kind == Kind::Instructions)
            && checked.name().key() != stated.name.key()
        {
            let message = format!("it names the skill `{}`, not `{}`", checked.name(), stated.name);
            return Err(Error::new(Code::InvalidSkill, message, "An edit cannot rename a skill. Create a new one."));
        }
        let options = AddOptions {
            rename: Some(skill.name),
            expected: Expected::Version(skill.owner, base),
            ..AddOptions::default()
        };
        blocking(move || admin.add_one(checked, options)).await
    }

    fn add_one(&self, mut checked: Checked, options: AddOptions) -> Result<Written> {
        let warnings = std::mem::take(&mut checked.warnings);
        let (status, effect) = self.add(vec![(checked, options)])?.remove(0)?;
        Ok(Written { status, effect, warnings })
    }
}
