//! A clock that moves only when it is told to.

use std::{
    collections::BTreeMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use chrono::{DateTime, Utc};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::runtime::{Clock, later};

/// A [`Clock`] for tests. Clones share the time.
///
/// ```
/// use std::time::Duration;
/// use futures::FutureExt;
/// use wa_channel::{runtime::Clock, sim::ManualClock};
///
/// let clock = ManualClock::at("2027-01-04T09:00:00Z".parse()?);
/// let hour = clock.sleep(Duration::from_secs(3600));
/// clock.advance(Duration::from_secs(3600));
/// assert!(hour.now_or_never().is_some());
/// # Ok::<(), chrono::ParseError>(())
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<Timeline>>);

#[derive(Debug)]
struct Timeline {
    now: DateTime<Utc>,
    sleeps_made: u64,
    sleepers: BTreeMap<(DateTime<Utc>, u64), Waker>,
}

impl ManualClock {
    /// A clock that stands at `now`.
    #[must_use]
    pub fn at(now: DateTime<Utc>) -> Self {
        Self(Arc::new(Mutex::new(Timeline { now, sleeps_made: 0, sleepers: BTreeMap::new() })))
    }

    /// Moves on by `duration` in one step, and wakes every sleep that is then due.
    pub fn advance(&self, duration: Duration) {
        self.advance_to(later(self.now(), duration));
    }

    /// Moves on to `time`. It never moves back.
    pub fn advance_to(&self, time: DateTime<Utc>) {
        let mut timeline = self.0.lock();
        timeline.now = timeline.now.max(time);
        let now = timeline.now;
        let not_due = timeline.sleepers.split_off(&(now, u64::MAX));
        let due = std::mem::replace(&mut timeline.sleepers, not_due);
        drop(timeline);
        due.into_values().for_each(Waker::wake);
    }

    /// When the next sleep that somebody awaits is due.
    #[must_use]
    pub fn next_wake(&self) -> Option<DateTime<Utc>> {
        self.0.lock().sleepers.first_key_value().map(|((due, _), _)| *due)
    }
}

impl Clock for ManualClock {
    fn now(&self) -> DateTime<Utc> {
        self.0.lock().now
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let mut timeline = self.0.lock();
        timeline.sleeps_made += 1;
        Box::pin(Sleep {
            clock: self.clone(),
            key: (later(timeline.now, duration), timeline.sleeps_made),
        })
    }
}

struct Sleep {
    clock: ManualClock,
    key: (DateTime<Utc>, u64),
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let mut timeline = self.clock.0.lock();
        // A sleep until the end of time never ends, or a loop around one would spin there.
        if self.key.0 == DateTime::<Utc>::MAX_UTC {
            return Poll::Pending;
        }
        if timeline.now >= self.key.0 {
            return Poll::Ready(());
        }
        let replaced = timeline.sleepers.insert(self.key, context.waker().clone());
        // Dropping a waker can drop a task, and with it another sleep.
        drop((timeline, replaced));
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        let waker = self.clock.0.lock().sleepers.remove(&self.key);
        drop(waker);
    }
}
