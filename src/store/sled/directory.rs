//! The files of an open store, from taking the lock to releasing it.

use std::{
    fs::File,
    path::{self, Path},
    sync::Arc,
    thread,
    time::Duration,
};

use super::{
    base::Base,
    checkpoint::Checkpointer,
    errors::{Result, catching, damaged, failed},
    files,
    journal::{self, Journal},
    layout::{Data, Layout},
    prepare,
    records::Records,
    sled_files,
    status::{Seal, Status, StatusFile},
    values::{self, Values},
};

/// Long enough for a process that is already exiting.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Directory {
    data: Data,
    status: StatusFile,
    _lock: File,
}

/// A store that has recovered, and whose journal is empty.
pub(super) struct Opened {
    pub(super) directory: Directory,
    pub(super) records: Arc<Records>,
    pub(super) journal: Journal,
    pub(super) checkpointer: Checkpointer,
}

impl Directory {
    pub(super) fn open(dir: &Path, cache_bytes: u64) -> Result<Opened> {
        let dir = path::absolute(dir).map_err(failed)?;
        files::create_dir(&dir)?;
        let layout = Layout::new(&dir);
        let lock = files::lock(&layout.lock, files::writable().create(true), LOCK_PATIENCE)?;
        let commits = prepare::create_or_check(&layout)?;

        let Layout { data, status, .. } = layout;
        sled_files::await_release(&data)?;
        // A killed process can leave a commit that is written but not synced.
        journal::sync(&data)?;
        // The seal goes before sled changes what it covers.
        let mut status = StatusFile::open(&status)?;
        status.write_durably(Status { commits, seal: None })?;
        catching(|| Self { data, status, _lock: lock }.recover(commits, cache_bytes))
    }

    /// Notes that this many commits are durable.
    pub(super) fn count(&mut self, commits: u64) -> Result<()> {
        self.status.write(Status { commits, seal: None })
    }

    /// Closes sled, and seals its files as holding this many `commits`.
    pub(super) fn close(mut self, records: Arc<Records>, commits: u64) -> Result<()> {
        let claimed = catching(move || {
            let claimed = records.value_files()?;
            // Even a read can make sled write, and its drop would only log a failure to flush.
            records.base.flush().map(|()| claimed)
        })?;
        sled_files::await_release(&self.data)?;
        sled_files::secure(&self.data)?;
        journal::remove(&self.data)?;
        let seal = Seal { sled: sled_files::seal(&self.data)?, values: values::seal(&claimed) };
        self.status.write_durably(Status { commits, seal: Some(seal) })
    }

    /// Closes sled after a failure, and leaves the files for the next open to recover.
    pub(super) fn abandon(self, records: Arc<Records>) -> Result<()> {
        // Once sled has failed to write a blob, its drop never returns.
        thread::Builder::new().spawn(move || drop(records)).map_err(failed)?;
        sled_files::await_release(&self.data)
    }

    /// Checks the files again: a seal cannot show damage that was done before it was made.
    fn recover(self, expected: u64, cache_bytes: u64) -> Result<Opened> {
        let data = &self.data;
        sled_files::create_dirs(data)?;
        sled_files::remove_half_written(data)?;
        let (checked, tally) = Base::open_checked(&data.sled)?;
        checked.flush()?;
        drop(checked);
        sled_files::await_release(data)?;
        let base = Base::open(&data.sled, cache_bytes)?;
        if base.recover()? != tally {
            return Err(damaged("its records changed while it was opened"));
        }
        let records = Arc::new(Records::new(base, Values::open(&data.values)?));
        sled_files::secure(data)?;
        let mut checkpointer = Checkpointer::new(Arc::clone(&records), tally, data)?;
        let (changes, commits) = journal::replay(data, tally.commits, expected)?;
        checkpointer.run(&changes, commits)?;
        let journal = Journal::start(data, commits)?;
        records.values.keep_only(&records.value_files()?)?;
        Ok(Opened { directory: self, records, journal, checkpointer })
    }
}
