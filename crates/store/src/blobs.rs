//! Skills' code, named by their digest.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use skillbox_model::{Code, Digest, Error, Result};
use skillbox_system::disk;

use crate::BLOBS;
use crate::postgres::Server;

pub struct Blobs(Place);

enum Place {
    Folder(PathBuf),
    Postgres(Arc<Server>),
}

impl Blobs {
    pub fn new(dir: PathBuf) -> Self {
        Self(Place::Folder(dir))
    }

    pub(crate) fn in_postgres(server: Arc<Server>) -> Self {
        Self(Place::Postgres(server))
    }

    /// Stores `bytes` durably, so that a commit may then refer to them. This also mends a damaged copy.
    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        if self.get(&digest).is_err() {
            match &self.0 {
                Place::Folder(dir) => disk::write_atomically(&dir.join(digest.hex()), &[bytes])?,
                Place::Postgres(server) => server.put_blob(&digest.hex(), bytes)?,
            }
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

    /// The digests in hex and the sizes of those that are not `wanted`.
    pub fn other_than(&self, wanted: &HashSet<String>) -> Result<Vec<(String, u64)>> {
        let mut all = match &self.0 {
            Place::Folder(dir) if !dir.exists() => Vec::new(),
            Place::Folder(dir) => {
                let entries = fs_err::read_dir(dir)
                    .and_then(Iterator::collect::<std::io::Result<Vec<_>>>)
                    .map_err(Error::storage)?;
                let named = entries.iter().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry));
                // The others are still being written.
                let whole = named.filter(|(name, _)| !name.starts_with('.'));
                whole
                    .map(|(name, entry)| Ok((name, entry.metadata().map_err(Error::storage)?.len())))
                    .collect::<Result<_>>()?
            }
            Place::Postgres(server) => server.blob_sizes()?,
        };
        all.retain(|(hex, _)| !wanted.contains(hex));
        Ok(all)
    }

    /// Removes what killed processes had half written.
    pub fn sweep(&self) {
        if let Place::Folder(dir) = &self.0 {
            skillbox_system::sweep(dir);
        }
    }

    pub fn delete(&self, hex: &str) -> Result<()> {
        match &self.0 {
            Place::Folder(dir) => fs_err::remove_file(dir.join(hex)).map_err(Error::storage),
            Place::Postgres(server) => server.delete_blob(hex),
        }
    }

    /// Returns exactly the bytes that were stored, or a `storage` error.
    pub fn get(&self, digest: &Digest) -> Result<Vec<u8>> {
        let state = match self.unchecked(&digest.hex())? {
            Some(bytes) if Digest::of(&bytes) == *digest => return Ok(bytes),
            Some(_) => "damaged",
            None => "missing",
        };
        let message = format!("the skill's file {BLOBS}/{} is {state}", digest.hex());
        Err(Error::new(Code::Storage, message, "An admin can mend it by adding the same file again."))
    }

    pub(crate) fn unchecked(&self, hex: &str) -> Result<Option<Vec<u8>>> {
        match &self.0 {
            Place::Folder(dir) => match fs_err::read(dir.join(hex)) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
                read => read.map(Some).map_err(Error::storage),
            },
            Place::Postgres(server) => server.blob(hex),
        }
    }
}
