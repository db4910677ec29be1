//! Calls to a host's store, in which a panic is one more way to fail.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;

use super::{Batch, Entry, StateStore};
use crate::{StoreError, StoreErrorKind, error::panic_message};

/// It is no [`StateStore`] itself, because that would box each call a second time.
#[derive(Clone)]
pub(crate) struct Guarded(pub(crate) Arc<dyn StateStore>);

impl Guarded {
    pub(crate) async fn read(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        guarded(|| self.0.read(key)).await
    }

    pub(crate) async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        guarded(|| self.0.scan(prefix, after, limit)).await
    }

    pub(crate) async fn commit(&self, batch: Batch) -> Result<bool, StoreError> {
        guarded(|| self.0.commit(batch)).await
    }
}

/// Makes one call to a store. After a panic, as after any error, a write may have been applied.
pub(crate) async fn guarded<T, F>(call: impl FnOnce() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let outcome = AssertUnwindSafe(async { call().await }).catch_unwind().await;
    outcome.unwrap_or_else(|panic| {
        Err(StoreError::new(StoreErrorKind::Io, format!("it panicked: {}", panic_message(&*panic))))
    })
}
