//! Moves the journal's changes into sled, and makes them durable there.

use std::{collections::BTreeSet, fs::File, path::PathBuf, sync::Arc};

use super::{
    base::Tally,
    errors::{Result, at, catching},
    files,
    layout::Data,
    recent::Recent,
    records::Records,
};

pub(super) struct Checkpointer {
    records: Arc<Records>,
    tally: Tally,
    data: Data,
    log: File,
    synced_blobs: BTreeSet<PathBuf>,
}

impl Checkpointer {
    pub(super) fn new(records: Arc<Records>, tally: Tally, data: &Data) -> Result<Self> {
        let log = files::writable().open(&data.log).map_err(at(&data.log))?;
        Ok(Self { records, tally, data: data.clone(), log, synced_blobs: BTreeSet::new() })
    }

    /// `changes` must be durable in the journal, as its commits up to the number `commits`.
    pub(super) fn run(&mut self, changes: &Recent, commits: u64) -> Result<()> {
        let (records, tally) = (Arc::clone(&self.records), self.tally);
        // sled writes over a segment soon after it has moved its pages, which must be on disk by then.
        let absorb = || records.base.absorb(tally, changes.changes(), commits, || self.sync());
        self.tally = catching(absorb)?;
        self.sync()?;
        records.thaw();
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        catching(|| self.records.base.flush())?;
        self.sync_blobs()?;
        self.log.sync_data().map_err(at(&self.data.log))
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
