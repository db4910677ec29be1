//! The records in sled, changed atomically.
//!
//! `Tree::apply_batch` would stop every sled reader in the process, and cost a second disk write
//! for each commit. Instead a commit first stores all of its changes in one record, the head, and
//! then makes them one by one. sled recovers a prefix of its writes, so after a crash only the
//! head's changes can be incomplete, and [`Records::recover`] makes them again.

use std::{ops::Bound, path::Path};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use sled::{Db, IVec, Tree};

use super::{
    codec::{self, Table},
    errors::{Result, catching, damaged, failed, from_sled},
    values::{Unclaimed, ValueFile, Values},
};
use crate::store::scan_start;

/// sled counts a page at its size on disk, and it takes about five times that in memory.
pub(super) const CACHE_BYTES: u64 = 24 << 20;
const HEAD_KEY: &[u8] = b"head";
/// Keeps the head's page under 128 KiB, past which sled would move it to a blob file.
pub(super) const MAX_HEAD_BYTES: usize = 120 << 10;

pub(super) struct Records {
    /// Its default tree holds only the head.
    db: Db,
    tree: Tree,
    pub(super) values: Values,
    /// Locked while a commit is partly made, and left `false` if it stopped there.
    whole: RwLock<bool>,
}

/// What the records add up to once the head's changes are made.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) commits: u64,
    /// The sum of every record's [`checksum`]. sled's recovery skips over damage in its log, which
    /// turns single pages back in time and leaves the count of commits intact.
    pub(super) digest: u64,
}

/// A key and what it holds afterwards.
pub(super) type Change<'a> = (&'a [u8], Option<&'a [u8]>);

impl Records {
    pub(super) fn open(sled_dir: &Path, values: Values, cache_bytes: u64) -> Result<Self> {
        // sled's own flusher would only add syncs, and it logs their errors away.
        let config =
            sled::Config::new().path(sled_dir).cache_capacity(cache_bytes).flush_every_ms(None);
        let db = config.open().map_err(from_sled)?;
        let tree = db.open_tree("records").map_err(from_sled)?;
        Ok(Self { db, tree, values, whole: RwLock::new(true) })
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        catching(|| self.tree.get(key).map_err(from_sled))
    }

    /// The first `limit` records whose keys start with `prefix` and sort after `after`.
    pub(super) fn page(
        &self,
        prefix: &[u8],
        after: Option<&[u8]>,
        limit: usize,
    ) -> Result<Vec<(IVec, IVec)>> {
        catching(|| {
            let range = self.tree.range::<&[u8], _>((scan_start(prefix, after), Bound::Unbounded));
            let found = range.take(limit).map(|record| record.map_err(from_sled));
            found
                .take_while(|record| !matches!(record, Ok((key, _)) if !key.starts_with(prefix)))
                .collect()
        })
    }

    /// Runs `read` so that it sees all of a commit or none of it.
    pub(super) fn between_commits<T>(&self, read: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let whole = self.whole.read();
        if *whole { read(self) } else { Err(failed("a write stopped half way; reopen the store")) }
    }

    /// Makes the changes visible. Returns the file that the head needed for them, if any, which
    /// must stay until another head is durable.
    pub(super) fn commit(&self, tally: Tally, changes: &[Change]) -> Result<Option<ValueFile>> {
        let redo = encode_changes(changes)?;
        let overflow = (redo.len() > MAX_HEAD_BYTES).then(|| self.values.write(&redo));
        let overflow = overflow.transpose()?.map(Unclaimed::claim);
        let head = codec::encode(&(tally, overflow), if overflow.is_some() { &[] } else { &redo })?;
        self.db.insert(HEAD_KEY, head).map_err(from_sled)?;

        let mut whole = self.whole.write();
        *whole = false;
        self.apply(changes)?;
        *whole = true;
        Ok(overflow)
    }

    /// Completes the last commit. Afterwards the head needs no file.
    pub(super) fn recover(&self) -> Result<Tally> {
        let head = self.db.get(HEAD_KEY).map_err(from_sled)?;
        let head = head.ok_or_else(|| damaged("its records are gone"))?;
        let ((tally, overflow), inline) = codec::decode::<(Tally, Option<ValueFile>)>(&head)?;
        let overflow = overflow.map(|file| self.values.read(file)).transpose()?;
        self.apply(&decode_changes(overflow.as_deref().unwrap_or(inline))?)?;
        self.commit(tally, &[])?;
        Ok(tally)
    }

    /// Reads every record, and adds them up as [`Tally::digest`] does.
    pub(super) fn digest(&self) -> Result<u64> {
        self.tree.iter().try_fold(0_u64, |sum, record| {
            let (key, value) = record.map_err(from_sled)?;
            Ok(sum.wrapping_add(checksum(&key, Some(&value))))
        })
    }

    pub(super) fn value_files(&self) -> Result<Vec<ValueFile>> {
        let listed = self.page(&Table::Files.key([]), None, usize::MAX)?;
        listed.iter().map(|(_, record)| Ok(codec::decode(record)?.0)).collect()
    }

    /// Hands sled's log to the operating system. On Linux that is no sync.
    pub(super) fn flush(&self) -> Result<()> {
        self.db.flush().map(drop).map_err(from_sled)
    }

    fn apply(&self, changes: &[Change]) -> Result<()> {
        changes.iter().try_for_each(|&(key, value)| {
            let old = match value {
                Some(value) => self.tree.insert(key, value),
                None => self.tree.remove(key),
            };
            old.map(drop).map_err(from_sled)
        })
    }
}

pub(super) fn checksum(key: &[u8], value: Option<&[u8]>) -> u64 {
    let Some(value) = value else { return 0 };
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().into()
}

fn encode_changes(changes: &[Change]) -> Result<Vec<u8>> {
    let mut redo = Vec::new();
    for (key, value) in changes {
        codec::append(&mut redo, &(key.len(), value.map(<[u8]>::len)), key)?;
        redo.extend_from_slice(value.unwrap_or_default());
    }
    Ok(redo)
}

fn decode_changes(mut redo: &[u8]) -> Result<Vec<Change<'_>>> {
    let mut changes = Vec::new();
    while !redo.is_empty() {
        let (key_length, value_length): (usize, Option<usize>);
        ((key_length, value_length), redo) = codec::decode(redo)?;
        let mut take =
            |n| redo.split_off(..n).ok_or_else(|| damaged("the last commit is cut short"));
        changes.push((take(key_length)?, value_length.map(take).transpose()?));
    }
    Ok(changes)
}
