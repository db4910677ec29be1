//! Small waiting primitives that work on any executor.

use std::{hash::Hash, sync::Arc};

use event_listener::Event;
use foldhash::HashMap;
use parking_lot::Mutex;

/// A value that tasks can wait on.
#[derive(Debug, Default)]
pub(crate) struct Watched<T> {
    value: Mutex<T>,
    changed: Event,
}

/// Starts lowered and is raised once.
pub(crate) type Flag = Watched<bool>;

impl<T> Watched<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Event::new() }
    }

    pub(crate) fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.value.lock())
    }

    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.value.lock());
        self.changed.notify(usize::MAX);
        result
    }

    pub(crate) async fn until(&self, holds: impl Fn(&T) -> bool) {
        while !self.read(&holds) {
            let changed = self.changed.listen();
            if !self.read(&holds) {
                changed.await;
            }
        }
    }
}

impl Flag {
    pub(crate) fn raise(&self) {
        self.update(|raised| *raised = true);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.read(|raised| *raised)
    }

    pub(crate) async fn raised(&self) {
        self.until(|raised| *raised).await;
    }
}

/// One async lock for each key, kept only while somebody holds or awaits it.
#[derive(Debug)]
pub(crate) struct KeyedLock<K> {
    locks: Mutex<HashMap<K, LockAndUsers>>,
}

type LockAndUsers = (Arc<async_lock::Mutex<()>>, usize);

pub(crate) struct KeyedGuard<'a, K: Hash + Eq> {
    owner: &'a KeyedLock<K>,
    key: K,
    held: Option<async_lock::MutexGuardArc<()>>,
}

impl<K> Default for KeyedLock<K> {
    fn default() -> Self {
        Self { locks: Mutex::default() }
    }
}

impl<K: Hash + Eq + Clone> KeyedLock<K> {
    pub(crate) async fn lock(&self, key: K) -> KeyedGuard<'_, K> {
        let lock = {
            let mut locks = self.locks.lock();
            let (lock, users) = locks.entry(key.clone()).or_default();
            *users += 1;
            Arc::clone(lock)
        };
        // Made before the wait, so that a caller who gives up is counted out too.
        let mut guard = KeyedGuard { owner: self, key, held: None };
        guard.held = Some(lock.lock_arc().await);
        guard
    }
}

impl<K: Hash + Eq> Drop for KeyedGuard<'_, K> {
    fn drop(&mut self) {
        self.held = None;
        let mut locks = self.owner.locks.lock();
        if let Some((_, users)) = locks.get_mut(&self.key) {
            *users -= 1;
            if *users == 0 {
                locks.remove(&self.key);
            }
        }
    }
}
