//! Carries events from the webhook to each number's connection, and the news that they are stored back.

use foldhash::HashMap;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::{
    TransportError, TransportErrorKind,
    whatsapp::transport::{Ack, Connection, TransportEvent},
};

/// How many requests may wait for one number's channel.
const QUEUE_LENGTH: usize = 256;

/// The open connections, by phone number id.
#[derive(Default)]
pub(super) struct Queues(Mutex<HashMap<String, mpsc::Sender<Vec<TransportEvent>>>>);

/// Why events were not stored. It displays with no number in it.
#[derive(Debug, thiserror::Error)]
pub(super) enum NotStored {
    #[error("no running account has this phone number id")]
    NotConnected,
    #[error("the account's queue is full")]
    Full,
    #[error("the account stopped")]
    Stopped,
    #[error("the deadline passed")]
    Late,
}

impl Queues {
    pub(super) fn connect(&self, phone_number_id: &str) -> Result<Connection, TransportError> {
        let mut queues = self.0.lock();
        queues.retain(|_, queue| !queue.is_closed());
        if queues.contains_key(phone_number_id) {
            // Not for good: the other may be a channel that is still stopping.
            let detail = "another account is connected under this phone number id";
            return Err(TransportError::new(TransportErrorKind::Retryable, detail));
        }
        let (queue, mut queued) = mpsc::channel(QUEUE_LENGTH);
        queues.insert(phone_number_id.into(), queue);
        let batches = stream::poll_fn(move |context| queued.poll_recv(context));
        Ok(Connection::new(batches.flat_map(stream::iter).map(Ok)))
    }

    /// Completes once the number's channel has stored `events`.
    pub(super) async fn store(
        &self,
        phone_number_id: &str,
        mut events: Vec<TransportEvent>,
    ) -> Result<(), NotStored> {
        let (acknowledge, acknowledged) = oneshot::channel();
        // If the request has given up by then, Meta's retry is dropped as a duplicate.
        events.push(TransportEvent::Ack(Ack::new(|| acknowledge.send(()).unwrap_or_default())));
        let queue = self.0.lock().get(phone_number_id).cloned();
        queue.ok_or(NotStored::NotConnected)?.try_send(events).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => NotStored::Full,
            mpsc::error::TrySendError::Closed(_) => NotStored::NotConnected,
        })?;
        acknowledged.await.map_err(|_| NotStored::Stopped)
    }
}
