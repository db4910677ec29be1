//! What the client's callbacks have learnt about the link. None of it waits, queues or is dropped.

use foldhash::HashMap;
use futures::channel::oneshot;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::errors;
use crate::{MessageId, TransportError, hooks::LinkState};

/// Each socket may ring the phone with a new code, so they must not go on for ever.
const MAX_LINKING_SOCKETS: u32 = 3;

type Verdict = Result<(), TransportError>;

pub(super) struct Link {
    state: watch::Sender<LinkState>,
    linking: Mutex<LinkingSockets>,
    awaiting_verdict: Mutex<HashMap<MessageId, oneshot::Sender<Verdict>>>,
}

#[derive(Default)]
struct LinkingSockets {
    count: u32,
    includes_this_one: bool,
}

impl Link {
    pub(super) fn new() -> Self {
        Self {
            state: watch::Sender::new(LinkState::Connecting),
            linking: Mutex::default(),
            awaiting_verdict: Mutex::default(),
        }
    }

    pub(super) fn state(&self) -> LinkState {
        self.state.borrow().clone()
    }

    pub(super) fn watch(&self) -> watch::Receiver<LinkState> {
        self.state.subscribe()
    }

    pub(super) async fn until(&self, holds: impl FnMut(&LinkState) -> bool) {
        drop(self.watch().wait_for(holds).await);
    }

    /// The first `Stopped` is final.
    pub(super) fn set(&self, next: LinkState) {
        self.state.send_if_modified(|state| {
            let is_open = !matches!(state, LinkState::Stopped(_));
            if is_open {
                *state = next;
            }
            is_open
        });
    }

    pub(super) fn fail(&self, cause: TransportError) {
        self.set(LinkState::Stopped(Some(cause)));
    }

    /// Returns whether this is the first time that the present socket offers to link.
    pub(super) fn note_offer(&self) -> bool {
        let mut sockets = self.linking.lock();
        let is_first = !std::mem::replace(&mut sockets.includes_this_one, true);
        sockets.count += u32::from(is_first);
        is_first
    }

    pub(super) fn note_linked(&self) {
        *self.linking.lock() = LinkingSockets::default();
        self.set(LinkState::Connecting);
    }

    /// The socket closed, or could not be opened. The client tries again by itself.
    pub(super) fn note_lost(&self, cause: TransportError) {
        let mut sockets = self.linking.lock();
        sockets.includes_this_one = false;
        if sockets.count >= MAX_LINKING_SOCKETS {
            self.fail(errors::linking_expired());
        }
        self.set(LinkState::Reconnecting { cause, retry_in: None });
        self.awaiting_verdict.lock().clear();
    }

    /// The server's answer to the message `id`. It is cancelled if the socket closes first.
    pub(super) fn expect_verdict(&self, id: &MessageId) -> oneshot::Receiver<Verdict> {
        let (sender, receiver) = oneshot::channel();
        let mut awaiting = self.awaiting_verdict.lock();
        awaiting.retain(|_, sender| !sender.is_canceled());
        awaiting.insert(id.clone(), sender);
        receiver
    }

    /// Hands `verdict` to the send that waits for it, or back if none does.
    pub(super) fn settle(&self, id: &MessageId, verdict: Verdict) -> Option<Verdict> {
        match self.awaiting_verdict.lock().remove(id) {
            Some(sender) => sender.send(verdict).err(),
            None => Some(verdict),
        }
    }
}
