//! One lease, and the fenced store behind it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Instant,
};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use crate::{
    AccountId, StoreError,
    state::{Batch, Entry, Lease, StateStore},
    store::postgres::{PostgresStore, connection::failed, writer::Step},
};

pub(super) struct HeldLease {
    pub(super) store: PostgresStore,
    pub(super) account: AccountId,
    pub(super) epoch: i64,
    /// The node's own, early reckoning of when it expires. Each beat moves it on.
    pub(super) until: Arc<Mutex<Instant>>,
    pub(super) is_over: AtomicBool,
    /// Read during each try for a lock, so that an unlock cannot overtake one.
    pub(super) lock_tries: Arc<async_lock::RwLock<()>>,
}

#[async_trait]
impl Lease for HeldLease {
    fn is_held(&self) -> bool {
        // Whoever has seen it lapse has stopped, so a late beat must not bring it back.
        let has_lapsed = Instant::now() >= *self.until.lock();
        !(self.is_over.fetch_or(has_lapsed, SeqCst) || has_lapsed)
    }

    async fn release(&self) {
        self.is_over.store(true, SeqCst);
        let sql =
            "UPDATE wa_leases SET node = NULL, epoch = epoch + 1 WHERE account = $1 AND epoch = $2";
        drop(self.store.database.query(sql, &[&self.account.as_str(), &self.epoch]).await);
    }

    async fn try_lock(&self, name: &str, token: u64) -> Result<bool, StoreError> {
        let sql = "INSERT INTO wa_locks AS held VALUES ($1, $2, $3, $4)
                   ON CONFLICT (name) DO UPDATE SET (account, epoch, token) = ($2, $3, $4)
                   WHERE (held.account, held.epoch) = ($2, $3) OR NOT EXISTS (
                       SELECT FROM wa_leases lease JOIN wa_nodes ON id = node
                       WHERE (lease.account, lease.epoch) = (held.account, held.epoch)
                           AND expires_at > clock_timestamp())
                   RETURNING 1";
        let (database, under_way) =
            (Arc::clone(&self.store.database), self.lock_tries.read_arc().await);
        let (name, account, epoch) = (name.to_owned(), self.account.clone(), self.epoch);
        // The server goes on with a statement whose caller has given up, so we see it through.
        let trying = self.store.database.runtime.spawn(async move {
            let _under_way = under_way;
            database.query(sql, &[&name, &account.as_str(), &epoch, &token.cast_signed()]).await
        });
        Ok(!trying.await.map_err(failed)??.is_empty())
    }

    async fn unlock(&self, name: &str, token: u64) -> Result<(), StoreError> {
        drop(self.lock_tries.write().await);
        let sql = "DELETE FROM wa_locks WHERE (name, account, epoch, token) = ($1, $2, $3, $4)";
        let (account, token) = (self.account.as_str(), token.cast_signed());
        self.store.database.query(sql, &[&name, &account, &self.epoch, &token]).await.map(drop)
    }
}

#[async_trait]
impl StateStore for HeldLease {
    async fn read(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        self.store.read(key).await
    }

    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        self.store.scan(prefix, after, limit).await
    }

    async fn commit(&self, batch: Batch) -> Result<bool, StoreError> {
        let fence = Step { at: Some(self.epoch), ..Step::new("fence", self.account.as_str()) };
        self.store.commit_behind(Some(fence), batch).await
    }

    async fn purge(&self, now: DateTime<Utc>) -> Result<u64, StoreError> {
        self.store.purge(now).await
    }
}
