//! Creating and migrating the schema. Nodes that start together take turns.

use deadpool_postgres::ClientWrapper;
use skillbox_model::{Code, Error, Result};

use super::{Seal, failed, locks};

/// A released step never changes. The version is the number of steps that have been taken.
const STEPS: [&str; 1] = ["
    CREATE TABLE skillbox.home (
        version integer NOT NULL,
        identity text NOT NULL DEFAULT gen_random_uuid(),
        key_check bytea,
        generation bigint NOT NULL DEFAULT 0,
        audit_end bigint NOT NULL DEFAULT 0
    );
    INSERT INTO skillbox.home VALUES (0);
    CREATE TABLE skillbox.entries (space text COLLATE \"C\", key bytea, value bytea NOT NULL, PRIMARY KEY (space, key));
    CREATE TABLE skillbox.blobs (digest text PRIMARY KEY, bytes bytea NOT NULL);
    CREATE TABLE skillbox.audit (start bigint PRIMARY KEY, lines bytea NOT NULL);
    CREATE TABLE skillbox.outboxes (name text PRIMARY KEY, handed_in bigint NOT NULL);
"];
const KEY_CHECK: &str = "key_check";

/// Returns the database's identity.
pub(super) async fn prepare(client: &mut ClientWrapper, seal: &Seal) -> Result<String> {
    let transaction = client.transaction().await.map_err(failed)?;
    transaction
        .batch_execute(&format!("SELECT pg_advisory_xact_lock({})", locks::number("schema")))
        .await
        .map_err(failed)?;
    let look = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'skillbox'), EXISTS (SELECT FROM pg_tables WHERE schemaname = 'skillbox' AND tablename = 'home')";
    let found = transaction.query_one(look, &[]).await.map_err(failed)?;
    // Even with IF NOT EXISTS, this needs a right that a user who was given the schema may lack.
    if !found.get::<_, bool>(0) {
        transaction.batch_execute("CREATE SCHEMA skillbox").await.map_err(failed)?;
    }
    let version = if found.get(1) {
        transaction.query_one("SELECT version FROM skillbox.home", &[]).await.map_err(failed)?.get(0)
    } else {
        0
    };
    for step in steps_after(version)? {
        transaction
            .batch_execute(&format!("{step} UPDATE skillbox.home SET version = version + 1"))
            .await
            .map_err(failed)?;
    }
    if version == 0 {
        transaction
            .execute("UPDATE skillbox.home SET key_check = $1", &[&seal.close(KEY_CHECK, "", "")?])
            .await
            .map_err(failed)?;
    }
    let home = transaction.query_one("SELECT identity, key_check FROM skillbox.home", &[]).await.map_err(failed)?;
    seal.open(KEY_CHECK, "", home.get(1)).map_err(|_| {
        Error::new(
            Code::InvalidConfig,
            "SKILLBOX_DATABASE_KEY is not this database's key",
            "Use the key that the other nodes have.",
        )
    })?;
    // It names a folder.
    transaction
        .commit()
        .await
        .map_err(failed)
        .map(|()| home.get::<_, &str>(0).chars().filter(char::is_ascii_hexdigit).collect())
}

/// Fails if the schema is a later version's.
pub(super) fn steps_after(version: i32) -> Result<&'static [&'static str]> {
    let steps = usize::try_from(version).ok().and_then(|taken| STEPS.get(taken..));
    steps.ok_or_else(|| {
        Error::new(Code::Storage, "a later version of skillbox has migrated the database", "Upgrade skillbox.")
    })
}
