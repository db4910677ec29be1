//! One account's records, as JSON over a [`StateStore`].

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use futures::{Stream, TryStreamExt, future::ready};
use serde::{Serialize, de::DeserializeOwned};

use super::{Batch, Condition, Entry, StateStore, Write};
use crate::{
    AccountId, Address, Peer, StoreError, StoreErrorKind,
    runtime::{Clock, later, paged},
};

/// Ends each part of a key. No id can hold it, so no key can pass for another.
const SEPARATOR: char = '\u{1f}';

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) store: Arc<dyn StateStore>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) account: AccountId,
}

/// A storage key, or the prefix of all the keys that extend it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(String);

impl Key {
    /// For a record that belongs to no account.
    pub(crate) fn global(kind: &str) -> Self {
        Self(String::with_capacity(96)).text(kind)
    }

    pub(crate) fn text(mut self, part: &str) -> Self {
        self.0.push_str(part);
        self.0.push(SEPARATOR);
        self
    }

    /// Every spelling of an address gives the same key.
    pub(crate) fn address(mut self, address: &Address) -> Self {
        let canonical = address.canonical();
        let [start, end] = canonical.display_parts();
        self.0.push_str(start);
        self.text(end)
    }

    /// Numbers sort in their own order.
    pub(crate) fn number(self, number: u64) -> Self {
        self.text(&compact_str::format_compact!("{number:016x}"))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The parts of a key that the store gave back.
    pub(crate) fn split(key: &str) -> impl Iterator<Item = &str> {
        key.split_terminator(SEPARATOR)
    }

    /// The parts that follow `prefix`.
    pub(crate) fn parts_after(&self, prefix: &Self) -> impl Iterator<Item = &str> {
        Self::split(self.0.strip_prefix(&prefix.0).unwrap_or_default())
    }

    /// The last part, which [`number`](Self::number) wrote.
    pub(crate) fn last_number(&self) -> Result<u64, StoreError> {
        let part = self.0.split_terminator(SEPARATOR).next_back().unwrap_or_default();
        u64::from_str_radix(part, 16)
            .map_err(|error| StoreError::new(StoreErrorKind::Damaged, error))
    }
}

impl State {
    pub(crate) fn key(&self, kind: &str) -> Key {
        Key::global(kind).text(self.account.as_str())
    }

    pub(crate) fn changes(&self) -> Changes<'_> {
        self.changes_at(self.clock.now())
    }

    pub(crate) fn changes_at(&self, now: DateTime<Utc>) -> Changes<'_> {
        Changes { state: self, now, writes: HashMap::default(), conditions: Vec::new() }
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        key: &Key,
    ) -> Result<Option<T>, StoreError> {
        self.changes().get(key).await
    }

    /// Every record under `prefix` that has not expired, in order, read a page at a time.
    pub(crate) fn all<T: DeserializeOwned>(
        &self,
        prefix: Key,
    ) -> impl Stream<Item = Result<(Key, T), StoreError>> + use<T> {
        let now = self.clock.now();
        let entries = entries(Arc::clone(&self.store), prefix.0);
        entries.try_filter_map(move |(key, entry)| {
            ready(live(Some(&entry), now).map(|record| record.map(|record| (Key(key), record))))
        })
    }

    /// A page of the records under `prefix`, whether or not they have expired.
    pub(crate) async fn scan<T: DeserializeOwned>(
        &self,
        prefix: &Key,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, T)>, StoreError> {
        let page = self.store.scan(&prefix.0, after.map(Key::as_str), limit).await?;
        page.into_iter().map(|(key, entry)| Ok((Key(key), decode(&entry)?))).collect()
    }
}

/// Writes that are being gathered for one commit. Reads through it see them.
pub(crate) struct Changes<'a> {
    pub(crate) state: &'a State,
    pub(crate) now: DateTime<Utc>,
    writes: HashMap<Key, Option<Entry>>,
    conditions: Vec<Condition>,
}

impl Changes<'_> {
    pub(crate) fn key(&self, kind: &str) -> Key {
        self.state.key(kind)
    }

    /// The record at `key`, unless it has expired.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        key: &Key,
    ) -> Result<Option<T>, StoreError> {
        match self.writes.get(key) {
            Some(staged) => live(staged.as_ref(), self.now),
            None => live(self.state.store.read(&key.0).await?.as_ref(), self.now),
        }
    }

    /// The record of this kind under any of `peer`'s names.
    pub(crate) async fn get_by_name<T: DeserializeOwned>(
        &self,
        kind: &str,
        peer: &Peer,
    ) -> Result<Option<T>, StoreError> {
        for name in peer.names() {
            if let Some(record) = self.get(&self.key(kind).address(name)).await? {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    pub(crate) fn delete_by_name(&mut self, kind: &str, peer: &Peer) {
        peer.names().for_each(|name| self.delete(self.key(kind).address(name)));
    }

    /// As [`get`](Self::get), and the commit applies only if the stored record is still the same.
    pub(crate) async fn get_and_hold<T: DeserializeOwned>(
        &mut self,
        key: &Key,
    ) -> Result<Option<T>, StoreError> {
        let entry = self.state.store.read(&key.0).await?;
        let record = live(entry.as_ref(), self.now);
        self.conditions
            .push(Condition { key: key.0.clone(), value: entry.map(|entry| entry.value) });
        record
    }

    pub(crate) fn put(&mut self, key: Key, record: &impl Serialize) {
        self.writes.insert(key, Some(encode(record, None)));
    }

    pub(crate) fn put_for(&mut self, key: Key, record: &impl Serialize, lifetime: Duration) {
        self.writes.insert(key, Some(encode(record, Some(later(self.now, lifetime)))));
    }

    pub(crate) fn delete(&mut self, key: Key) {
        self.writes.insert(key, None);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    pub(crate) fn into_batch(self) -> Batch {
        let writes = self.writes.into_iter().map(|(key, entry)| Write { key: key.0, entry });
        Batch { conditions: self.conditions, writes: writes.collect(), relaxed: false }
    }

    /// Says whether the records that were held were still the same.
    pub(crate) async fn commit(self) -> Result<bool, StoreError> {
        self.state.store.commit(self.into_batch()).await
    }
}

/// Every entry under `prefix`, in order.
pub(crate) fn entries(
    store: Arc<dyn StateStore>,
    prefix: String,
) -> impl Stream<Item = Result<(String, Entry), StoreError>> {
    // Pages are small, because one entry can hold a whole attachment.
    const PAGE: usize = 32;
    paged(move |last: Option<&(String, Entry)>| {
        let (store, prefix) = (Arc::clone(&store), prefix.clone());
        let after = last.map(|(key, _)| key.clone());
        async move { store.scan(&prefix, after.as_deref(), PAGE).await }
    })
}

fn live<T: DeserializeOwned>(
    entry: Option<&Entry>,
    now: DateTime<Utc>,
) -> Result<Option<T>, StoreError> {
    entry.filter(|entry| entry.expires_at.is_none_or(|end| end > now)).map(decode).transpose()
}

pub(crate) fn encode(record: &impl Serialize, expires_at: Option<DateTime<Utc>>) -> Entry {
    // Only a map with keys that are not text can fail, and no record has one.
    Entry { value: serde_json::to_vec(record).unwrap_or_default(), expires_at }
}

fn decode<T: DeserializeOwned>(entry: &Entry) -> Result<T, StoreError> {
    serde_json::from_slice(&entry.value).map_err(|e| StoreError::new(StoreErrorKind::Damaged, e))
}
