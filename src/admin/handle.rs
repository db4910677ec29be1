//! The handle, and how it changes an account's records with or without a host.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use futures::{Stream, StreamExt, future::BoxFuture};

use super::AdminError;
use crate::{
    AccountId, ThreadBindingStore,
    runtime::{Clock, SystemClock},
    state::{State, StateStore},
    whatsapp::{
        engine::{self, Engine},
        extension::{Entries, Ledger},
        records::{
            boot,
            mail::{ASKS, Ask},
            unreadable::LeaveInPlace,
        },
    },
};

/// How many records pass between two reports of progress.
const PROGRESS_STEP: u64 = 4096;

/// The operator's handle on a channel's state.
#[derive(Clone)]
pub struct Admin {
    pub(super) state: Arc<dyn StateStore>,
    pub(super) bindings: Arc<dyn ThreadBindingStore>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) engine: Weak<Engine>,
    pub(super) progress: Arc<dyn Fn(u64) + Send + Sync>,
    /// Keeps changes apart on an account that is not running.
    editing: Arc<async_lock::Mutex<()>>,
}

impl Admin {
    /// A handle on a store that no channel is running on, or that nodes share. Work that it queues
    /// runs at the next start, or on the node that holds the account.
    pub fn new(store: impl StateStore + ThreadBindingStore + 'static) -> Self {
        let store = Arc::new(store);
        Self::with(Arc::clone(&store) as _, store, Arc::new(SystemClock), Weak::new())
    }

    pub(crate) fn of_running(engine: &Arc<Engine>) -> Self {
        let parts = engine.shared.parts.clone();
        Self::with(parts.state, parts.bindings, parts.clock, Arc::downgrade(engine))
    }

    fn with(
        state: Arc<dyn StateStore>,
        bindings: Arc<dyn ThreadBindingStore>,
        clock: Arc<dyn Clock>,
        engine: Weak<Engine>,
    ) -> Self {
        Self { state, bindings, clock, engine, progress: Arc::new(drop), editing: Arc::default() }
    }

    /// Judges expiry by `clock`, instead of by the channel's or the system's.
    #[must_use]
    pub fn with_clock(self, clock: impl Clock + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Calls `report` now and then during long work, with the count of records so far.
    #[must_use]
    pub fn with_progress(self, report: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(report), ..self }
    }

    /// Every account that has ever started on this store.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn accounts(&self) -> Result<Vec<AccountId>, AdminError> {
        Ok(boot::accounts(&self.records(&AccountId::default())).await?)
    }

    pub(super) fn records(&self, account: &AccountId) -> State {
        State::new(Arc::clone(&self.state), Arc::clone(&self.clock), account.clone())
            .with_salvage(LeaveInPlace)
    }

    pub(super) fn counted<S: Stream>(&self, records: S) -> impl Stream<Item = S::Item> + use<S> {
        let (report, mut count) = (Arc::clone(&self.progress), 0);
        records.inspect(move |_| {
            count += 1;
            if count % PROGRESS_STEP == 0 {
                report(count);
            }
        })
    }

    /// Commits what `change` does with the account's ledger, unless it fails.
    pub(super) async fn edit<T>(
        &self,
        account: &AccountId,
        extension: &str,
        change: impl for<'l> FnOnce(&'l mut Ledger<'_>) -> BoxFuture<'l, Result<T, AdminError>>,
    ) -> Result<T, AdminError> {
        let (state, engine) = (self.records(account), self.engine.upgrade());
        if !boot::has_started(&state).await? {
            return Err(AdminError::NotFound(format!(
                "account {account} has never run on this store"
            )));
        }
        let held =
            futures::future::OptionFuture::from(engine.as_ref().map(|e| e.hold(account))).await;
        let running = held.as_ref().and_then(|(running, _)| running.as_ref());
        let mut ledger = match running {
            Some(running) => running.ledger(extension).await,
            None => Ledger::new(state.changes(), extension, Some(self.editing.lock_arc().await)),
        };
        let output = change(&mut ledger).await?;
        let is_applied = match running {
            Some(running) => engine::post(running, ledger.close()).await?,
            None => post_from_outside(&state, ledger.close()).await?,
        };
        let overtaken = || AdminError::NotFound("it has just been dealt with elsewhere".into());
        is_applied.then_some(output).ok_or_else(overtaken)
    }
}

/// The turns wait as an ask, for whichever run or node takes the account next.
async fn post_from_outside(state: &State, mut entries: Entries) -> Result<bool, AdminError> {
    if !entries.turns.is_empty() {
        let time = state.clock.now().timestamp_micros().cast_unsigned();
        let mut ask = state.changes();
        ask.put(state.key(ASKS).number(time).number(fastrand::u64(..)), &Ask::Turns(entries.turns));
        entries.batch.writes.append(&mut ask.into_batch().writes);
    }
    Ok(state.store.commit(entries.batch).await?)
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").finish_non_exhaustive()
    }
}
