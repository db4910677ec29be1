//! Stored first-in, first-out lanes. Memory holds a cursor for each busy lane, never its rows.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use foldhash::HashMap;
use futures::{TryStreamExt, future::ready};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{Key, State};
use crate::{
    StoreError, state,
    sync::Flag,
    telemetry::{self, Depth},
};

/// Numbers that only grow, across restarts too: the account's boot count, then a counter.
pub(crate) struct Sequence {
    first: u64,
    next: AtomicU64,
}

impl Sequence {
    const COUNTER_BITS: u32 = 40;
    pub(crate) const LAST_BOOT: u64 = u64::MAX >> Self::COUNTER_BITS;

    pub(crate) fn for_boot(boot: u64) -> Self {
        let first = boot << Self::COUNTER_BITS;
        Self { first, next: AtomicU64::new(first + 1) }
    }

    pub(crate) fn next(&self) -> u64 {
        self.next.fetch_add(1, Relaxed)
    }

    pub(crate) fn boot_of(number: u64) -> u64 {
        number >> Self::COUNTER_BITS
    }

    pub(crate) fn is_from_earlier_boot(&self, number: u64) -> bool {
        number < self.first
    }
}

pub(crate) struct Queue {
    state: State,
    /// Its users count the rows that they add and remove.
    pub(crate) depth: Depth,
    prefix: Key,
    sequence: Arc<Sequence>,
    lanes: Mutex<HashMap<Arc<str>, Lane>>,
}

#[derive(Default)]
struct Lane {
    /// Rows whose commit has not returned. A store may show them, but they may yet be lost.
    writing: BTreeSet<u64>,
    newest: u64,
    /// No row but the newest has a higher number.
    second_newest: u64,
    has_worker: bool,
    on_arrival: Option<Arc<Flag>>,
}

impl Lane {
    /// Every row up to this number is durable.
    fn bound(&self) -> u64 {
        self.writing.first().map_or(self.newest, |first| self.newest.min(first - 1))
    }
}

/// A place in a lane. Write the row at `key`, then pass this to [`Queue::release`].
#[must_use]
pub(crate) struct Ticket {
    lane: Arc<str>,
    pub(crate) number: u64,
    pub(crate) key: Key,
}

/// The right to work through one lane. There is at most one for each.
#[must_use]
pub(crate) struct Cursor {
    lane: Arc<str>,
    prefix: Key,
    /// Rows up to this number are dealt with.
    pub(crate) done: u64,
}

impl Cursor {
    pub(crate) fn lane(&self) -> &Arc<str> {
        &self.lane
    }
}

pub(crate) struct Row<T> {
    pub(crate) key: Key,
    pub(crate) number: u64,
    pub(crate) value: T,
}

impl Queue {
    pub(crate) fn new(state: State, kind: &'static str, sequence: Arc<Sequence>) -> Self {
        Self {
            depth: Depth::new(kind),
            prefix: state.key(kind),
            state,
            sequence,
            lanes: Mutex::default(),
        }
    }

    pub(crate) fn reserve(&self, lane: &str) -> Ticket {
        let lane: Arc<str> = lane.into();
        let mut lanes = self.lanes.lock();
        // Drawn under the lock, so that no cursor can have passed it.
        let number = self.sequence.next();
        lanes.entry(Arc::clone(&lane)).or_default().writing.insert(number);
        drop(lanes);
        Ticket { key: self.prefix.clone().text(&lane).number(number), lane, number }
    }

    /// Ends a write, whether or not it succeeded. Returns a cursor if the lane needs a worker.
    pub(crate) fn release(&self, ticket: Ticket) -> Option<Cursor> {
        self.announce(ticket.lane, ticket.number)
    }

