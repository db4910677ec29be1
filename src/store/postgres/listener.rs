//! Wakes whoever waits for an append, on `NOTIFY` or else after a second.

use std::{sync::Arc, time::Duration};

use event_listener::Event;
use futures::{StreamExt, future::BoxFuture, stream};
use parking_lot::Mutex;
use tokio_postgres::AsyncMessage;

use super::connection::Database;
use crate::runtime::{Clock, SystemClock, within};

/// Notifications are lost while the connection is down, and are never needed for safety.
const POLL: Duration = Duration::from_secs(1);

type Topics = Mutex<foldhash::HashMap<String, Arc<Event>>>;

pub(super) struct Listener {
    topics: Arc<Topics>,
    task: tokio::task::AbortHandle,
}

impl Listener {
    pub(super) fn start(database: Arc<Database>) -> Self {
        let topics = Arc::<Topics>::default();
        let waiting = Arc::clone(&topics);
        let task = tokio::spawn(async move {
            loop {
                if listen(&database, &waiting).await.is_err() {
                    tracing::debug!("the database's notifications are interrupted");
                }
                SystemClock.sleep(POLL).await;
            }
        });
        Self { topics, task: task.abort_handle() }
    }

    pub(super) fn appended(&self, prefix: &str) -> BoxFuture<'static, ()> {
        let mut topics = self.topics.lock();
        if topics.len() == topics.capacity() {
            topics.retain(|_, topic| Arc::strong_count(topic) > 1);
            let room = topics.len();
            topics.reserve(room);
        }
        let topic = Arc::clone(topics.entry(prefix.into()).or_default());
        let notified = topic.listen();
        Box::pin(async move {
            within(&SystemClock, POLL, notified).await;
            drop(topic);
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn listen(database: &Database, topics: &Topics) -> Result<(), tokio_postgres::Error> {
    let (client, mut connection) = database.config.connect(database.tls.clone()).await?;
    let mut messages = stream::poll_fn(|context| connection.poll_message(context));
    let waking = async {
        while let Some(message) = messages.next().await {
            if let AsyncMessage::Notification(note) = message?
                && let Some(topic) = topics.lock().get(note.payload())
            {
                topic.notify(usize::MAX);
            }
        }
        Ok(())
    };
    futures::try_join!(client.batch_execute("LISTEN wa_channel"), waking).map(drop)
}
