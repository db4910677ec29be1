//! The bindings table.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use tokio_postgres::Row;

use super::{
    PostgresStore,
    connection::{column, damaged, failed},
    state::{SWEEP_PAGE, end_of, time},
    writer::{BindingColumns, Step},
};
use crate::{
    AccountId, AgentId, SessionKey, StoreError,
    bindings::{BindingKey, ThreadBinding, ThreadBindingStore, ThreadLimits},
    store::parse_key,
};

/// No id can hold it.
const SEPARATOR: &str = "\u{1f}";
const COLUMNS: &str = "key, value, bound_at, last_active_at FROM wa_bindings";

type Value = (SessionKey, AgentId, Option<ThreadLimits>);

#[async_trait]
impl ThreadBindingStore for PostgresStore {
    async fn upsert(&self, binding: ThreadBinding) -> Result<(), StoreError> {
        let ThreadBinding { key, session_key, agent_id, bound_at, last_active_at, limits } =
            binding;
        let value: Value = (session_key, agent_id, limits);
        let columns = BindingColumns {
            bound_at: bound_at.timestamp_millis(),
            idle: limits.map(|limits| millis(limits.idle)),
            max_age: limits.map(|limits| millis(limits.max_age)),
        };
        let step = Step {
            value: Some(serde_json::to_vec(&value).map_err(failed)?),
            at: Some(last_active_at.timestamp_millis()),
            binding: Some(columns),
            ..Step::new("bind", text(&key))
        };
        self.writer.write(vec![step]).await.map(drop)
    }

    async fn get(&self, key: &BindingKey) -> Result<Option<ThreadBinding>, StoreError> {
        let rows =
            self.database.query(&format!("SELECT {COLUMNS} WHERE key = $1"), &[&text(key)]).await?;
        rows.first().map(binding).transpose()
    }

    async fn touch(&self, key: &BindingKey, at: DateTime<Utc>) -> Result<bool, StoreError> {
        self.writer
            .write(vec![Step { at: Some(at.timestamp_millis()), ..Step::new("touch", text(key)) }])
            .await
    }

    async fn remove(&self, key: &BindingKey) -> Result<bool, StoreError> {
        self.writer.write(vec![Step::new("unbind", text(key))]).await
    }

    async fn list(
        &self,
        account: Option<&AccountId>,
        after: Option<&BindingKey>,
        limit: usize,
    ) -> Result<Vec<ThreadBinding>, StoreError> {
        let (prefix, after) = (account.map(prefix).unwrap_or_default(), after.map(text));
        self.page(COLUMNS, &prefix, after.as_deref(), limit).await?.iter().map(binding).collect()
    }

    async fn prune(
        &self,
        account: &AccountId,
        limits: ThreadLimits,
        now: DateTime<Utc>,
    ) -> Result<u64, StoreError> {
        let sql = "WITH gone AS (
                       DELETE FROM wa_bindings WHERE key = ANY (ARRAY(
                           SELECT key FROM wa_bindings WHERE key > $1 AND key < $2
                               AND ($3 - last_active_at >= coalesce(idle, $4) OR $3 - bound_at >= coalesce(max_age, $5))
                           ORDER BY key LIMIT $6 FOR UPDATE SKIP LOCKED))
                       RETURNING key)
                   SELECT count(*), max(key) FROM gone";
        let (mut after, mut total) = (prefix(account), 0);
        let (end, now) = (end_of(&after), now.timestamp_millis());
        let (idle, max_age) = (millis(limits.idle), millis(limits.max_age));
        loop {
            let rows = self
                .database
                .query(sql, &[&after, &end, &now, &idle, &max_age, &SWEEP_PAGE])
                .await?;
            let Some(row) = rows.first() else { return Ok(total) };
            let count: i64 = column(row, 0)?;
            total += count.unsigned_abs();
            if count < SWEEP_PAGE {
                return Ok(total);
            }
            after = column(row, 1)?;
        }
    }
}

/// Rounded up, so that SQL never prunes what `is_expired` would keep.
fn millis(limit: Option<Duration>) -> i64 {
    limit.and_then(|limit| limit.as_nanos().div_ceil(1_000_000).try_into().ok()).unwrap_or(i64::MAX)
}

fn prefix(account: &AccountId) -> String {
    [account.as_str(), SEPARATOR].concat()
}

fn text(key: &BindingKey) -> String {
    [key.account_id.as_str(), &key.chat.jid(), key.stanza_id.as_str()].join(SEPARATOR)
}

fn binding(row: &Row) -> Result<ThreadBinding, StoreError> {
    let key = parse_key(column(row, 0)?, SEPARATOR).map_err(damaged)?;
    let (session_key, agent_id, limits): Value =
        serde_json::from_slice(column(row, 1)?).map_err(damaged)?;
    let (bound_at, last_active_at) = (time(column(row, 2)?)?, time(column(row, 3)?)?);
    Ok(ThreadBinding { key, session_key, agent_id, bound_at, last_active_at, limits })
}
