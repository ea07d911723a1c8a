//! Filling an unused database from an unpacked backup, in one transaction.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use skillbox_model::{Code, Error, Result};

use super::tables::{ANNOUNCE, Entries};
use super::{Borrowed, Part, Server, blobs, trail};
use crate::{Blobs, Database, generation};

const IS_USED: &str = "SELECT audit_end > 0 OR EXISTS (SELECT FROM skillbox.entries WHERE key <> 'format' OR space NOT LIKE '%/meta') FROM skillbox.home";

impl Server {
    pub(crate) fn check_unused(&self) -> Result<()> {
        refuse_if_used(&self.query(IS_USED, &[])?)
    }

    pub(crate) fn import(&self, registry: &Database, state: &Database, files: &Blobs, audit: &Path) -> Result<()> {
        let (connection, deadline) =
            (Borrowed(Some(self.connection(&self.pool)?)), Instant::now() + crate::database::PATIENCE);
        let turns = [Part::Registry, Part::State].map(|part| part.take_turn(deadline)).concat();
        connection.run(&format!("BEGIN; {turns} SELECT FROM skillbox.home FOR UPDATE"))?;
        refuse_if_used(&connection.query(IS_USED, &[])?)?;

        for (part, database) in [(Part::Registry, registry), (Part::State, state)] {
            let rows = Entries::new(&connection, &self.seal, part);
            database.read(|snapshot| snapshot.all(|[table, key, value]| rows.overwrite(table, key, Some(value))))?;
            rows.send_changes()?;
        }
        for (hex, _) in files.other_than(&HashSet::new())? {
            connection.query(blobs::PUT, &[&hex, &files.unchecked(&hex)?])?;
        }
        let (log, mut piece) = (crate::audit::open_for_appending(audit)?, Vec::new());
        while (&log).take(trail::BATCH_BYTES as u64).read_to_end(&mut piece).map_err(Error::storage)? > 0 {
            connection.query(trail::APPEND, &[&std::mem::take(&mut piece), &None::<i64>])?;
        }
        let generation = registry.read(generation::generation)?;
        connection.query(ANNOUNCE, &[&generation.cast_signed()])?;
        connection.run("COMMIT")?;
        self.watch.made(generation);
        Ok(())
    }
}

fn refuse_if_used(answer: &[tokio_postgres::Row]) -> Result<()> {
    if answer.iter().any(|row| row.get(0)) {
        return Err(Error::new(
            Code::Conflict,
            "the database is in use",
            "Point SKILLBOX_DATABASE_URL at a new one, before any node starts on it.",
        ));
    }
    Ok(())
}
