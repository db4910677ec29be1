//! The one thread that writes. Whatever queues up during a sync shares the next one.

use std::{
    iter, mem,
    sync::{
        Arc, OnceLock,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use async_lock::{Semaphore, SemaphoreGuardArc};
use futures::channel::oneshot;

use super::{
    directory::Directory,
    errors::{Result, catching, failed},
    group::Group,
    records::{Records, Tally},
    values::ValueFile,
};
use crate::{StoreError, StoreErrorKind};

const QUEUE_SLOTS: usize = 1024;
/// How long a relaxed write waits for a durable one to share a sync with.
const SYNC_DELAY: Duration = Duration::from_millis(4);

pub(super) struct Committer {
    // Dropped before `_thread`, which is how the thread learns to stop.
    queue: Sender<Job>,
    slots: Arc<Semaphore>,
    failure: Arc<Failure>,
    _thread: JoinOnDrop,
}

/// When a write is answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    UntilVisible,
    UntilDurable,
}

impl Committer {
    pub(super) fn start(directory: Directory, records: Arc<Records>, tally: Tally) -> Result<Self> {
        let (queue, jobs) = mpsc::channel();
        let failure = Arc::<Failure>::default();
        let worker = Worker {
            records,
            directory,
            tally,
            failure: Arc::clone(&failure),
            sync_by: None,
            unanswered: Vec::new(),
            released: Vec::new(),
            head_file: None,
        };
        let thread = thread::Builder::new().name("wa-channel-commit".into());
        let thread = thread.spawn(move || worker.run(&jobs)).map_err(failed)?;
        let slots = Arc::new(Semaphore::new(QUEUE_SLOTS));
        Ok(Self { queue, slots, failure, _thread: JoinOnDrop(Some(thread)) })
    }

    /// Runs `edit` in commit order. It returns how many things it did. An answer of none always
    /// waits until it is durable, because it may rest on a write that is not.
    pub(super) async fn write<F>(&self, wait: Wait, edit: F) -> Result<u64>
    where
        F: FnOnce(&mut Group) -> Result<u64> + Send + 'static,
    {
        if self.failure.happened() {
            return Err(self.failure.error());
        }
        let slot = self.slots.acquire_arc().await;
        let (sender, answer) = oneshot::channel();
        let job = Job { edit: Box::new(edit), wait, reply: Reply { sender, _slot: slot } };
        self.queue.send(job).map_err(|_| self.failure.error())?;
        answer.await.map_err(|_| self.failure.error())
    }

    /// Refuses all further writes, after one that failed on another thread.
    pub(super) fn fail(&self, error: &StoreError) {
        self.failure.record(error);
    }
}

type Edit = Box<dyn FnOnce(&mut Group) -> Result<u64> + Send>;

struct Job {
    edit: Edit,
    wait: Wait,
    reply: Reply,
}

/// Dropped unsent, it makes the caller report the store's [`Failure`].
struct Reply {
    sender: oneshot::Sender<u64>,
    /// Held here, so that callers who give up cannot grow the queue.
    _slot: SemaphoreGuardArc,
}

/// The first write that failed. What reached the disk is then unknown, and a second sync could
/// report success for pages that the kernel has already dropped.
#[derive(Default)]
struct Failure(OnceLock<(StoreErrorKind, String)>);

impl Failure {
    fn record(&self, error: &StoreError) {
        if self.0.set((error.kind(), error.to_string())).is_ok() {
            tracing::error!(%error, "the store takes no more writes until it is reopened");
        }
    }

    fn happened(&self) -> bool {
        self.0.get().is_some()
    }

    fn error(&self) -> StoreError {
        let Some((kind, cause)) = self.0.get() else { return failed("its commit thread stopped") };
        let cause = cause.strip_prefix(&format!("{kind}: ")).unwrap_or(cause);
        StoreError::new(*kind, format!("{cause}; it takes no writes until it is reopened"))
    }
}

struct Worker {
    records: Arc<Records>,
    directory: Directory,
    tally: Tally,
    failure: Arc<Failure>,
    /// Set while a commit is visible but not durable.
    sync_by: Option<Instant>,
    /// Kept here, so that an error is recorded before any caller wakes to look for it.
    unanswered: Vec<(Reply, Wait, u64)>,
    released: Vec<ValueFile>,
    head_file: Option<ValueFile>,
}

impl Worker {
    fn run(mut self, jobs: &Receiver<Job>) {
        if let Err(error) = catching(|| self.serve(jobs)) {
            self.failure.record(&error);
        }
        self.unanswered.clear();
        jobs.iter().for_each(drop);

        let closed = if self.failure.happened() {
            self.directory.abandon(self.records)
        } else {
            self.directory.close(self.records, self.tally.commits)
        };
        if let Err(error) = closed {
            tracing::warn!(%error, "the store did not close cleanly; the next open will recover it");
        }
    }

    /// Returns once the store is dropped, or at the first error.
    fn serve(&mut self, jobs: &Receiver<Job>) -> Result<()> {
        loop {
            let next = match self.sync_by {
                Some(due) => jobs.recv_timeout(due.saturating_duration_since(Instant::now())),
                None => jobs.recv().map_err(RecvTimeoutError::from),
            };
            match next {
                Ok(job) => self.commit(iter::once(job).chain(jobs.try_iter()))?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.sync(),
            }
            self.answer(|wait, count| wait == Wait::UntilVisible && count > 0);
            let overdue = self.sync_by.is_some_and(|due| due <= Instant::now());
            if overdue || !self.unanswered.is_empty() {
                self.sync()?;
            }
        }
    }

    fn commit(&mut self, jobs: impl Iterator<Item = Job>) -> Result<()> {
        let mut group = Group::new(&self.records, self.tally);
        for Job { edit, wait, reply } in jobs {
            let count = catching(|| edit(&mut group));
            self.unanswered.push((reply, wait, *count.as_ref().unwrap_or(&0)));
            count?;
            if group.is_full() {
                break;
            }
        }
        if let Some(committed) = group.commit()? {
            self.tally = committed.tally;
            self.released.extend(committed.released);
            self.released.extend(mem::replace(&mut self.head_file, committed.head_file));
            self.sync_by.get_or_insert_with(|| Instant::now() + SYNC_DELAY);
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        if self.sync_by.take().is_some() {
            self.directory.sync(&self.records, self.tally.commits)?;
        }
        self.answer(|_, _| true);
        self.released.drain(..).for_each(|file| self.records.values.remove(file));
        Ok(())
    }

    fn answer(&mut self, is_ready: impl Fn(Wait, u64) -> bool) {
        let ready = self.unanswered.extract_if(.., |(_, wait, count)| is_ready(*wait, *count));
        for (reply, _, count) in ready {
            // The caller may have stopped waiting.
            let _ = reply.sender.send(count);
        }
    }
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        // Waking a task whose executor is gone can drop the store on the commit thread itself.
        let other = self.0.take().filter(|handle| handle.thread().id() != thread::current().id());
        if other.is_some_and(|handle| handle.join().is_err()) {
            tracing::error!("the store's commit thread panicked");
        }
    }
}
