//! Turns what the client received into the channel's events.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};
use whatsapp_rust::{
    Client, InboundDurabilityHook, anyhow,
    types::{
        events::{self, Event, UnavailableType, UndecryptableMessage},
        message::MessageInfo,
        presence::ReceiptType,
    },
};

use super::{
    content,
    listener::{Listener, Notice},
    names,
    polls::Polls,
    timers::{Sighting, Timers},
};
use crate::{
    BoxError, TransportError,
    hooks::DeliveryStatus,
    message::Content,
    whatsapp::{
        baileys::into_events,
        transport::{Ack, Inbound, InboundMessage, Receipt, TransportEvent},
    },
};

/// WhatsApp gives a linked device nothing of view-once media, not even its kind.
const VIEW_ONCE_PLACEHOLDER: &str = "<media:view-once>";

/// Chats are read side by side. Their events go in batches, so that each `Ack` follows its messages.
pub(super) type Events = mpsc::Sender<Vec<Result<TransportEvent, TransportError>>>;

#[derive(Clone)]
pub(super) struct Reader {
    pub(super) events: Events,
    pub(super) polls: Polls,
    pub(super) timers: Arc<Timers>,
}

#[async_trait]
impl InboundDurabilityHook for Reader {
    /// The client holds back its receipts, and the chat's next message, until this returns.
    async fn on_messages(
        &self,
        client: Arc<Client>,
        batch: &[events::InboundMessage],
    ) -> anyhow::Result<()> {
        let (stored, was_stored) = oneshot::channel();
        let ack = TransportEvent::Ack(Ack::new(move || stored.send(()).unwrap_or_default()));
        self.emit(self.messages(&client, batch).await.into_iter().chain([ack])).await;
        was_stored.await.map_err(|_| anyhow::anyhow!("the channel did not store the messages"))
    }
}

impl Reader {
    pub(super) async fn forward(
        self,
        client: Arc<Client>,
        listener: Arc<Listener>,
        mut notices: mpsc::Receiver<Notice>,
    ) {
        while let Some(notice) = notices.recv().await {
            let events = match notice {
                Notice::LateRefusal(receipt) => vec![TransportEvent::Receipt(receipt)],
                Notice::Event(event) => match &*event {
                    Event::Messages(batch) => self.messages(&client, &batch.messages).await,
                    Event::UndecryptableMessage(stub) => {
                        into_events([placeholder(&client, stub).await])
                    }
                    Event::Receipt(receipt) => receipts(receipt),
                    _ => Vec::new(),
                },
            };
            self.emit(events).await;
            if let missed @ 1.. = listener.missed.swap(0, Relaxed) {
                let detail = format!("{missed} receipts or recovered messages overflowed a queue");
                self.emit([TransportEvent::Malformed(detail)]).await;
            }
        }
    }

    /// If the connection is gone the events are dropped, and an `Ack` with them, unfired.
    async fn emit(&self, events: impl IntoIterator<Item = TransportEvent>) {
        drop(self.events.send(events.into_iter().map(Ok).collect()).await);
    }

    async fn messages(
        &self,
        client: &Client,
        batch: &[events::InboundMessage],
    ) -> Vec<TransportEvent> {
        let (mut read, mut timers) = (Vec::with_capacity(batch.len()), Vec::new());
        for received in batch {
            let message = self.message(client, received).await;
            timers.extend(message.iter().filter_map(|message| Sighting::of(received, message)));
            read.push(message);
            // A backlog comes in hundreds, and reading one may never yield.
            tokio::task::coop::consume_budget().await;
        }
        self.timers.note(timers).await;
        into_events(read)
    }

    async fn message(
        &self,
        client: &Client,
        received: &events::InboundMessage,
    ) -> Result<InboundMessage, BoxError> {
        let mut payload = content::read(&received.message)?;
        if let Inbound::Vote { target, options } = &mut payload {
            *options = self.polls.read_vote(client, target, received).await;
        }
        envelope(client, &received.info, payload).await
    }
}

/// The client asks the sender to try again. Empty content leaves the id free for that.
async fn placeholder(
    client: &Client,
    stub: &UndecryptableMessage,
) -> Result<InboundMessage, BoxError> {
    let content = match stub.unavailable_type {
        UnavailableType::ViewOnce => Content { view_once: true, ..VIEW_ONCE_PLACEHOLDER.into() },
        _ => Content::default(),
    };
    envelope(client, &stub.info, content.into()).await
}

async fn envelope(
    client: &Client,
    info: &MessageInfo,
    payload: Inbound,
) -> Result<InboundMessage, BoxError> {
    let source = &info.source;
    let chat = names::address(&source.chat).ok_or("a message's chat is not an address")?;
    let mut message = InboundMessage::new(info.id.parse()?, chat, payload);
    let (person, alt) = if message.chat.is_group() {
        message.participant = names::address(&source.sender);
        (&source.sender, source.sender_alt.as_ref())
    } else if source.is_from_me {
        // The sender fields name us, and say nothing about the person whose chat this is.
        (&source.chat, source.recipient_alt.as_ref().or(info.peer_recipient_pn.as_ref()))
    } else {
        (&source.chat, source.sender_alt.as_ref())
    };
    message.alt = match alt.filter(|alt| alt.server != person.server) {
        Some(alt) => names::address(alt),
        None => names::other_name(client, person).await.as_ref().and_then(names::address),
    };
    message.from_me = source.is_from_me;
    message.timestamp = Some(info.timestamp);
    message.sender_name = Some(info.push_name.clone()).filter(|name| !name.trim().is_empty());
    Ok(message)
}

fn receipts(receipt: &events::Receipt) -> Vec<TransportEvent> {
    let status = match receipt.r#type {
        ReceiptType::Sent => DeliveryStatus::Sent,
        // `Inactive` is the delivery receipt of a device that is not in use.
        ReceiptType::Delivered | ReceiptType::Inactive => DeliveryStatus::Delivered,
        ReceiptType::Read | ReceiptType::Played => DeliveryStatus::Read,
        _ => return Vec::new(),
    };
    let ids = receipt.message_ids.iter().filter_map(|id| id.parse().ok());
    ids.map(|id| TransportEvent::Receipt(Receipt::new(id, status))).collect()
}
