//! Time and task spawning: all that the library needs from an executor.

use std::{pin::pin, sync::Arc, task::Poll, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use futures::{
    Stream, TryStreamExt,
    future::{BoxFuture, Either, select},
    stream,
};

/// The source of time. Tests use [`ManualClock`](crate::sim::ManualClock).
pub trait Clock: Send + Sync {
    /// The current time.
    fn now(&self) -> DateTime<Utc>;

    /// Completes once `duration` has passed from this call.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
}

/// The system's clock. It works on any executor.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> DateTime<Utc> {
        Utc::now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        // The timer panics on a deadline that `Instant` cannot hold.
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
        Box::pin(futures_timer::Delay::new(duration.min(CENTURY)))
    }
}

impl<T: Clock + ?Sized> Clock for Arc<T> {
    fn now(&self) -> DateTime<Utc> {
        T::now(self)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        T::sleep(self, duration)
    }
}

/// Runs the channel's tasks. Any closure that takes a task is one.
///
/// ```
/// fn assert_spawner(_: impl wa_channel::runtime::Spawner) {}
///
/// assert_spawner(|task| drop(std::thread::spawn(|| futures::executor::block_on(task))));
/// ```
pub trait Spawner: Send + Sync {
    /// Starts `task` and lets it run to its end.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Runs file I/O away from the executor. By default a small thread pool does.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        blocking::unblock(work).detach();
    }
}

impl<F> Spawner for F
where
    F: Fn(BoxFuture<'static, ()>) + Send + Sync,
{
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self(task);
    }
}

/// The tokio runtime that the caller is on, if there is one.
pub(crate) fn ambient_spawner() -> Option<Arc<dyn Spawner>> {
    #[cfg(feature = "tokio")]
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        return Some(Arc::new(move |task| drop(runtime.spawn(task))));
    }
    None
}

/// Runs blocking file I/O through `spawner`.
pub(crate) async fn unblock<T: Send + 'static>(
    spawner: &dyn Spawner,
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<T> {
    let (done, result) = futures::channel::oneshot::channel();
    spawner.spawn_blocking(Box::new(move || drop(done.send(work()))));
    result.await.map_err(std::io::Error::other)
}

/// The output of `work`, or `None` if `limit` passes first. Work that is ready costs no timer.
pub(crate) async fn within<T>(
    clock: &dyn Clock,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    unless(async { clock.sleep(limit).await }, work).await
}

/// The output of `work`, or `None` if `interruption` completes first. `work` wins a tie.
pub(crate) async fn unless<T>(
    interruption: impl Future,
    work: impl Future<Output = T>,
) -> Option<T> {
    match select(pin!(work), pin!(interruption)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

/// Lets the executor, whichever it is, run other tasks.
pub(crate) async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// The items of page after page, until one is empty. `fetch` is given the last item so far.
pub(crate) fn paged<T, E, F>(
    mut fetch: impl FnMut(Option<&T>) -> F,
) -> impl Stream<Item = Result<T, E>>
where
    F: Future<Output = Result<Vec<T>, E>>,
{
    let pages = stream::try_unfold((fetch(None), fetch), |(page, mut fetch)| async move {
        yield_now().await;
        let page = page.await?;
        let Some(last) = page.last() else { return Ok(None) };
        let next = fetch(Some(last));
        Ok(Some((stream::iter(page.into_iter().map(Ok)), (next, fetch))))
    });
    pages.try_flatten()
}

/// The wait after the `failures`-th failure in a row: it doubles from a second up to `longest`, less
/// up to a half at random, so that many accounts do not retry in step.
pub(crate) fn backoff(failures: u32, longest: Duration) -> Duration {
    let full = Duration::from_secs(1 << failures.saturating_sub(1).min(20)).min(longest);
    full.mul_f64(1.0 - fastrand::f64() / 2.0)
}

/// `time + duration`, or the end of time.
pub(crate) fn later(time: DateTime<Utc>, duration: Duration) -> DateTime<Utc> {
    let sum = TimeDelta::from_std(duration).ok().and_then(|delta| time.checked_add_signed(delta));
    sum.unwrap_or(DateTime::<Utc>::MAX_UTC)
}

/// The time from `start` to `end`, or zero if `end` is earlier.
pub(crate) fn between(start: DateTime<Utc>, end: DateTime<Utc>) -> Duration {
    (end - start).to_std().unwrap_or_default()
}
