//! The changes of one write, each seeing those before it.

use foldhash::HashMap;
use sled::IVec;

use super::{
    codec::{self, Table},
    errors::Result,
    records::{Effect, Records},
    values::{Unclaimed, ValueFile, Values},
};

pub(super) struct Draft<'a> {
    records: &'a Records,
    effects: HashMap<IVec, Effect>,
    released: Vec<ValueFile>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(records: &'a Records) -> Self {
        Self { records, effects: HashMap::default(), released: Vec::new() }
    }

    pub(super) fn values(&self) -> &Values {
        &self.records.values
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        match self.effects.get(key) {
            Some(Effect::Set(value)) => Ok(Some(value.clone())),
            Some(Effect::Remove | Effect::Forget) => Ok(None),
            None => self.records.get(key),
        }
    }

    pub(super) fn set(&mut self, key: &[u8], value: &[u8]) {
        self.effects.insert(key.into(), Effect::Set(value.into()));
    }

    pub(super) fn remove(&mut self, key: &[u8]) -> Result<()> {
        self.effects.insert(key.into(), self.records.removal(key)?);
        Ok(())
    }

    pub(super) fn claim(&mut self, file: Unclaimed) -> Result<ValueFile> {
        let file = file.claim();
        self.set(&file_key(file), &codec::encode(&file, &[])?);
        Ok(file)
    }

    pub(super) fn release(&mut self, file: ValueFile) -> Result<()> {
        self.released.push(file);
        self.remove(&file_key(file))
    }

    /// Adds the changes to `redo` and makes them visible. Returns the files to remove once they
    /// are durable.
    pub(super) fn publish(self, redo: &mut Vec<u8>) -> Result<Vec<ValueFile>> {
        for (key, effect) in &self.effects {
            let value = if let Effect::Set(value) = effect { Some(&**value) } else { None };
            codec::append_change(redo, (key, value))?;
        }
        self.records.publish(self.effects.into_iter());
        Ok(self.released)
    }
}

fn file_key(file: ValueFile) -> Vec<u8> {
    Table::Files.key(file.id.to_be_bytes())
}
