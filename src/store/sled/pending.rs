//! Writes that are visible and wait for a sync. Whatever gathers during one sync shares the next.

use std::{mem, sync::OnceLock, time::Duration};

use futures::channel::oneshot;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{
    draft::Draft,
    errors::{Result, failed},
    records::Records,
    values::ValueFile,
};
use crate::{StoreError, StoreErrorKind, sync::Watched};

/// With this much unsynced, a write waits before it begins.
const FULL_AT_BYTES: usize = 1 << 20;
/// How long a relaxed write waits for a durable one to share a sync with.
const SYNC_DELAY: Duration = Duration::from_millis(4);

/// When a write is answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    UntilVisible,
    UntilDurable,
}

#[derive(Default)]
pub(super) struct Pending {
    /// Its lock also puts the writes in order.
    next: Mutex<Next>,
    wake: Condvar,
    /// The first write that failed. What reached the disk is then unknown, and a second sync could
    /// report success for pages that the kernel has already dropped.
    failure: OnceLock<(StoreErrorKind, String)>,
    /// Counts each start and each end of a checkpoint, so it is odd during one.
    pub(super) checkpoint_edges: Watched<u64>,
}

#[derive(Default)]
struct Next {
    commit: Commit,
    /// The commit thread has no timer running.
    is_idle: bool,
    is_closing: bool,
}

/// What one sync makes durable.
#[derive(Default)]
pub(super) struct Commit {
    pub(super) redo: Vec<u8>,
    pub(super) released: Vec<ValueFile>,
    /// Dropped unsent, each makes its caller report the failure.
    pub(super) waiters: Vec<oneshot::Sender<()>>,
}

impl Pending {
    /// Runs `edit` in commit order. It returns how many things it did. An answer of none always
    /// waits until it is durable, because it may rest on a write that is not.
    pub(super) async fn write(
        &self,
        records: &Records,
        wait: Wait,
        edit: impl FnOnce(&mut Draft) -> Result<u64>,
    ) -> Result<u64> {
        while let Some(synced) = self.sync_if_full()? {
            synced.await.map_err(|_| self.error())?;
        }
        let (count, synced) = self.apply(records, wait, edit)?;
        if let Some(synced) = synced {
            synced.await.map_err(|_| self.error())?;
        }
        Ok(count)
    }

    /// Lets a running checkpoint end. Bulk work that outran checkpoints would stall other writes.
    pub(super) async fn give_way(&self) {
        let edges = self.checkpoint_edges.read(|edges| *edges);
        if edges % 2 == 1 {
            self.checkpoint_edges.until(|now| *now > edges).await;
        }
    }

    /// Blocks until a sync is due, and swaps what it must cover for the empty `commit`. Nothing is
    /// written while `meanwhile` runs. Returns `None` once the store is closing and nothing is left.
    pub(super) fn take<T>(&self, commit: &mut Commit, meanwhile: impl FnOnce() -> T) -> Option<T> {
        let mut next = self.next.lock();
        while next.commit.waiters.is_empty() && !next.is_closing {
            // The timer runs on after a sync, so that a relaxed write need not wake this thread.
            if self.wake.wait_for(&mut next, SYNC_DELAY).timed_out() {
                if !next.commit.redo.is_empty() {
                    break;
                }
                next.is_idle = next.commit.waiters.is_empty() && !next.is_closing;
                self.wake.wait_while(&mut next, |next| next.is_idle);
            }
        }
        mem::swap(commit, &mut next.commit);
        (!commit.redo.is_empty() || !commit.waiters.is_empty()).then(meanwhile)
    }

    pub(super) fn close(&self) {
        let mut next = self.next.lock();
        next.is_closing = true;
        self.rouse(next);
    }

    /// Refuses all further writes.
    pub(super) fn fail(&self, error: &StoreError) {
        if self.failure.set((error.kind(), error.to_string())).is_ok() {
            tracing::error!(%error, "the store takes no more writes until it is reopened");
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    fn apply(
        &self,
        records: &Records,
        wait: Wait,
        edit: impl FnOnce(&mut Draft) -> Result<u64>,
    ) -> Result<(u64, Option<oneshot::Receiver<()>>)> {
        let (mut next, mut draft) = (self.lock()?, Draft::new(records));
        let count = edit(&mut draft)?;
        let released = draft.publish(&mut next.commit.redo).inspect_err(|e| self.fail(e))?;
        next.commit.released.extend(released);
        if wait == Wait::UntilDurable || count == 0 {
            return Ok((count, Some(self.ask_for_sync(next))));
        }
        if next.is_idle {
            self.rouse(next);
        }
        Ok((count, None))
    }

    fn sync_if_full(&self) -> Result<Option<oneshot::Receiver<()>>> {
        let next = self.lock()?;
        Ok((next.commit.redo.len() >= FULL_AT_BYTES).then(|| self.ask_for_sync(next)))
    }

    fn ask_for_sync(&self, mut next: MutexGuard<Next>) -> oneshot::Receiver<()> {
        let (waiter, synced) = oneshot::channel();
        next.commit.waiters.push(waiter);
        self.rouse(next);
        synced
    }

    fn rouse(&self, mut next: MutexGuard<Next>) {
        next.is_idle = false;
        drop(next);
        self.wake.notify_one();
    }

    fn lock(&self) -> Result<MutexGuard<'_, Next>> {
        let next = self.next.lock();
        if self.has_failed() { Err(self.error()) } else { Ok(next) }
    }

    fn error(&self) -> StoreError {
        let Some((kind, cause)) = self.failure.get() else {
            return failed("its commit thread stopped");
        };
        let cause = cause.strip_prefix(&format!("{kind}: ")).unwrap_or(cause);
        StoreError::new(*kind, format!("{cause}; it takes no writes until it is reopened"))
    }
}
