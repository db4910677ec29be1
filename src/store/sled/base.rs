//! The records that have reached sled, with a checksum that is right after any crash.
//!
//! `Tree::apply_batch` would stop every sled reader in the process. Instead a step first stores all
//! of its changes in one record, the head, and then makes them one by one. sled recovers a prefix of
//! its writes, so after a crash only the head's changes can be incomplete, and [`Base::recover`]
//! makes them again.

use std::{ops::Bound, path::Path};

use serde::{Deserialize, Serialize};
use sled::{Db, IVec, Tree};

use super::{
    codec::{self, Change},
    errors::{Result, catching, damaged, from_sled},
};

/// sled counts a page at its size on disk, and it takes five to ten times that in memory.
pub(super) const CACHE_BYTES: u64 = 12 << 20;
/// For one pass over the records. The system's allocator would not give a full cache back.
const SCAN_CACHE_BYTES: u64 = 1 << 20;
const HEAD_KEY: &[u8] = b"head";
/// Keeps the head's page well under 128 KiB, past which sled would move it to a blob file.
const STEP_BYTES: usize = 16 << 10;

pub(super) struct Base {
    /// Its default tree holds only the head.
    db: Db,
    tree: Tree,
}

/// What the records add up to once the head's changes are made.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tally {
    /// How many of the journal's commits are here in full.
    pub(super) commits: u64,
    /// The sum of every record's [`checksum`]. sled's recovery skips over damage in its log, which
    /// turns single pages back in time and leaves the count of commits intact.
    pub(super) digest: u64,
}

impl Base {
    pub(super) fn open(sled_dir: &Path, cache_bytes: u64) -> Result<Self> {
        // sled's own flusher would move pages between our syncs, and it logs its errors away.
        let config =
            sled::Config::new().path(sled_dir).cache_capacity(cache_bytes).flush_every_ms(None);
        let db = config.open().map_err(from_sled)?;
        let tree = db.open_tree("records").map_err(from_sled)?;
        Ok(Self { db, tree })
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        catching(|| self.tree.get(key).map_err(from_sled))
    }

    /// The records from `start` on. Iterate inside [`catching`].
    pub(super) fn from(&self, start: Bound<&[u8]>) -> impl Iterator<Item = Result<(IVec, IVec)>> {
        self.tree.range::<&[u8], _>((start, Bound::Unbounded)).map(|found| found.map_err(from_sled))
    }

    /// Makes `changes`, which name no key twice and bring the records up to `commits`. It calls
    /// `after_step` after each few of them.
    pub(super) fn absorb<'a>(
        &self,
        mut tally: Tally,
        changes: impl Iterator<Item = Change<'a>>,
        commits: u64,
        mut after_step: impl FnMut() -> Result<()>,
    ) -> Result<Tally> {
        let mut redo = Vec::new();
        for (key, value) in changes {
            let old = self.get(key)?;
            if old.as_deref() != value {
                let without = tally.digest.wrapping_sub(checksum(key, old.as_deref()));
                tally.digest = without.wrapping_add(checksum(key, value));
                codec::append_change(&mut redo, (key, value))?;
            }
            if redo.len() >= STEP_BYTES {
                self.step(tally, &redo)?;
                after_step()?;
                redo.clear();
            }
        }
        self.step(tally, &redo)?;
        tally.commits = commits;
        self.step(tally, &[])?;
        Ok(tally)
    }

    /// Opens the records with little cache, recovers them, and checks each against the head.
    pub(super) fn open_checked(sled_dir: &Path) -> Result<(Self, Tally)> {
        let base = Self::open(sled_dir, SCAN_CACHE_BYTES)?;
        let tally = base.recover()?;
        if base.digest()? != tally.digest {
            return Err(damaged("some records are missing or out of date"));
        }
        Ok((base, tally))
    }

    /// Completes the last step.
    pub(super) fn recover(&self) -> Result<Tally> {
        let head = self.db.get(HEAD_KEY).map_err(from_sled)?;
        let head = head.ok_or_else(|| damaged("its records are gone"))?;
        let (tally, redo) = codec::decode(&head)?;
        self.apply(redo)?;
        Ok(tally)
    }

    /// Hands sled's log to the operating system. On Linux that is no sync.
    pub(super) fn flush(&self) -> Result<()> {
        self.db.flush().map(drop).map_err(from_sled)
    }

    fn digest(&self) -> Result<u64> {
        self.from(Bound::Unbounded).try_fold(0_u64, |sum, record| {
            let (key, value) = record?;
            Ok(sum.wrapping_add(checksum(&key, Some(&value))))
        })
    }

    fn step(&self, tally: Tally, redo: &[u8]) -> Result<()> {
        self.db.insert(HEAD_KEY, codec::encode(&tally, redo)?).map_err(from_sled)?;
        self.apply(redo)
    }

    fn apply(&self, redo: &[u8]) -> Result<()> {
        codec::changes(redo)?.into_iter().try_for_each(|(key, value)| {
            let old = match value {
                Some(value) => self.tree.insert(key, value),
                None => self.tree.remove(key),
            };
            old.map(drop).map_err(from_sled)
        })
    }
}

fn checksum(key: &[u8], value: Option<&[u8]>) -> u64 {
    let Some(value) = value else { return 0 };
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().into()
}
