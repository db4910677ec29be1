//! The trait that carries all state but thread bindings.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::Cluster;
use crate::StoreError;

/// An ordered map with atomic batches. The channel's queues and records are typed code above it.
///
/// Keys are text without NUL, ordered by their bytes. Times are truncated to the millisecond. An entry
/// past its expiry is still returned, and still counts for a [`Condition`], until
/// [`purge`](Self::purge) removes it. Check an implementation with `testing::check_state_store`
/// (feature `testing`).
#[async_trait]
pub trait StateStore: Send + Sync {
    /// The entry at `key`. It may come from a commit that has not returned yet.
    async fn read(&self, key: &str) -> Result<Option<Entry>, StoreError>;

    /// The first `limit` entries, in order, whose keys start with `prefix` and sort after `after`.
    /// It need not be a snapshot.
    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Entry)>, StoreError>;

    /// Applies all of the batch's writes, in order, or none. Returns `false`, having written
    /// nothing, if a condition does not hold.
    ///
    /// Unless the batch is [`relaxed`](Batch::relaxed), it and every commit that returned before
    /// it are durable when this returns. After an error the batch may or may not have been applied.
    async fn commit(&self, batch: Batch) -> Result<bool, StoreError>;

    /// Removes the entries that expire at or before `now`, and counts them. Other calls keep
    /// working meanwhile, and an entry written anew meanwhile stays.
    async fn purge(&self, now: DateTime<Utc>) -> Result<u64, StoreError>;

    /// The state directory of a store that admits one process. A running channel serves the admin
    /// commands on a socket there.
    fn directory(&self) -> Option<&Path> {
        None
    }

    /// Set for a store that several nodes can use at once.
    fn cluster(&self) -> Option<Arc<dyn Cluster>> {
        None
    }
}

/// A stored value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The bytes, which the store does not interpret.
    pub value: Vec<u8>,
    /// When [`StateStore::purge`] may remove it.
    pub expires_at: Option<DateTime<Utc>>,
}

/// Writes that take effect together, if the conditions hold.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    /// Checked against the state before any of the writes.
    pub conditions: Vec<Condition>,
    /// Applied in order.
    pub writes: Vec<Write>,
    /// The commit may return once it is visible, before it is synced. A crash may then undo it,
    /// but only together with every later commit.
    pub relaxed: bool,
}

/// Holds when `key` has exactly `value`, or with `None`, when it has no entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// The key to check.
    pub key: String,
    /// What it must hold.
    pub value: Option<Vec<u8>>,
}

/// Sets `key` to `entry`, or with `None`, removes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The key to change.
    pub key: String,
    /// What it holds afterwards.
    pub entry: Option<Entry>,
}

#[async_trait]
impl<T: StateStore + ?Sized> StateStore for Arc<T> {
    async fn read(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        T::read(self, key).await
    }

    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        T::scan(self, prefix, after, limit).await
    }

    async fn commit(&self, batch: Batch) -> Result<bool, StoreError> {
        T::commit(self, batch).await
    }

    async fn purge(&self, now: DateTime<Utc>) -> Result<u64, StoreError> {
        T::purge(self, now).await
    }

    fn directory(&self) -> Option<&Path> {
        T::directory(self)
    }

    fn cluster(&self) -> Option<Arc<dyn Cluster>> {
        T::cluster(self)
    }
}
