//! What sled last answered for small records. Each message asks for the same few, most of them
//! absent, and a lookup in sled costs several times one in a hash map.

use foldhash::HashMap;
use parking_lot::Mutex;
use sled::IVec;

const MAX_ENTRIES: usize = 4096;
const MAX_ENTRY_BYTES: usize = 512;

/// Right only for keys that no checkpoint changes, so each checkpoint ends by replacing it.
#[derive(Default)]
pub(super) struct Lookups(Mutex<HashMap<Box<[u8]>, Option<IVec>>>);

impl Lookups {
    pub(super) fn get(&self, key: &[u8]) -> Option<Option<IVec>> {
        self.0.lock().get(key).cloned()
    }

    pub(super) fn keep(&self, key: &[u8], value: Option<&IVec>) {
        if key.len() + value.map_or(0, |value| value.len()) <= MAX_ENTRY_BYTES {
            let mut answers = self.0.lock();
            if answers.len() >= MAX_ENTRIES {
                answers.clear();
            }
            answers.insert(key.into(), value.cloned());
        }
    }
}
