//! Large values, each in a file of its own.
//!
//! sled has such files too, but it never syncs them, and its recovery skips a missing one without
//! a word. It also rewrites a value whenever it compacts that value's neighbours.

use std::{
    collections::HashSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{
    errors::{Result, at, damaged},
    files,
};

/// The directory of value files.
#[derive(Clone)]
pub(super) struct Values {
    dir: Arc<Path>,
    next_id: Arc<AtomicU64>,
}

/// What a record holds in place of a large value.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ValueFile {
    pub(super) id: u64,
    length: u64,
    crc: u32,
}

/// A durable file that no record refers to yet. Dropping it removes the file.
pub(super) struct Unclaimed {
    file: ValueFile,
    path: Option<PathBuf>,
}

impl Values {
    pub(super) fn open(dir: &Path) -> Result<Self> {
        let in_use = files::list(dir)?.iter().filter_map(|path| id_of(path)).max().unwrap_or(0);
        // The clock keeps clear of a write that was abandoned before a reopen, and still runs.
        let clock = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64);
        let next_id = AtomicU64::new(clock.max(in_use.saturating_add(1)));
        Ok(Self { dir: dir.into(), next_id: Arc::new(next_id) })
    }

    pub(super) fn write(&self, value: &[u8]) -> Result<Unclaimed> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let file = ValueFile { id, length: value.len() as u64, crc: crc32fast::hash(value) };
        let path = self.path(file);
        let mut output = files::writable().create_new(true).open(&path).map_err(at(&path))?;
        let unclaimed = Unclaimed { file, path: Some(path.clone()) };
        output.write_all(value).and_then(|()| output.sync_data()).map_err(at(&path))?;
        files::sync_dir(&self.dir)?;
        Ok(unclaimed)
    }

    pub(super) fn read(&self, file: ValueFile) -> Result<Vec<u8>> {
        let path = self.path(file);
        let value = fs::read(&path).map_err(at(&path))?;
        self.compare(file, (value.len() as u64, crc32fast::hash(&value)))?;
        Ok(value)
    }

    pub(super) fn verify(&self, file: ValueFile) -> Result<()> {
        self.compare(file, files::checksum(&self.path(file))?)
    }

    /// Reads every file, to give what [`seal`] gives if they are exactly those files, undamaged.
    pub(super) fn seal(&self) -> Result<u32> {
        let mut found = Vec::new();
        for path in files::list(&self.dir)? {
            let Some(id) = id_of(&path) else { continue };
            let (length, crc) = files::checksum(&path)?;
            found.push(ValueFile { id, length, crc });
        }
        Ok(seal(&found))
    }

    pub(super) fn remove(&self, file: ValueFile) {
        discard(&self.path(file));
    }

    /// Removes the files that a crash left unclaimed.
    pub(super) fn keep_only(&self, claimed: &[ValueFile]) -> Result<()> {
        let claimed: HashSet<_> = claimed.iter().map(|file| file.id).collect();
        let is_stray = |path: &&PathBuf| id_of(path).is_some_and(|id| !claimed.contains(&id));
        files::list(&self.dir)?.iter().filter(is_stray).for_each(|path| discard(path));
        Ok(())
    }

    fn compare(&self, file: ValueFile, found: (u64, u32)) -> Result<()> {
        if found == (file.length, file.crc) {
            return Ok(());
        }
        Err(damaged(format!("{} does not match its checksum", self.path(file).display())))
    }

    fn path(&self, file: ValueFile) -> PathBuf {
        self.dir.join(file.id.to_string())
    }
}

impl Unclaimed {
    pub(super) fn claim(mut self) -> ValueFile {
        self.path = None;
        self.file
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        self.path.as_deref().into_iter().for_each(discard);
    }
}

/// A checksum of a set of files, in any order.
pub(super) fn seal(files: &[ValueFile]) -> u32 {
    files.iter().fold(0, |sum, ValueFile { id, length, crc }| {
        sum.wrapping_add(crc32fast::hash(format!("{id} {length} {crc}").as_bytes()))
    })
}

fn id_of(path: &Path) -> Option<u64> {
    files::name(path).parse().ok()
}

/// A file that stays costs only space, and the next open tries again.
fn discard(path: &Path) {
    if let Err(error) = files::ignore_missing(fs::remove_file(path)) {
        tracing::warn!(path = %path.display(), %error, "cannot remove an unused value file");
    }
}
