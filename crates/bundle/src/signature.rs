//! Signatures in minisign's format: making keys, signing, and telling whose a signature is.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use minisign::{KeyAlgorithm, KeyPair, PublicKey, SecretKeyBox, SignatureBox};
use serde::Deserialize;
use skillbox_model::{Code, Error, Result, text};

use crate::{invalid, read_file};

pub const ENDING: &str = "minisig";
/// Twice the size of the largest kind.
pub const MAX_BYTES: u64 = 32 << 10;

/// Public keys, by what an admin calls them.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct TrustedKeys(BTreeMap<String, PublicKey>);

impl TryFrom<BTreeMap<String, String>> for TrustedKeys {
    type Error = String;

    fn try_from(written: BTreeMap<String, String>) -> Result<Self, String> {
        let read = |(name, key): (String, String)| match PublicKey::from_base64(key.trim()) {
            Ok(key) => Ok((name, key)),
            Err(_) => Err(format!("`{name}` is not a public key: give the second line of its .pub file")),
        };
        written.into_iter().map(read).collect::<Result<_, _>>().map(Self)
    }
}

impl TrustedKeys {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name of the key that signed `message`, or none if the signature is by some other key.
    /// Fails with `invalid_skill` if it is a trusted key's signature of something else.
    pub fn signer(&self, signature: &str, message: &[u8]) -> Result<Option<&str>> {
        let signature = parse(signature)?;
        let Some((name, key)) = self.0.iter().find(|(_, key)| key.keynum() == signature.keynum()) else {
            return Ok(None);
        };
        minisign::verify(key, &signature, Cursor::new(message), true, false, false)
            .map(|()| Some(name.as_str()))
            .map_err(|_| {
                let hint = "It has changed since it was signed. If that change is yours, run `skillbox sign` again.";
                invalid(&format!("its signature by `{name}` does not match it"), hint)
            })
    }
}

fn parse(signature: &str) -> Result<SignatureBox> {
    SignatureBox::from_string(signature).map_err(|cause| damaged(&cause))
}

fn damaged(cause: &dyn std::fmt::Display) -> Error {
    invalid(
        &format!("its signature is damaged: {cause}"),
        "Get the .minisig file again, or have the skill signed anew.",
    )
}

pub fn path_beside(file: &Path) -> PathBuf {
    file.with_added_extension(ENDING)
}

pub(crate) fn is_a_folders(path: &Path) -> bool {
    crate::has_ending(path, ENDING) && crate::tree::is_skill_md(&path.with_extension(""))
}

pub(crate) fn read(path: &Path) -> Result<Option<String>> {
    match path.metadata() {
        Err(_) => Ok(None),
        Ok(_) => tidy(&read_file(path)?).map(Some),
    }
}

/// The signature in a file's bytes, as it is stored.
pub fn tidy(bytes: &[u8]) -> Result<String> {
    let text = text::decode(bytes).filter(|_| bytes.len() as u64 <= MAX_BYTES);
    Ok(parse(text.ok_or_else(|| damaged(&"it is too large, or not text"))?.trim_start())?.into_string())
}

/// A secret key that has been unlocked.
pub struct SigningKey(minisign::SecretKey);

/// The two files of a new key, and its public half as `skillbox.toml` takes it.
pub struct NewKey {
    pub secret_file: String,
    pub public_file: String,
    pub public: String,
}

impl SigningKey {
    pub fn generate(password: Option<String>) -> Result<NewKey> {
        let make = || {
            let KeyPair { pk, sk } = match password {
                None => KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519)?,
                given => KeyPair::generate_encrypted_keypair(KeyAlgorithm::Ed25519, given)?,
            };
            Ok(NewKey {
                secret_file: sk.to_box(None)?.into_string(),
                public_file: pk.to_box()?.into_string(),
                public: pk.to_base64(),
            })
        };
        make().map_err(|cause: minisign::PError| Error::internal(cause))
    }

    /// `password` is called only if the key has one.
    pub fn open(file: &str, password: impl FnOnce() -> Result<String>) -> Result<Self> {
        let unusable = |cause| {
            Error::new(
                Code::InvalidInput,
                format!("the key cannot be used: {cause}"),
                "Give a secret key from `skillbox keygen` or minisign, and its password.",
            )
        };
        let boxed = || SecretKeyBox::from_string(file.trim_start());
        match boxed().and_then(SecretKeyBox::into_unencrypted_secret_key) {
            // The library has no other way to say so.
            Err(cause) if cause.to_string().contains("encrypted") => {
                let password = password()?;
                boxed().and_then(|boxed| boxed.into_secret_key(Some(password)))
            }
            opened => opened,
        }
        .map(Self)
        .map_err(unusable)
    }

    pub fn sign(&self, message: &[u8]) -> Result<String> {
        minisign::sign(None, &self.0, message, None, None).map(SignatureBox::into_string).map_err(Error::internal)
    }
}
