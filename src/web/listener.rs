//! Takes the client's events on its own tasks, where nothing may wait.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::sync::{Notify, mpsc};
use whatsapp_rust::types::events::{Event, EventHandler, ServerAck};

use super::{errors, link::Link, timers::Timers};
use crate::{MessageId, hooks::LinkState, whatsapp::transport::Receipt};

const QUEUE_LENGTH: usize = 8192;

/// News that the client does not hold back for the channel's acknowledgement.
pub(super) enum Notice {
    Event(Arc<Event>),
    LateRefusal(Receipt),
}

pub(super) struct Listener {
    link: Arc<Link>,
    timers: Arc<Timers>,
    links_by_phone_code: bool,
    notices: mpsc::Sender<Notice>,
    /// How many notices found the queue full.
    pub(super) missed: AtomicUsize,
    pub(super) wants_phone_code: Notify,
    /// The client has deleted its copies of some messages.
    pub(super) rows_deleted: Notify,
}

impl Listener {
    pub(super) fn new(
        link: Arc<Link>,
        timers: Arc<Timers>,
        links_by_phone_code: bool,
    ) -> (Arc<Self>, mpsc::Receiver<Notice>) {
        let (notices, receiver) = mpsc::channel(QUEUE_LENGTH);
        let (missed, wants_phone_code, rows_deleted) = Default::default();
        let listener = Self {
            link,
            timers,
            links_by_phone_code,
            notices,
            missed,
            wants_phone_code,
            rows_deleted,
        };
        (Arc::new(listener), receiver)
    }

    fn queue(&self, notice: Notice) {
        if self.notices.try_send(notice).is_err() {
            self.missed.fetch_add(1, Relaxed);
        }
    }

    fn offer(&self, qr_code: &str) {
        let is_first = self.link.note_offer();
        if !self.links_by_phone_code {
            self.link.set(LinkState::QrCode(qr_code.into()));
        } else if is_first {
            self.wants_phone_code.notify_one();
        }
    }

    fn acknowledged(&self, ack: &ServerAck) {
        // A receipt bears the id of its message, and is acknowledged too.
        let is_of_message = ack.class.as_deref().is_none_or(|class| class == "message");
        let Some(id) = ack.id.parse::<MessageId>().ok().filter(|_| is_of_message) else { return };
        let code = ack.error.as_deref().map(|code| code.parse().unwrap_or_default());
        let verdict = code.map_or(Ok(()), |code| Err(errors::refusal(code)));
        if let Some(Err(error)) = self.link.settle(&id, verdict) {
            self.queue(Notice::LateRefusal(Receipt::failed(id, error)));
        }
    }
}

impl EventHandler for Listener {
    fn handle_event(&self, event: Arc<Event>) {
        match &*event {
            Event::ServerAck(ack) => self.acknowledged(ack),
            Event::Connected(_) => self.link.set(LinkState::Connected),
            Event::PairingQrCode(qr) => self.offer(&qr.code),
            Event::PairingCode(code) => self.link.set(LinkState::PairingCode(code.code.clone())),
            Event::PairingCodeRefresh(_) => self.wants_phone_code.notify_one(),
            Event::GroupUpdate(update) => self.timers.forget_group(&update.group_jid),
            Event::PairSuccess(_) => self.link.note_linked(),
            Event::Messages(batch) if batch.hook_committed => self.rows_deleted.notify_one(),
            Event::Messages(_) | Event::UndecryptableMessage(_) | Event::Receipt(_) => {
                self.queue(Notice::Event(event));
            }
            other => errors::fatal(other).into_iter().for_each(|cause| self.link.fail(cause)),
        }
    }
}
