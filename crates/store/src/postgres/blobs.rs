//! Blobs as rows.

use skillbox_model::Result;

use super::Server;

pub(super) const PUT: &str =
    "INSERT INTO skillbox.blobs VALUES ($1, $2) ON CONFLICT (digest) DO UPDATE SET bytes = excluded.bytes";

impl Server {
    pub(crate) fn blob(&self, hex: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.query("SELECT bytes FROM skillbox.blobs WHERE digest = $1", &[&hex])?.pop().map(|row| row.get(0)))
    }

    pub(crate) fn put_blob(&self, hex: &str, bytes: &[u8]) -> Result<()> {
        self.query(PUT, &[&hex, &bytes]).map(drop)
    }

    pub(crate) fn delete_blob(&self, hex: &str) -> Result<()> {
        self.check_locks()?;
        self.query("DELETE FROM skillbox.blobs WHERE digest = $1", &[&hex]).map(drop)
    }

    pub(crate) fn blob_sizes(&self) -> Result<Vec<(String, u64)>> {
        let rows = self.query("SELECT digest, length(bytes)::bigint FROM skillbox.blobs", &[])?;
        Ok(rows.iter().map(|row| (row.get(0), row.get::<_, i64>(1).cast_unsigned())).collect())
    }
}
