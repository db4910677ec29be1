//! Changes that are in the journal and not yet in sled.

use std::{collections::BTreeSet, ops::Bound};

use foldhash::HashMap;
use sled::IVec;

use super::codec::Change;

/// What each changed key now holds. Nearly every access is by key, so the order is kept apart.
#[derive(Default)]
pub(super) struct Recent {
    values: HashMap<IVec, Option<IVec>>,
    order: BTreeSet<IVec>,
}

impl Recent {
    /// `Some(None)` for a key that was removed.
    pub(super) fn get(&self, key: &[u8]) -> Option<&Option<IVec>> {
        self.values.get(key)
    }

    pub(super) fn set(&mut self, key: IVec, value: Option<IVec>) {
        if self.values.insert(key.clone(), value).is_none() {
            self.order.insert(key);
        }
    }

    /// Leaves the key as if it had never changed.
    pub(super) fn forget(&mut self, key: &[u8]) {
        self.values.remove(key);
        self.order.remove(key);
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    pub(super) fn from(&self, start: Bound<&[u8]>) -> impl Iterator<Item = (&IVec, Option<&IVec>)> {
        let keys = self.order.range::<[u8], _>((start, Bound::Unbounded));
        keys.filter_map(|key| Some((key, self.values.get(key)?.as_ref())))
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.from(Bound::Unbounded).map(|(key, value)| (&**key, value.map(|value| &**value)))
    }
}
