//! The writes that one commit gathers, each seeing those before it.

use std::collections::BTreeMap;

use sled::IVec;

use super::{
    codec::{self, Table},
    errors::Result,
    records::{MAX_HEAD_BYTES, Records, Tally, checksum},
    values::{Unclaimed, ValueFile, Values},
};

/// Bounds how long readers wait for a commit, unless a single batch is larger.
const FULL_AT_CHANGES: usize = 512;

pub(super) struct Group<'a> {
    records: &'a Records,
    tally: Tally,
    changes: BTreeMap<Vec<u8>, Option<IVec>>,
    bytes: usize,
    released: Vec<ValueFile>,
}

/// What a group leaves behind once it is visible.
pub(super) struct Committed {
    pub(super) tally: Tally,
    /// Files to remove once this commit is durable.
    pub(super) released: Vec<ValueFile>,
    /// A file to remove once the next commit is durable.
    pub(super) head_file: Option<ValueFile>,
}

impl<'a> Group<'a> {
    pub(super) fn new(records: &'a Records, tally: Tally) -> Self {
        Self { records, tally, changes: BTreeMap::new(), bytes: 0, released: Vec::new() }
    }

    pub(super) fn values(&self) -> &Values {
        &self.records.values
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        self.changes.get(key).map_or_else(|| self.records.get(key), |value| Ok(value.clone()))
    }

    /// Sets or removes a record, and returns the one that it replaces.
    pub(super) fn set(&mut self, key: Vec<u8>, value: Option<&[u8]>) -> Result<Option<IVec>> {
        let old = self.get(&key)?;
        if old.as_deref() != value {
            let without = self.tally.digest.wrapping_sub(checksum(&key, old.as_deref()));
            self.tally.digest = without.wrapping_add(checksum(&key, value));
            self.bytes += key.len() + value.map_or(0, <[u8]>::len);
            self.changes.insert(key, value.map(IVec::from));
        }
        Ok(old)
    }

    pub(super) fn claim(&mut self, file: Unclaimed) -> Result<ValueFile> {
        let file = file.claim();
        self.set(file_key(file), Some(&codec::encode(&file, &[])?))?;
        Ok(file)
    }

    pub(super) fn release(&mut self, file: ValueFile) -> Result<()> {
        self.released.push(file);
        self.set(file_key(file), None).map(drop)
    }

    /// Leaves room in the head for one more batch of the usual size.
    pub(super) fn is_full(&self) -> bool {
        self.changes.len() >= FULL_AT_CHANGES || self.bytes >= MAX_HEAD_BYTES / 2
    }

    /// Makes the changes visible, if there are any.
    pub(super) fn commit(self) -> Result<Option<Committed>> {
        if self.changes.is_empty() {
            return Ok(None);
        }
        let tally = Tally { commits: self.tally.commits + 1, ..self.tally };
        let changes: Vec<_> =
            self.changes.iter().map(|(key, value)| (key.as_slice(), value.as_deref())).collect();
        let head_file = self.records.commit(tally, &changes)?;
        Ok(Some(Committed { tally, released: self.released, head_file }))
    }
}

fn file_key(file: ValueFile) -> Vec<u8> {
    Table::Files.key(file.id.to_be_bytes())
}
