//! The metrics that the channel reports, with the `metrics` feature. No label holds an account, a
//! number, a session or any text.

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::Duration,
};

pub(crate) const IS_ON: bool = cfg!(feature = "metrics");

/// Adds one to the counter `name`. A label's value is one of a fixed few.
pub(crate) fn count(name: &'static str, label: Option<(&'static str, &dyn std::fmt::Display)>) {
    #[cfg(feature = "metrics")]
    match label {
        Some((key, value)) => metrics::counter!(name, key => value.to_string()).increment(1),
        None => metrics::counter!(name).increment(1),
    }
    let _ = (name, label);
}

pub(crate) fn observe(name: &'static str, duration: Duration) {
    #[cfg(feature = "metrics")]
    metrics::histogram!(name).record(duration);
    let _ = (name, duration);
}

/// Times a store's commit.
#[cfg(any(feature = "sled", feature = "postgres"))]
pub(crate) async fn commit<T>(work: impl Future<Output = T>) -> T {
    let start = IS_ON.then(std::time::Instant::now);
    let output = work.await;
    start.into_iter().for_each(|start| observe("wa_channel_commit_seconds", start.elapsed()));
    output
}

/// One account's part of a queue's gauge, which it takes back when the account goes.
pub(crate) struct Depth {
    queue: &'static str,
    rows: AtomicI64,
}

impl Depth {
    pub(crate) fn new(queue: &'static str) -> Self {
        Self { queue, rows: AtomicI64::new(0) }
    }

    pub(crate) fn add(&self, rows: i64) {
        if IS_ON {
            self.rows.fetch_add(rows, Relaxed);
        }
        #[cfg(feature = "metrics")]
        metrics::gauge!("wa_channel_queue_depth", "queue" => self.queue).increment(rows as f64);
        let _ = self.queue;
    }

    pub(crate) fn clear(&self) {
        self.add(-self.rows.load(Relaxed));
    }
}

impl Drop for Depth {
    fn drop(&mut self) {
        self.clear();
    }
}
