//! The thread that syncs the journal, and starts a checkpoint when enough has gathered.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;

use super::{
    checkpoint::Checkpointer,
    directory::{Directory, Opened},
    errors::{Result, catching, failed},
    journal::Journal,
    pending::{Commit, Pending},
    recent::Recent,
    records::Records,
};

const COMMIT_THREAD: &str = "wa-channel-commit";
const CHECKPOINT_THREAD: &str = "wa-channel-checkpoint";
/// Either of these makes a checkpoint due. They bound the memory held, and the time to recover.
const CHECKPOINT_AT_BYTES: u64 = 4 << 20;
const CHECKPOINT_AT_KEYS: u64 = 16 << 10;
/// With this many checkpoints' worth gathered, syncs wait for the one that is running.
const MOST_BEHIND: u64 = 3;

/// Dropping it closes the store.
pub(super) struct Committer {
    pub(super) pending: Arc<Pending>,
    thread: Option<JoinHandle<()>>,
}

impl Committer {
    pub(super) fn start(opened: Opened) -> Result<Self> {
        let Opened { directory, records, journal, checkpointer } = opened;
        let pending = Arc::<Pending>::default();
        let worker = Worker {
            pending: Arc::clone(&pending),
            checkpointer: Arc::new(Mutex::new(checkpointer)),
            checkpoint: None,
            commit: Commit::default(),
            directory,
            records,
            journal,
        };
        let thread = spawn(COMMIT_THREAD, move || worker.run())?;
        Ok(Self { pending, thread: Some(thread) })
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.pending.close();
        // Waking a task whose executor is gone can drop the store on one of its own threads.
        let is_own = matches!(thread::current().name(), Some(COMMIT_THREAD | CHECKPOINT_THREAD));
        if self.thread.take().filter(|_| !is_own).is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the store's commit thread panicked");
        }
    }
}

struct Worker {
    pending: Arc<Pending>,
    records: Arc<Records>,
    directory: Directory,
    journal: Journal,
    checkpointer: Arc<Mutex<Checkpointer>>,
    checkpoint: Option<JoinHandle<Result<()>>>,
    /// Kept here, so that an error is recorded before any caller wakes to look for it.
    commit: Commit,
}

impl Worker {
    fn run(mut self) {
        if let Err(error) = catching(|| self.serve()) {
            self.pending.fail(&error);
            self.commit = Commit::default();
            while self.pending.take(&mut Commit::default(), || ()).is_some() {}
        }
        // Its thread has recorded any error.
        let _ = self.await_checkpoint();
        drop(self.checkpointer);
        let closed = if self.pending.has_failed() {
            self.directory.abandon(self.records)
        } else {
            self.directory.close(self.records, self.journal.commits)
        };
        if let Err(error) = closed {
            tracing::warn!(%error, "the store did not close cleanly; the next open will recover it");
        }
    }

    /// Returns once the store is dropped, or at the first error.
    fn serve(&mut self) -> Result<()> {
        loop {
            let is_due = self.ready_for_checkpoint()?;
            let freeze = || is_due.then(|| self.records.freeze());
            let Some(frozen) = self.pending.take(&mut self.commit, freeze) else { break };
            self.sync()?;
            frozen.map(|frozen| self.start_checkpoint(frozen)).transpose()?;
        }
        self.await_checkpoint()?;
        self.checkpointer.lock().run(&self.records.freeze(), self.journal.commits)
    }

    fn sync(&mut self) -> Result<()> {
        if !self.commit.redo.is_empty() {
            self.journal.append(&self.commit.redo)?;
            self.directory.count(self.journal.commits)?;
        }
        let Commit { redo, released, waiters } = &mut self.commit;
        // A caller may have stopped waiting.
        waiters.drain(..).for_each(|waiter| _ = waiter.send(()));
        released.drain(..).for_each(|file| self.records.values.remove(file));
        redo.clear();
        redo.shrink_to(CHECKPOINT_AT_BYTES as usize);
        Ok(())
    }

    /// Whether the next commit should start a checkpoint. If so, the one before has ended.
    fn ready_for_checkpoint(&mut self) -> Result<bool> {
        let by_keys = self.records.backlog() as u64 / CHECKPOINT_AT_KEYS;
        let gathered = by_keys.max(self.journal.len() / CHECKPOINT_AT_BYTES);
        let is_running = self.checkpoint.as_ref().is_some_and(|thread| !thread.is_finished());
        let is_due = gathered >= if is_running { MOST_BEHIND } else { 1 };
        if is_due {
            self.await_checkpoint()?;
        }
        Ok(is_due)
    }

    fn start_checkpoint(&mut self, changes: Arc<Recent>) -> Result<()> {
        self.journal.switch();
        let (checkpointer, pending) = (Arc::clone(&self.checkpointer), Arc::clone(&self.pending));
        let commits = self.journal.commits;
        self.checkpoint = Some(spawn(CHECKPOINT_THREAD, move || {
            pending.checkpoint_edges.update(|edges| *edges += 1);
            let done = checkpointer.lock().run(&changes, commits).inspect_err(|e| pending.fail(e));
            pending.checkpoint_edges.update(|edges| *edges += 1);
            done
        })?);
        Ok(())
    }

    fn await_checkpoint(&mut self) -> Result<()> {
        let Some(thread) = self.checkpoint.take() else { return Ok(()) };
        thread.join().unwrap_or_else(|_| Err(failed("its checkpoint thread panicked")))
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    thread::Builder::new().name(name.into()).spawn(work).map_err(failed)
}
