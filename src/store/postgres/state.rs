//! The state table.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use tokio_postgres::Row;

use super::{
    PostgresStore,
    connection::{column, damaged},
    writer::Step,
};
use crate::{
    StoreError,
    state::{Batch, Cluster, Entry, StateStore},
    telemetry,
};

/// How many rows one statement of a long job removes, so that it holds no lock for long.
pub(super) const SWEEP_PAGE: i64 = 5000;

#[async_trait]
impl StateStore for PostgresStore {
    async fn read(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        let sql = "SELECT value, expires_at FROM wa_state WHERE key = $1";
        self.database.query(sql, &[&key]).await?.first().map(entry).transpose()
    }

    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        let rows = self.page("value, expires_at, key FROM wa_state", prefix, after, limit).await?;
        rows.iter().map(|row| Ok((column(row, 2)?, entry(row)?))).collect()
    }

    async fn commit(&self, batch: Batch) -> Result<bool, StoreError> {
        self.commit_behind(None, batch).await
    }

    async fn purge(&self, now: DateTime<Utc>) -> Result<u64, StoreError> {
        let sql = "WITH gone AS (
                       DELETE FROM wa_state WHERE key = ANY (ARRAY(
                           SELECT key FROM wa_state WHERE expires_at <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED))
                       RETURNING 1)
                   SELECT count(*) FROM gone";
        let mut total = 0;
        loop {
            let rows = self.database.query(sql, &[&now.timestamp_millis(), &SWEEP_PAGE]).await?;
            let count: i64 = rows.first().map_or(Ok(0), |row| column(row, 0))?;
            total += count.unsigned_abs();
            if count < SWEEP_PAGE {
                return Ok(total);
            }
        }
    }

    fn cluster(&self) -> Option<Arc<dyn Cluster>> {
        Some(Arc::new(self.clone()))
    }
}

impl PostgresStore {
    /// Every commit is synced, since a relaxed one would save only the server's share of the wait.
    pub(super) async fn commit_behind(
        &self,
        fence: Option<Step>,
        batch: Batch,
    ) -> Result<bool, StoreError> {
        let checks = batch
            .conditions
            .into_iter()
            .map(|it| Step { value: it.value, ..Step::new("check", it.key) });
        let writes = batch.writes.into_iter().map(|write| match write.entry {
            Some(entry) => storing("put", write.key, entry),
            None => Step::new("delete", write.key),
        });
        telemetry::commit(
            self.writer.write(fence.into_iter().chain(checks).chain(writes).collect()),
        )
        .await
    }

    /// Selects `columns_and_table` for the keys that start with `prefix` and sort after `after`.
    pub(super) async fn page(
        &self,
        columns_and_table: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let (start, excluded) = match after.filter(|after| *after >= prefix) {
            Some(after) => (after, Some(after)),
            None => (prefix, None),
        };
        let select =
            format!("SELECT {columns_and_table} WHERE key >= $1 AND key IS DISTINCT FROM $2");
        match end_of(prefix) {
            Some(end) => {
                let sql = format!("{select} AND key < $4 ORDER BY key LIMIT $3");
                self.database.query(&sql, &[&start, &excluded, &limit, &end]).await
            }
            None => {
                self.database
                    .query(&format!("{select} ORDER BY key LIMIT $3"), &[&start, &excluded, &limit])
                    .await
            }
        }
    }
}

/// The least text that sorts after all that start with `prefix`, if there is one.
pub(super) fn end_of(prefix: &str) -> Option<String> {
    let mut stem = prefix.trim_end_matches(char::MAX).chars();
    let next = (stem.next_back()?..=char::MAX).nth(1)?;
    Some(format!("{}{next}", stem.as_str()))
}

pub(super) fn storing(op: &'static str, key: impl Into<String>, entry: Entry) -> Step {
    let at = entry.expires_at.map(|time| time.timestamp_millis());
    Step { value: Some(entry.value), at, ..Step::new(op, key) }
}

pub(super) fn time(millis: i64) -> Result<DateTime<Utc>, StoreError> {
    DateTime::from_timestamp_millis(millis).ok_or_else(|| damaged("a time is out of range"))
}

fn entry(row: &Row) -> Result<Entry, StoreError> {
    Ok(Entry {
        value: column(row, 0)?,
        expires_at: column::<Option<i64>>(row, 1)?.map(time).transpose()?,
    })
}
