//! Creates and upgrades the tables.

use super::connection::{Database, column, failed};
use crate::{StoreError, StoreErrorKind};

/// Version `n` is reached by running the `n`-th of these. One that has been released never changes.
const MIGRATIONS: [&str; 1] = [include_str!("migration_1.sql")];
/// Any number that other programs on the server are unlikely to lock.
const MIGRATION_LOCK: i64 = 0x7761_5f63_6861_6e6e;

pub(super) async fn exists(database: &Database) -> Result<bool, StoreError> {
    let rows = database.query("SELECT to_regclass('wa_version') IS NOT NULL", &[]).await?;
    rows.first().map_or(Ok(false), |row| column(row, 0))
}

pub(super) async fn migrate(database: &Database) -> Result<(), StoreError> {
    let encoding = database.query("SELECT current_setting('server_encoding')", &[]).await?;
    if encoding.first().map(|row| column::<&str>(row, 0)).transpose()? != Some("UTF8") {
        return Err(failed("the database's encoding must be UTF8"));
    }
    let found = version(database).await?;
    if found > MIGRATIONS.len() {
        let detail =
            format!("its tables have version {found}, and this release knows {}", MIGRATIONS.len());
        return Err(StoreError::new(StoreErrorKind::NewerFormat, detail));
    }
    for (index, statements) in MIGRATIONS.iter().enumerate().skip(found) {
        // Nodes that start together queue on the lock, and all but the first find the work done.
        let script = format!(
            "SELECT pg_advisory_xact_lock({MIGRATION_LOCK});
             CREATE TABLE IF NOT EXISTS wa_version (version integer PRIMARY KEY);
             DO $migration$ BEGIN
                 IF NOT EXISTS (SELECT FROM wa_version WHERE version = {version}) THEN
                     {statements}
                     INSERT INTO wa_version VALUES ({version});
                 END IF;
             END $migration$;",
            version = index + 1,
        );
        database.script(&script).await?;
    }
    Ok(())
}

async fn version(database: &Database) -> Result<usize, StoreError> {
    if !exists(database).await? {
        return Ok(0);
    }
    let rows = database.query("SELECT coalesce(max(version), 0) FROM wa_version", &[]).await?;
    let version: i32 = rows.first().map_or(Ok(0), |row| column(row, 0))?;
    Ok(version.try_into().unwrap_or_default())
}
