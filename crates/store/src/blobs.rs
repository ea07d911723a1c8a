//! Skills' code, as files named by their digest.

use std::collections::HashSet;
use std::path::PathBuf;

use skillbox_model::{Code, Digest, Error, Result};
use skillbox_system::disk;

pub struct Blobs {
    dir: PathBuf,
}

impl Blobs {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// Stores `bytes` durably, so that a commit may then refer to them. This also mends a damaged copy.
    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        if self.get(&digest).is_err() {
            disk::write_atomically(&self.dir.join(digest.hex()), &[bytes])?;
        }
        Ok(digest)
    }

    /// As [`Blobs::put`] for each. A file system commits the syncs of several threads together.
    pub fn put_all(&self, files: &[&[u8]]) -> Result<()> {
        const THREADS: usize = 8;
        let put = |share: &[&[u8]]| share.iter().try_for_each(|bytes| self.put(bytes).map(drop));
        if files.len() < THREADS {
            return put(files);
        }
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                files.chunks(files.len().div_ceil(THREADS)).map(|share| scope.spawn(|| put(share))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().map_err(|_| Error::internal("a thread panicked"))?)
        })
    }

    /// The names of the files, without those that are still being written.
    pub(crate) fn names(&self) -> Result<Vec<String>> {
        let entries = self.dir.exists().then(|| fs_err::read_dir(&self.dir)).transpose().map_err(Error::storage)?;
        let names = entries.into_iter().flatten().map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let names = names.collect::<std::io::Result<Vec<_>>>().map_err(Error::storage)?;
        Ok(names.into_iter().filter(|name| !name.starts_with('.')).collect())
    }

    /// The digests in hex and the sizes of those that are not `wanted`.
    pub fn other_than(&self, wanted: &HashSet<String>) -> Result<Vec<(String, u64)>> {
        let sized =
            |name: String| Ok((name.clone(), fs_err::metadata(self.dir.join(name)).map_err(Error::storage)?.len()));
        self.names()?.into_iter().filter(|name| !wanted.contains(name)).map(sized).collect()
    }

    /// Removes what killed processes had half written.
    pub fn sweep(&self) {
        skillbox_system::sweep(&self.dir);
    }

    pub fn delete(&self, hex: &str) -> Result<()> {
        fs_err::remove_file(self.dir.join(hex)).map_err(Error::storage)
    }

    /// Returns exactly the bytes that were stored, or a `storage` error.
    pub fn get(&self, digest: &Digest) -> Result<Vec<u8>> {
        let path = self.dir.join(digest.hex());
        let lost =
            |cause: String| Error::new(Code::Storage, cause, "An admin can mend it by adding the same file again.");
        let bytes = fs_err::read(&path).map_err(|cause| lost(format!("the skill's code is missing: {cause}")))?;
        if Digest::of(&bytes) != *digest {
            return Err(lost(format!("the skill's code in `{}` is damaged", path.display())));
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_blob_is_reported_and_mended_by_storing_it_again() {
        let dir = tempfile::tempdir().unwrap();
        let blobs = Blobs::new(dir.path().to_owned());
        let digest = blobs.put(b"code").unwrap();
        std::fs::write(dir.path().join(digest.hex()), b"c0de").unwrap();
        assert_eq!(blobs.get(&digest).unwrap_err().code, Code::Storage);
        blobs.put(b"code").unwrap();
        assert_eq!(blobs.get(&digest).unwrap(), b"code");
    }
}