    /// Returns a cursor for each lane that earlier boots left rows in.
    pub(crate) async fn recover(&self) -> Result<Vec<Cursor>, StoreError> {
        if telemetry::IS_ON {
            let rows = state::entries(self.state.store.0.clone(), self.prefix.as_str().into());
            self.depth.add(rows.try_fold(0, |count, _| ready(Ok(count + 1))).await?);
        }
        let (mut cursors, mut after) = (Vec::new(), None::<String>);
        loop {
            let mut page = self.state.store.scan(self.prefix.as_str(), after.as_deref(), 1).await?;
            let Some(key) = page.pop().map(|(key, _)| Key::stored(key)) else { return Ok(cursors) };
            let lane = key.parts_after(&self.prefix).next().unwrap_or_default();
            // A malformed key can sort after every number of its lane.
            let last = self.prefix.clone().text(lane).number(u64::MAX);
            after = Some(last.as_str().max(key.as_str()).to_owned());
            cursors.extend(self.announce(lane.into(), self.sequence.first));
        }
    }

    /// Up to `limit` durable rows after the cursor.
    pub(crate) async fn peek<T: DeserializeOwned>(
        &self,
        cursor: &Cursor,
        limit: usize,
    ) -> Result<(Vec<Row<T>>, u64), StoreError> {
        let (bound, is_last) = self.lanes.lock().get(&cursor.lane).map_or((0, false), |lane| {
            (lane.bound(), lane.bound() == lane.newest && lane.second_newest <= cursor.done)
        });
        let mut rows = Vec::new();
        if bound > cursor.done && is_last {
            // The usual case, and a lookup costs less than a scan.
            let key = cursor.prefix.clone().number(bound);
            rows.extend(self.state.get(&key).await?.map(|value| Row { key, number: bound, value }));
        } else if bound > cursor.done {
            let after = cursor.prefix.clone().number(cursor.done);
            let is_numbered = |key: &Key| key.last_number().is_some();
            let page = self.state.scan_where(&cursor.prefix, Some(&after), limit, is_numbered);
            for (key, value) in page.await? {
                rows.extend(key.last_number().map(|number| Row { number, key, value }));
            }
            rows.retain(|row| row.number <= bound);
        }
        Ok((rows, bound))
    }

    /// Gives up the lane unless a row has come since a peek that saw up to `bound`.
    pub(crate) fn retire(&self, cursor: &Cursor, bound: u64) -> bool {
        let mut lanes = self.lanes.lock();
        let Some(lane) = lanes.get_mut(&cursor.lane) else { return true };
        if lane.bound() > bound {
            return false;
        }
        lane.has_worker = false;
        if lane.writing.is_empty() {
            lanes.remove(&cursor.lane);
        }
        true
    }

    /// Raises `flag` when a row comes, or has come, since a peek that saw up to `bound`.
    pub(crate) fn on_arrival(&self, cursor: &Cursor, bound: u64, flag: &Arc<Flag>) {
        match self.lanes.lock().get_mut(&cursor.lane) {
            Some(lane) if lane.bound() <= bound => lane.on_arrival = Some(Arc::clone(flag)),
            _ => flag.raise(),
        }
    }

    pub(crate) fn busy_lanes(&self) -> usize {
        self.lanes.lock().len()
    }

    fn announce(&self, name: Arc<str>, number: u64) -> Option<Cursor> {
        let mut lanes = self.lanes.lock();
        let lane = lanes.entry(Arc::clone(&name)).or_default();
        lane.writing.remove(&number);
        // One number stands for all the rows of earlier boots.
        let is_many = number == self.sequence.first;
        let second = if is_many { number } else { lane.newest.min(number) };
        lane.second_newest = lane.second_newest.max(second);
        lane.newest = lane.newest.max(number);
        if let Some(flag) = lane.on_arrival.take() {
            flag.raise();
        }
        let had_worker = std::mem::replace(&mut lane.has_worker, true);
        drop(lanes);
        (!had_worker).then(|| Cursor {
            prefix: self.prefix.clone().text(&name),
            lane: name,
            done: 0,
        })
    }
}
