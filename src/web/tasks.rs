//! Runs the client's tasks so that they can all be ended. Left alone, some outlive a disconnect.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use whatsapp_rust::{Runtime, TokioRuntime, wacore::runtime::AbortHandle};

#[derive(Clone, Default)]
pub(super) struct Tasks {
    tracker: TaskTracker,
    ending: CancellationToken,
}

impl Tasks {
    pub(super) fn start(
        &self,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<()>> {
        self.tracker.spawn(self.ending.clone().run_until_cancelled_owned(task))
    }

    /// Ends the tasks if it is dropped.
    pub(super) fn guard(&self) -> impl Drop + use<> {
        self.ending.clone().drop_guard()
    }

    pub(super) async fn end(&self) {
        self.ending.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

impl Runtime for Tasks {
    fn spawn(&self, task: BoxFuture<'static, ()>) -> AbortHandle {
        let task = self.start(task);
        AbortHandle::new(move || task.abort())
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        TokioRuntime.sleep(duration)
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) -> BoxFuture<'static, ()> {
        TokioRuntime.spawn_blocking(work)
    }

    fn yield_now(&self) -> Option<BoxFuture<'static, ()>> {
        TokioRuntime.yield_now()
    }
}
