//! Encrypting values with a key that the database does not hold. Each is bound to its place, so none can be moved.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use skillbox_model::{Code, Error, Result};

pub(super) struct Seal(RandomizedNonceKey);

impl Seal {
    pub(super) fn new(key: &[u8]) -> Option<Self> {
        RandomizedNonceKey::new(&AES_256_GCM_SIV, key).ok().map(Self)
    }

    /// The ciphertext, its tag and its nonce.
    pub(super) fn close(&self, table: &str, key: &str, value: &str) -> Result<Vec<u8>> {
        let mut bytes = value.as_bytes().to_vec();
        let nonce = self
            .0
            .seal_in_place_append_tag(Aad::from(format!("{table} {key}")), &mut bytes)
            .map_err(Error::internal)?;
        bytes.extend(nonce.as_ref());
        Ok(bytes)
    }

    pub(super) fn open(&self, table: &str, key: &str, mut bytes: Vec<u8>) -> Result<String> {
        let mut open = || {
            let (sealed, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>()?;
            Some(self.0.open_in_place(Nonce::from(&*nonce), Aad::from(format!("{table} {key}")), sealed).ok()?.len())
        };
        let damaged = || {
            Error::new(
                Code::Storage,
                format!("the record {table}/{key} is damaged, or has been tampered with"),
                "Restore a backup into a new database.",
            )
        };
        let length = open().ok_or_else(damaged)?;
        bytes.truncate(length);
        String::from_utf8(bytes).map_err(|_| damaged())
    }
}
