//! The suites pass both stores, and fail one that breaks a rule.

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use futures::executor::block_on;
use tokio::task::yield_now;
use wa_channel::{
    AccountId, StoreError,
    bindings::{BindingKey, ThreadBinding, ThreadBindingStore, ThreadLimits},
    store::{Batch, Entry, MemoryStore, SledStore, StateStore, Write},
    testing::{check_binding_store, check_state_store},
};

use crate::support::batch;

#[test]
fn memory_keeps_the_state_contract() {
    block_on(check_state_store(&MemoryStore::new()));
}

#[test]
fn memory_keeps_the_binding_contract() {
    block_on(check_binding_store(&MemoryStore::new()));
}

#[test]
fn sled_keeps_the_state_contract() {
    let dir = tempfile::tempdir().unwrap();
    block_on(check_state_store(&SledStore::open(&dir).unwrap()));
}

#[test]
fn sled_keeps_the_binding_contract() {
    let dir = tempfile::tempdir().unwrap();
    block_on(check_binding_store(&SledStore::open(&dir).unwrap()));
}

macro_rules! caught {
    ($($name:ident: $flaw:ident => $rule:literal,)*) => {$(
        #[tokio::test]
        #[should_panic(expected = $rule)]
        async fn $name() {
            let store = Flawed(MemoryStore::new(), Flaw::$flaw);
            // Boxed to show that the suites can be spawned.
            let checks: [futures::future::BoxFuture<()>; 2] =
                [Box::pin(check_state_store(&store)), Box::pin(check_binding_store(&store))];
            for check in checks {
                check.await;
            }
        }
    )*};
}

caught! {
    catches_a_scan_that_ignores_its_cursor: ScanIgnoresCursor => "must give these keys",
    catches_a_check_apart_from_its_write: ChecksThenWrites => "one must win",
    catches_a_batch_applied_in_pieces: WritesOneByOne => "must each apply as a whole",
    catches_a_purge_that_is_late: PurgesLate => "at or before `now`",
    catches_a_purge_of_new_writes: PurgesWhatItListed => "nothing written meanwhile",
    catches_a_touch_that_revives: TouchReadsThenWrites => "must never revive",
    catches_a_list_of_other_accounts: ListIgnoresAccount => "bindings of its account",
    catches_a_prune_of_renewals: PrunesWhatItListed => "nothing renewed meanwhile",
}

#[derive(PartialEq)]
enum Flaw {
    ScanIgnoresCursor,
    ChecksThenWrites,
    WritesOneByOne,
    PurgesLate,
    PurgesWhatItListed,
    TouchReadsThenWrites,
    ListIgnoresAccount,
    PrunesWhatItListed,
}

struct Flawed(MemoryStore, Flaw);

type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
impl StateStore for Flawed {
    async fn read(&self, key: &str) -> Result<Option<Entry>> {
        self.0.read(key).await
    }

    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Entry)>> {
        self.0.scan(prefix, after.filter(|_| self.1 != Flaw::ScanIgnoresCursor), limit).await
    }

    async fn commit(&self, mut whole: Batch) -> Result<bool> {
        let pieces = match self.1 {
            Flaw::ChecksThenWrites => vec![std::mem::take(&mut whole.writes)],
            Flaw::WritesOneByOne if whole.conditions.is_empty() => {
                whole.writes.drain(..).map(|write| vec![write]).collect()
            }
            _ => Vec::new(),
        };
        if !self.0.commit(whole).await? {
            return Ok(false);
        }
        for piece in pieces {
            yield_now().await;
            self.0.commit(batch(piece)).await?;
        }
        Ok(true)
    }

    async fn purge(&self, now: DateTime<Utc>) -> Result<u64> {
        match self.1 {
            Flaw::PurgesLate => self.0.purge(now - TimeDelta::milliseconds(1)).await,
            Flaw::PurgesWhatItListed => {
                let mut due = self.0.scan("", None, usize::MAX).await?;
                due.retain(|(_, entry)| entry.expires_at.is_some_and(|at| at <= now));
                let count = due.len() as u64;
                yield_now().await;
                let deletes = due.into_iter().map(|(key, _)| Write { key, entry: None });
                self.0.commit(batch(deletes)).await.map(|_| count)
            }
            _ => self.0.purge(now).await,
        }
    }
}

#[async_trait]
impl ThreadBindingStore for Flawed {
    async fn upsert(&self, binding: ThreadBinding) -> Result<()> {
        self.0.upsert(binding).await
    }

    async fn get(&self, key: &BindingKey) -> Result<Option<ThreadBinding>> {
        self.0.get(key).await
    }

    async fn touch(&self, key: &BindingKey, at: DateTime<Utc>) -> Result<bool> {
        if let (Flaw::TouchReadsThenWrites, Some(read)) = (&self.1, self.0.get(key).await?) {
            yield_now().await;
            if self.0.get(key).await?.is_none() {
                self.0.upsert(read).await?;
            }
        }
        self.0.touch(key, at).await
    }

    async fn remove(&self, key: &BindingKey) -> Result<bool> {
        self.0.remove(key).await
    }

    async fn list(
        &self,
        account: Option<&AccountId>,
        after: Option<&BindingKey>,
        limit: usize,
    ) -> Result<Vec<ThreadBinding>> {
        self.0.list(account.filter(|_| self.1 != Flaw::ListIgnoresAccount), after, limit).await
    }

    async fn prune(
        &self,
        account: &AccountId,
        limits: ThreadLimits,
        now: DateTime<Utc>,
    ) -> Result<u64> {
        if self.1 != Flaw::PrunesWhatItListed {
            return self.0.prune(account, limits, now).await;
        }
        let mut expired = self.0.list(Some(account), None, usize::MAX).await?;
        expired.retain(|binding| binding.is_expired(limits, now));
        yield_now().await;
        for binding in &expired {
            self.0.remove(&binding.key).await?;
        }
        Ok(expired.len() as u64)
    }
}
