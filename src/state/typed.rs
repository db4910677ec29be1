//! One account's records, as JSON over a [`StateStore`].

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use futures::{Stream, TryStreamExt};
use serde::{Serialize, de::DeserializeOwned};

use super::{Batch, Condition, Entry, Flaw, Guarded, Salvage, StateStore, Unreadable, Write};
use crate::{
    AccountId, Address, Peer, StoreError,
    runtime::{Clock, later, paged},
};

/// Ends each part of a key. No id can hold it, so no key can pass for another.
const SEPARATOR: char = '\u{1f}';

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) store: Guarded,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) account: AccountId,
    /// Without one, a record that cannot be decoded is an error.
    salvage: Option<Arc<dyn Salvage>>,
}

/// A storage key, or the prefix of all the keys that extend it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(String);

impl Key {
    /// For a record that belongs to no account.
    pub(crate) fn global(kind: &str) -> Self {
        Self(String::with_capacity(96)).text(kind)
    }

    /// A key as the store or a record gave it back.
    pub(crate) fn stored(key: String) -> Self {
        Self(key)
    }

    pub(crate) fn kind(&self) -> &str {
        Self::split(&self.0).next().unwrap_or_default()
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
    pub(crate) fn last_number(&self) -> Option<u64> {
        let part = self.0.split_terminator(SEPARATOR).next_back().unwrap_or_default();
        u64::from_str_radix(part, 16).ok()
    }
}

impl State {
    pub(crate) fn new(
        store: Arc<dyn StateStore>,
        clock: Arc<dyn Clock>,
        account: AccountId,
    ) -> Self {
        Self { store: Guarded(store), clock, account, salvage: None }
    }

    pub(crate) fn with_salvage(self, salvage: impl Salvage + 'static) -> Self {
        Self { salvage: Some(Arc::new(salvage)), ..self }
    }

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
        let (state, now) = (self.clone(), self.clock.now());
        entries(Arc::clone(&self.store.0), prefix.0).try_filter_map(move |(key, entry)| {
            let (state, key) = (state.clone(), Key(key));
            // Pinned, so that the stream can be read without pinning it.
            Box::pin(async move {
                let record = match is_live(&entry, now).then(|| decode(&entry)).transpose() {
                    Ok(record) => record,
                    Err(flaw) => state.stand_in(&key, entry, flaw).await?,
                };
                Ok(record.map(|record| (key, record)))
            })
        })
    }

    /// A page of the records under `prefix`, whether or not they have expired.
    pub(crate) async fn scan<T: DeserializeOwned>(
        &self,
        prefix: &Key,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, T)>, StoreError> {
        self.scan_where(prefix, after, limit, |_| true).await
    }

    /// As [`scan`](Self::scan), where a record is unreadable unless its key `is_well_formed`.
    pub(crate) async fn scan_where<T: DeserializeOwned>(
        &self,
        prefix: &Key,
        after: Option<&Key>,
        limit: usize,
        is_well_formed: fn(&Key) -> bool,
    ) -> Result<Vec<(Key, T)>, StoreError> {
        let (mut records, mut resume_after) = (Vec::new(), None);
        loop {
            let after = resume_after.as_ref().or(after).map(Key::as_str);
            let page =
                self.store.scan(&prefix.0, after, limit.saturating_sub(records.len())).await?;
            let mut is_short = false;
            for (key, entry) in page {
                let key = Key(key);
                let decoded = if is_well_formed(&key) { decode(&entry) } else { Err(Flaw::Key) };
                let record = match decoded {
                    Ok(record) => Some(record),
                    Err(flaw) => self.stand_in(&key, entry, flaw).await?,
                };
                // Callers take a short page for the end, so a gap in it must be filled.
                is_short |= record.is_none();
                if is_short {
                    resume_after = Some(key.clone());
                }
                records.extend(record.map(|record| (key, record)));
            }
            if !is_short {
                return Ok(records);
            }
        }
    }

    /// What an unreadable record counts as.
    async fn stand_in<T: DeserializeOwned>(
        &self,
        key: &Key,
        entry: Entry,
        flaw: Flaw,
    ) -> Result<Option<T>, StoreError> {
        let salvage = self.salvage.as_ref().ok_or_else(|| flaw.at(key))?;
        let stand_in = salvage.salvage(self, Unreadable { key: key.clone(), entry, flaw }).await?;
        stand_in.as_ref().map(decode).transpose().map_err(|flaw| flaw.at(key))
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
        let entry = match self.writes.get(key) {
            Some(staged) => staged.clone(),
            None => self.state.store.read(&key.0).await?,
        };
        let Some(entry) = entry.filter(|entry| is_live(entry, self.now)) else { return Ok(None) };
        let flaw = match decode(&entry) {
            Ok(record) => return Ok(Some(record)),
            Err(flaw) => flaw,
        };
        self.state.stand_in(key, entry, flaw).await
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
        let live = entry.as_ref().filter(|entry| is_live(entry, self.now));
        if let Ok(record) = live.map(decode).transpose() {
            self.hold(key, entry);
            return Ok(record);
        }
        // Salvaging may change the record, and what it leaves is what must be held.
        self.state.get::<T>(key).await?;
        let entry = self.state.store.read(&key.0).await?;
        self.hold(key, entry);
        self.state.get(key).await
    }

    /// The commit applies only if `key` still has this entry's value.
    pub(crate) fn hold(&mut self, key: &Key, entry: Option<Entry>) {
        let value = entry.map(|entry| entry.value);
        self.conditions.push(Condition { key: key.0.clone(), value });
    }

    pub(crate) fn set(&mut self, key: Key, entry: Option<Entry>) {
        self.writes.insert(key, entry);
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
        let (store, prefix) = (Guarded(Arc::clone(&store)), prefix.clone());
        let after = last.map(|(key, _)| key.clone());
        async move { store.scan(&prefix, after.as_deref(), PAGE).await }
    })
}

fn is_live(entry: &Entry, now: DateTime<Utc>) -> bool {
    entry.expires_at.is_none_or(|end| end > now)
}

pub(crate) fn encode(record: &impl Serialize, expires_at: Option<DateTime<Utc>>) -> Entry {
    // Only a map with keys that are not text can fail, and no record has one.
    Entry { value: serde_json::to_vec(record).unwrap_or_default(), expires_at }
}

fn decode<T: DeserializeOwned>(entry: &Entry) -> Result<T, Flaw> {
    Ok(serde_json::from_slice(&entry.value)?)
}
