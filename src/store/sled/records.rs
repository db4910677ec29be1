//! The records as readers see them: recent changes, laid over what sled holds.

use std::{cmp::Ordering, iter, mem, ops::Bound, sync::Arc};

use parking_lot::{RwLock, RwLockReadGuard};
use sled::IVec;

use super::{
    base::Base,
    codec::{self, Table},
    errors::{Result, catching},
    lookups::Lookups,
    recent::Recent,
    values::{ValueFile, Values},
};
use crate::store::{PAGE, scan_start};

pub(super) struct Records {
    pub(super) base: Base,
    pub(super) values: Values,
    layers: RwLock<Layers>,
}

#[derive(Default)]
struct Layers {
    newest: Recent,
    /// What a checkpoint is moving to sled. It hides that work until all of it is done.
    frozen: Arc<Recent>,
    lookups: Arc<Lookups>,
}

pub(super) enum Effect {
    Set(IVec),
    Remove,
    /// Removes a record that exists only in the newest layer, so that sled never hears of it.
    Forget,
}

pub(super) struct Page {
    pub(super) records: Vec<(IVec, IVec)>,
    /// The key to go on after, unless the range has ended.
    pub(super) last: Option<IVec>,
}

type Slot = Result<(IVec, Option<IVec>)>;

impl Records {
    pub(super) fn new(base: Base, values: Values) -> Self {
        Self { base, values, layers: RwLock::default() }
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        let layers = self.layers.read();
        match layers.newest.get(key) {
            Some(recent) => Ok(recent.clone()),
            None => self.beneath(layers, key),
        }
    }

    /// Up to `limit` records whose keys start with `prefix` and sort after `after`. It sees all of
    /// a commit or none of it, and stops early rather than pass over many removed records.
    pub(super) fn page(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Page> {
        catching(|| {
            let (layers, start) = (self.layers.read(), scan_start(prefix, after));
            let stored = self.base.from(start).map(|found| found.map(|(k, v)| (k, Some(v))));
            let slots = over(&layers.newest, start, over(&layers.frozen, start, stored));
            let mut records = Vec::new();
            for (passed, slot) in slots.enumerate() {
                let (key, value) = slot?;
                if !key.starts_with(prefix) {
                    break;
                }
                let last = Some(key.clone());
                records.extend(value.map(|value| (key, value)));
                if records.len() >= limit || passed + 1 >= PAGE {
                    return Ok(Page { records, last });
                }
            }
            Ok(Page { records, last: None })
        })
    }

    pub(super) fn value_files(&self) -> Result<Vec<ValueFile>> {
        let (prefix, mut files, mut after) = (Table::Files.key([]), Vec::new(), None);
        loop {
            let Page { records, last } = self.page(&prefix, after.as_deref(), PAGE)?;
            for (_, record) in records {
                files.push(codec::decode(&record)?.0);
            }
            let Some(last) = last else { return Ok(files) };
            after = Some(last);
        }
    }

    /// How to remove `key`. The answer holds until the next [`freeze`](Self::freeze).
    pub(super) fn removal(&self, key: &[u8]) -> Result<Effect> {
        let layers = self.layers.read();
        if layers.newest.get(key).is_none() {
            return Ok(Effect::Remove);
        }
        Ok(if self.beneath(layers, key)?.is_some() { Effect::Remove } else { Effect::Forget })
    }

    /// Shows all of a commit at once.
    pub(super) fn publish(&self, effects: impl Iterator<Item = (IVec, Effect)>) {
        let newest = &mut self.layers.write().newest;
        effects.for_each(|(key, effect)| match effect {
            Effect::Set(value) => newest.set(key, Some(value)),
            Effect::Remove => newest.set(key, None),
            Effect::Forget => newest.forget(&key),
        });
    }

    /// How many keys the next checkpoint would have to write.
    pub(super) fn backlog(&self) -> usize {
        self.layers.read().newest.len()
    }

    /// Sets the recent changes aside for a checkpoint. The one before must have thawed its own.
    pub(super) fn freeze(&self) -> Arc<Recent> {
        let mut layers = self.layers.write();
        layers.frozen = Arc::new(mem::take(&mut layers.newest));
        Arc::clone(&layers.frozen)
    }

    /// For when sled holds all that was frozen.
    pub(super) fn thaw(&self) {
        let mut layers = self.layers.write();
        let outdated = (mem::take(&mut layers.frozen), mem::take(&mut layers.lookups));
        drop(layers);
        drop(outdated);
    }

    /// What `key` holds under the newest layer. It lets go of the lock before it asks sled.
    fn beneath(&self, layers: RwLockReadGuard<Layers>, key: &[u8]) -> Result<Option<IVec>> {
        if let Some(found) = layers.frozen.get(key).cloned().or_else(|| layers.lookups.get(key)) {
            return Ok(found);
        }
        // A binding is seldom asked for twice.
        let lookups = Table::State.has(key).then(|| Arc::clone(&layers.lookups));
        drop(layers);
        let found = self.base.get(key)?;
        lookups.inspect(|lookups| lookups.keep(key, found.as_ref()));
        Ok(found)
    }
}

/// Merges in order of key, with `top` hiding what is `beneath`.
fn over(
    top: &Recent,
    start: Bound<&[u8]>,
    beneath: impl Iterator<Item = Slot>,
) -> impl Iterator<Item = Slot> {
    let (mut top, mut beneath) = (top.from(start).peekable(), beneath.peekable());
    iter::from_fn(move || {
        let order = match (top.peek(), beneath.peek()) {
            (Some((upper, _)), Some(Ok((lower, _)))) => Ord::cmp(*upper, lower),
            (Some(_), None) => Ordering::Less,
            (None, _) | (_, Some(Err(_))) => Ordering::Greater,
        };
        let lower = if order.is_ge() { beneath.next() } else { None };
        let upper = top.next_if(|_| order.is_le());
        upper.map(|(key, value)| Ok((key.clone(), value.cloned()))).or(lower)
    })
}
