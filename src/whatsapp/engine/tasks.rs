//! A group of tasks that can be awaited or cut short together.

use std::{pin::pin, sync::Arc};

use async_lock::Semaphore;
use futures::future::select;

use crate::{
    runtime::Spawner,
    sync::{Flag, Watched},
};

/// How many watchers and signals may be unfinished before the next one has to wait.
const MAX_BACKGROUND: usize = 4096;

pub(crate) struct Tasks {
    spawner: Arc<dyn Spawner>,
    group: Arc<Group>,
    background: Arc<Semaphore>,
}

#[derive(Default)]
struct Group {
    running: Watched<usize>,
    aborted: Flag,
}

struct Member(Arc<Group>);

impl Drop for Member {
    fn drop(&mut self) {
        self.0.running.update(|running| *running -= 1);
    }
}

impl Tasks {
    pub(crate) fn new(spawner: Arc<dyn Spawner>) -> Self {
        Self { spawner, group: Arc::default(), background: Semaphore::new(MAX_BACKGROUND).into() }
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.group.running.update(|running| *running += 1);
        let member = Member(Arc::clone(&self.group));
        self.spawner.spawn(Box::pin(async move {
            // The task, and all that it holds, is dropped before it is counted out.
            select(pin!(member.0.aborted.raised()), pin!(task)).await;
            drop(member);
        }));
    }

    /// Runs `work` up to its first wait, and the rest as a task. So work starts in the order given,
    /// and what is slow holds nobody up.
    pub(crate) async fn start(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut work = Box::pin(work);
        if futures::poll!(work.as_mut()).is_pending() {
            let permit = self.background.acquire_arc().await;
            self.spawn(async move {
                work.await;
                drop(permit);
            });
        }
    }

    pub(crate) fn abort(&self) {
        self.group.aborted.raise();
    }

    /// From then on, a task that is spawned never runs.
    pub(crate) fn is_aborted(&self) -> bool {
        self.group.aborted.is_raised()
    }

    pub(crate) async fn idle(&self) {
        self.group.running.until(|running| *running == 0).await;
    }
}
