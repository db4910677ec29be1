//! A store that lasts as long as the process.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Bound,
    sync::Arc,
};

use async_trait::async_trait;
use chrono::{DateTime, SubsecRound, Utc};
use parking_lot::RwLock;

use super::{
    Batch, Condition, Entry, PAGE, StateStore, Write, account_prefix, scan_start, sort_key,
};
use crate::{
    AccountId, StoreError,
    bindings::{BindingKey, ThreadBinding, ThreadBindingStore, ThreadLimits},
    runtime::yield_now,
};

/// Keeps state and bindings in memory, so a restart loses them. Clones share the data.
///
/// ```
/// use wa_channel::store::{MemoryStore, StateStore};
///
/// # futures::executor::block_on(async {
/// assert_eq!(MemoryStore::new().read("greeting").await?, None);
/// # Ok::<(), wa_channel::StoreError>(()) }).unwrap();
/// ```
#[derive(Clone, Default)]
pub struct MemoryStore {
    state: Arc<RwLock<State>>,
    bindings: Arc<RwLock<BTreeMap<String, ThreadBinding>>>,
}

impl MemoryStore {
    /// An empty store.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

#[async_trait]
impl StateStore for MemoryStore {
    async fn read(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        Ok(self.state.read().entries.get(key).cloned())
    }

    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        let state = self.state.read();
        let found = range(&state.entries, prefix, after).take(limit);
        Ok(found.map(|(key, entry)| (key.clone(), entry.clone())).collect())
    }

    async fn commit(&self, batch: Batch) -> Result<bool, StoreError> {
        let mut state = self.state.write();
        if !batch.conditions.iter().all(|condition| state.holds(condition)) {
            return Ok(false);
        }
        batch.writes.into_iter().for_each(|write| state.apply(write));
        Ok(true)
    }

    async fn purge(&self, now: DateTime<Utc>) -> Result<u64, StoreError> {
        let mut purged = 0;
        while self.state.write().remove_first_expired(now) {
            purged += 1;
            if purged % PAGE as u64 == 0 {
                yield_now().await;
            }
        }
        Ok(purged)
    }
}

#[async_trait]
impl ThreadBindingStore for MemoryStore {
    async fn upsert(&self, mut binding: ThreadBinding) -> Result<(), StoreError> {
        binding.bound_at = to_millisecond(binding.bound_at);
        binding.last_active_at = to_millisecond(binding.last_active_at);
        self.bindings.write().insert(sort_key(&binding.key), binding);
        Ok(())
    }

    async fn get(&self, key: &BindingKey) -> Result<Option<ThreadBinding>, StoreError> {
        Ok(self.bindings.read().get(&sort_key(key)).cloned())
    }

    async fn touch(&self, key: &BindingKey, at: DateTime<Utc>) -> Result<bool, StoreError> {
        let mut bindings = self.bindings.write();
        let Some(binding) = bindings.get_mut(&sort_key(key)) else { return Ok(false) };
        binding.last_active_at = binding.last_active_at.max(to_millisecond(at));
        Ok(true)
    }

    async fn remove(&self, key: &BindingKey) -> Result<bool, StoreError> {
        Ok(self.bindings.write().remove(&sort_key(key)).is_some())
    }

    async fn list(
        &self,
        account: Option<&AccountId>,
        after: Option<&BindingKey>,
        limit: usize,
    ) -> Result<Vec<ThreadBinding>, StoreError> {
        let (prefix, after) = (account_prefix(account), after.map(sort_key));
        let bindings = self.bindings.read();
        let found = range(&bindings, &prefix, after.as_deref()).take(limit);
        Ok(found.map(|(_, binding)| binding.clone()).collect())
    }

    async fn prune(
        &self,
        account: &AccountId,
        limits: ThreadLimits,
        now: DateTime<Utc>,
    ) -> Result<u64, StoreError> {
        let (mut pruned, mut after) = (0, None);
        loop {
            let mut page = self.list(Some(account), after.as_ref(), PAGE).await?;
            for listed in page.iter().filter(|binding| binding.is_expired(limits, now)) {
                let (key, mut bindings) = (sort_key(&listed.key), self.bindings.write());
                // It may have been renewed since it was listed.
                if bindings.get(&key).is_some_and(|binding| binding.is_expired(limits, now)) {
                    bindings.remove(&key);
                    pruned += 1;
                }
            }
            let Some(last) = page.pop() else { return Ok(pruned) };
            after = Some(last.key);
            yield_now().await;
        }
    }
}

#[derive(Default)]
struct State {
    entries: BTreeMap<String, Entry>,
    by_expiry: BTreeSet<(DateTime<Utc>, String)>,
}

impl State {
    fn holds(&self, condition: &Condition) -> bool {
        self.entries.get(&condition.key).map(|entry| &entry.value) == condition.value.as_ref()
    }

    fn apply(&mut self, Write { key, entry }: Write) {
        if let Some(at) = self.entries.remove(&key).and_then(|old| old.expires_at) {
            self.by_expiry.remove(&(at, key.clone()));
        }
        let Some(mut entry) = entry else { return };
        entry.expires_at = entry.expires_at.map(to_millisecond);
        self.by_expiry.extend(entry.expires_at.map(|at| (at, key.clone())));
        self.entries.insert(key, entry);
    }

    fn remove_first_expired(&mut self, now: DateTime<Utc>) -> bool {
        let Some((_, key)) = self.by_expiry.first().filter(|(at, _)| *at <= now) else {
            return false;
        };
        self.apply(Write { key: key.clone(), entry: None });
        true
    }
}

fn range<'a, V>(
    map: &'a BTreeMap<String, V>,
    prefix: &'a str,
    after: Option<&'a str>,
) -> impl Iterator<Item = (&'a String, &'a V)> {
    map.range::<str, _>((scan_start(prefix, after), Bound::Unbounded))
        .take_while(move |(key, _)| key.starts_with(prefix))
}

fn to_millisecond(at: DateTime<Utc>) -> DateTime<Utc> {
    at.trunc_subsecs(3)
}
