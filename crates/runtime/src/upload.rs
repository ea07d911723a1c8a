//! A skill's files as they are handed over by someone who has no path on this machine.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_bundle::{Bundle, Source, signature, skill_md};
use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{Base64, Error, Kind, Result};

/// A skill of any kind.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    pub kind: Kind,
    /// The component, the Python file or the SKILL.md.
    pub code: Base64,
    /// An instruction skill's other files, by path.
    #[serde(default)]
    pub files: BTreeMap<String, Base64>,
    /// The name to use if a SKILL.md gives none.
    #[serde(default)]
    pub folder: String,
    /// Where the sender has it from.
    #[serde(default)]
    pub origin: String,
    /// The text of its .minisig file.
    pub signature: Option<String>,
}

impl Upload {
    /// With what was left out. Blocks.
    pub fn read(source: &Source) -> Result<(Self, Vec<String>)> {
        let Bundle { kind, code, files, folder, origin, left_out, signature, .. } = source.read()?;
        let files = files.into_iter().map(|(path, bytes)| (path, Base64(bytes))).collect();
        let warnings = left_out.iter().map(|what| format!("left out {what}")).collect();
        Ok((Self { kind, code: Base64(code), files, folder, origin, signature }, warnings))
    }

    /// Its origin cannot pass for a path here, and it has no source to read again.
    pub(crate) fn into_bundle(self) -> Result<Bundle> {
        let files = self.files.into_iter().map(|(path, bytes)| (path, Some(bytes.0))).collect();
        Ok(Bundle {
            folder: self.folder,
            origin: one_line(&format!("an upload of {}", excerpt(&self.origin, 1000))),
            signature: self.signature.map(|text| signature::tidy(text.as_bytes())).transpose()?,
            ..with_files(Bundle::of_bytes(self.kind, self.code.0)?, files)?
        })
    }
}

/// A skill as it is typed.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    /// A SKILL.md if it starts with `---`, and else Python.
    pub source: String,
    /// An instruction skill's other files to set, or without contents to delete. An edit keeps the rest.
    pub files: BTreeMap<String, Option<Vec<u8>>>,
}

impl Draft {
    pub(crate) fn kind(&self) -> Kind {
        if skill_md::is_one(&self.source) { Kind::Instructions } else { Kind::Python }
    }

    /// `kept` are the files of the version that it edits.
    pub(crate) fn into_bundle(self, folder: &str, kept: Vec<(String, Vec<u8>)>) -> Result<Bundle> {
        let bundle = Bundle { folder: folder.to_owned(), ..Bundle::of_text(self.kind(), &self.source) };
        let kept =
            kept.into_iter().filter(|_| bundle.kind == Kind::Instructions).map(|(path, bytes)| (path, Some(bytes)));
        let files = kept.chain(self.files).collect();
        with_files(bundle, files)
    }
}

fn with_files(bundle: Bundle, files: BTreeMap<String, Option<Vec<u8>>>) -> Result<Bundle> {
    if bundle.kind != Kind::Instructions && !files.is_empty() {
        let hint = "A program is one file. Only a SKILL.md has others.";
        return Err(Error::invalid_input("`files` cannot be given with Python or a component", hint));
    }
    bundle.with_files(files.into_iter().filter_map(|(path, bytes)| Some((path, bytes?))))
}
