//! Waiting for a condition, and jumping over the client's timers.

use std::{sync::OnceLock, time::Duration};

use tokio::time::Instant;
use whatsapp_rust::wacore::time::{TimeProvider, set_time_provider};

const PATIENCE: Duration = Duration::from_secs(60);

/// Fails the test if `work` hangs. The limit is in real time, so [`skip`] does not use it up.
pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::select! {
        output = work => output,
        () = futures_timer::Delay::new(PATIENCE) => panic!("it did not happen in {PATIENCE:?}"),
    }
}

/// Moves the test's clock on. Between two calls it runs as usual, since the sockets are real.
pub async fn skip(duration: Duration) {
    tokio::time::pause();
    tokio::time::advance(duration).await;
    tokio::time::resume();
}

/// Waits for `work` while the test's clock runs 200 times too fast.
pub async fn eventually<T>(work: impl Future<Output = T>) -> T {
    let hurry = async {
        loop {
            futures_timer::Delay::new(Duration::from_millis(5)).await;
            skip(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        output = patiently(work) => output,
        never = hurry => never,
    }
}

/// The client judges a dead socket by the wall clock, which must therefore skip too.
pub(crate) fn share_with_client() {
    struct TestClock(Instant, i64);

    impl TimeProvider for TestClock {
        fn now_millis(&self) -> i64 {
            self.1 + self.0.elapsed().as_millis() as i64
        }
    }

    static SHARED: OnceLock<()> = OnceLock::new();
    SHARED.get_or_init(|| {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let clock = TestClock(Instant::now(), now);
        assert!(set_time_provider(clock).is_ok(), "the client read the time too early");
    });
}
