//! The files of an open store, from taking the lock to releasing it.

use std::{
    collections::BTreeSet,
    fs::File,
    path::{self, Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use super::{
    errors::{Result, at, catching, failed},
    files,
    layout::{Data, Layout},
    prepare,
    records::{Records, Tally},
    sled_files,
    status::{Seal, Status, StatusFile},
    values::{self, Values},
};

/// Long enough for a process that is already exiting.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Directory {
    data: Data,
    log: File,
    synced_blobs: BTreeSet<PathBuf>,
    status: StatusFile,
    _lock: File,
}

impl Directory {
    pub(super) fn open(dir: &Path, cache_bytes: u64) -> Result<(Self, Records, Tally)> {
        let dir = path::absolute(dir).map_err(failed)?;
        files::create_dir(&dir)?;
        let layout = Layout::new(&dir);
        let lock = files::lock(&layout.lock, files::writable().create(true), LOCK_PATIENCE)?;
        let commits = prepare::create_or_check(&layout)?;

        let Layout { data, status, .. } = layout;
        sled_files::await_release(&data)?;
        // The seal goes before sled changes what it covers.
        let mut status = StatusFile::open(&status)?;
        status.write_durably(Status { commits, seal: None })?;
        let log = files::writable().open(&data.log).map_err(at(&data.log))?;
        let mut directory = Self { data, log, synced_blobs: BTreeSet::new(), status, _lock: lock };
        let (records, tally) = catching(|| directory.recover(cache_bytes))?;
        Ok((directory, records, tally))
    }

    /// Makes every commit so far durable, and only then counts it.
    pub(super) fn sync(&mut self, records: &Records, commits: u64) -> Result<()> {
        records.flush()?;
        self.sync_blobs()?;
        self.log.sync_data().map_err(at(&self.data.log))?;
        self.status.write(Status { commits, seal: None })
    }

    /// Closes sled, and seals its files as holding this many `commits`.
    pub(super) fn close(mut self, records: Arc<Records>, commits: u64) -> Result<()> {
        let claimed = catching(move || {
            let claimed = records.value_files()?;
            // Even a read can make sled write, and its drop would only log a failure to flush.
            records.flush().map(|()| claimed)
        })?;
        sled_files::await_release(&self.data)?;
        sled_files::secure(&self.data)?;
        let seal = Seal { sled: sled_files::seal(&self.data)?, values: values::seal(&claimed) };
        self.status.write_durably(Status { commits, seal: Some(seal) })
    }

    /// Closes sled after a failure, and leaves the files for the next open to recover.
    pub(super) fn abandon(self, records: Arc<Records>) -> Result<()> {
        // Once sled has failed to write a blob, its drop never returns.
        thread::Builder::new().spawn(move || drop(records)).map_err(failed)?;
        sled_files::await_release(&self.data)
    }

    fn recover(&mut self, cache_bytes: u64) -> Result<(Records, Tally)> {
        sled_files::create_dirs(&self.data)?;
        sled_files::remove_half_written(&self.data)?;
        let records =
            Records::open(&self.data.sled, Values::open(&self.data.values)?, cache_bytes)?;
        let tally = records.recover()?;
        sled_files::secure(&self.data)?;
        self.sync(&records, tally.commits)?;
        records.values.keep_only(&records.value_files()?)?;
        Ok((records, tally))
    }

    /// Large values stay out of sled, but very long keys can still push a page into a blob file.
    fn sync_blobs(&mut self) -> Result<()> {
        let blobs = BTreeSet::from_iter(files::list(&self.data.blobs)?);
        for path in blobs.difference(&self.synced_blobs) {
            files::ignore_missing(files::secure(path)).map_err(at(path))?;
        }
        if blobs != self.synced_blobs {
            files::sync_dir(&self.data.blobs)?;
        }
        self.synced_blobs = blobs;
        Ok(())
    }
}
