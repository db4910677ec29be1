//! Wraps a real store, to count its calls as activity and to make them fail.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use super::activity::Activity;
use crate::{
    AccountId, StoreError, StoreErrorKind, ThreadBindingStore,
    bindings::{BindingKey, ThreadBinding, ThreadLimits},
    store::{Batch, Entry, StateStore},
};

/// A way for the store to fail, until the fault is cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreFault {
    /// Every call fails.
    Everything,
    /// Writes fail and change nothing, as on a full disk.
    Writes,
    /// Writes take effect and then report failure, as when a server's answer is lost.
    WriteAnswers,
    /// Every call about thread bindings fails.
    Bindings,
}

pub(super) struct SimulatedStore<S> {
    pub(super) inner: S,
    pub(super) activity: Activity,
    pub(super) fault: Arc<Mutex<Option<StoreFault>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Read,
    Write,
    BindingRead,
    BindingWrite,
}

impl<S> SimulatedStore<S> {
    async fn call<T>(
        &self,
        call: Call,
        work: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let _busy = self.activity.begin();
        let failure = || Err(StoreError::new(StoreErrorKind::Io, "a simulated fault"));
        let is_write = matches!(call, Call::Write | Call::BindingWrite);
        let fault = *self.fault.lock();
        match fault {
            Some(StoreFault::Everything) => failure(),
            Some(StoreFault::Writes) if is_write => failure(),
            Some(StoreFault::WriteAnswers) if is_write => work.await.and(failure()),
            Some(StoreFault::Bindings)
                if matches!(call, Call::BindingRead | Call::BindingWrite) =>
            {
                failure()
            }
            _ => work.await,
        }
    }
}

#[async_trait]
impl<S: StateStore> StateStore for SimulatedStore<S> {
    async fn read(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        self.call(Call::Read, self.inner.read(key)).await
    }

    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        self.call(Call::Read, self.inner.scan(prefix, after, limit)).await
    }

    async fn commit(&self, batch: Batch) -> Result<bool, StoreError> {
        self.call(Call::Write, self.inner.commit(batch)).await
    }

    async fn purge(&self, now: DateTime<Utc>) -> Result<u64, StoreError> {
        self.call(Call::Write, self.inner.purge(now)).await
    }

    fn directory(&self) -> Option<&std::path::Path> {
        self.inner.directory()
    }

    fn cluster(&self) -> Option<Arc<dyn crate::store::Cluster>> {
        self.inner.cluster()
    }
}

#[async_trait]
impl<S: ThreadBindingStore> ThreadBindingStore for SimulatedStore<S> {
    async fn upsert(&self, binding: ThreadBinding) -> Result<(), StoreError> {
        self.call(Call::BindingWrite, self.inner.upsert(binding)).await
    }

    async fn get(&self, key: &BindingKey) -> Result<Option<ThreadBinding>, StoreError> {
        self.call(Call::BindingRead, self.inner.get(key)).await
    }

    async fn touch(&self, key: &BindingKey, at: DateTime<Utc>) -> Result<bool, StoreError> {
        self.call(Call::BindingWrite, self.inner.touch(key, at)).await
    }

    async fn remove(&self, key: &BindingKey) -> Result<bool, StoreError> {
        self.call(Call::BindingWrite, self.inner.remove(key)).await
    }

    async fn list(
        &self,
        account: Option<&AccountId>,
        after: Option<&BindingKey>,
        limit: usize,
    ) -> Result<Vec<ThreadBinding>, StoreError> {
        self.call(Call::BindingRead, self.inner.list(account, after, limit)).await
    }

    async fn prune(
        &self,
        account: &AccountId,
        limits: ThreadLimits,
        now: DateTime<Utc>,
    ) -> Result<u64, StoreError> {
        self.call(Call::BindingWrite, self.inner.prune(account, limits, now)).await
    }
}
