//! Takes the text of deleted messages out of the key database's files.
//!
//! The client stores each message before the access policy sees it. By itself SQLite would leave a
//! deleted row's bytes in free pages, and in its write-ahead log.

use std::time::Duration;

use diesel::{SqliteConnection, connection::SimpleConnection};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use whatsapp_rust::store::SqliteStore;

use super::credentials::run_sql;
use crate::BoxError;

/// Emptying the log takes syncs, so the deletions of this long share them.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The client has no event for the sent messages that it sweeps away.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub(super) fn zero_deleted_rows(connection: &mut SqliteConnection) -> Result<(), BoxError> {
    Ok(connection.batch_execute("PRAGMA secure_delete = ON")?)
}

pub(super) async fn empty_log(database: &SqliteStore) {
    let emptied = run_sql(database, |sql| sql.batch_execute("PRAGMA wal_checkpoint(TRUNCATE)"));
    if emptied.await.is_err() {
        tracing::warn!("a linked device could not erase deleted messages");
    }
}

/// It starts with what a crash may have left.
pub(super) async fn keep_log_empty(database: &SqliteStore, rows_deleted: &Notify) {
    loop {
        empty_log(database).await;
        sleep(SHORTEST_PAUSE).await;
        drop(timeout(LONGEST_WAIT, rows_deleted.notified()).await);
    }
}
