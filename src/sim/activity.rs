//! Knows when every task is waiting for something that only the test can cause.

use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Wake, Waker},
};

use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::{runtime::Spawner, sync::Watched};

/// Counts the tasks that are due to run, and the store calls under way.
#[derive(Clone, Default)]
pub(super) struct Activity(Arc<Watched<usize>>);

/// One unit of activity, for as long as it lives.
pub(super) struct Busy(Activity);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.0.update(|count| *count -= 1);
    }
}

impl Activity {
    pub(super) fn begin(&self) -> Busy {
        self.0.update(|count| *count += 1);
        Busy(self.clone())
    }

    pub(super) async fn quiet(&self) {
        self.0.until(|count| *count == 0).await;
    }

    /// Makes `task` count from each time that it is woken until it has been polled.
    pub(super) fn track<T, F: Future<Output = T>>(
        &self,
        task: F,
    ) -> impl Future<Output = T> + use<T, F> {
        let state = WakeState { due: Some(self.begin()), executor: None, is_over: false };
        let tracked =
            Tracked(Arc::new(TrackedWaker { activity: self.clone(), state: Mutex::new(state) }));
        async move {
            let waker = Waker::from(Arc::clone(&tracked.0));
            let mut task = pin!(task);
            poll_fn(|context| {
                let _polling = tracked.0.activity.begin();
                let mut state = tracked.0.state.lock();
                (state.due, state.executor) = (None, Some(context.waker().clone()));
                drop(state);
                task.as_mut().poll(&mut Context::from_waker(&waker))
            })
            .await
        }
    }
}

struct TrackedWaker {
    activity: Activity,
    state: Mutex<WakeState>,
}

struct WakeState {
    due: Option<Busy>,
    executor: Option<Waker>,
    is_over: bool,
}

impl Wake for TrackedWaker {
    fn wake(self: Arc<Self>) {
        let mut state = self.state.lock();
        if !state.is_over {
            state.due.get_or_insert_with(|| self.activity.begin());
        }
        let executor = state.executor.take();
        drop(state);
        executor.into_iter().for_each(Waker::wake);
    }
}

/// A waker may outlive its task, and must not count after that.
struct Tracked(Arc<TrackedWaker>);

impl Drop for Tracked {
    fn drop(&mut self) {
        *self.0.state.lock() = WakeState { due: None, executor: None, is_over: true };
    }
}

#[derive(Clone)]
pub(super) struct TrackingSpawner {
    pub(super) activity: Activity,
    pub(super) inner: Arc<dyn Spawner>,
}

impl Spawner for TrackingSpawner {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.inner.spawn(Box::pin(self.activity.track(task)));
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        let busy = self.activity.begin();
        self.inner.spawn_blocking(Box::new(|| {
            work();
            drop(busy);
        }));
    }
}
