//! What a transport gives the channel.

use std::fmt;

use chrono::{DateTime, Utc};
use futures::{Stream, StreamExt, stream::BoxStream};

use crate::{
    Address, MessageId, Peer, TransportError,
    hooks::{DeliveryStatus, LinkState},
    message::{Content, Quote},
};

/// An open link. It lasts until its stream ends or yields an error, or the channel drops it.
pub struct Connection {
    /// What arrives. An error's kind decides whether the channel reconnects or the account stops.
    pub events: BoxStream<'static, Result<TransportEvent, TransportError>>,
    pub(crate) me: Option<Peer>,
    pub(crate) state: LinkState,
}

impl Connection {
    /// A link that is ready to send.
    pub fn new(
        events: impl Stream<Item = Result<TransportEvent, TransportError>> + Send + 'static,
    ) -> Self {
        Self { events: events.boxed(), me: None, state: LinkState::Connected }
    }

    /// Gives the linked number and its LID, without which self-chat and mentions cannot be known.
    #[must_use]
    pub fn linked_as(self, me: impl Into<Peer>) -> Self {
        Self { me: Some(me.into()), ..self }
    }

    /// Says that the link is not ready until the stream yields [`LinkState::Connected`].
    #[must_use]
    pub fn still_connecting(self) -> Self {
        Self { state: LinkState::Connecting, ..self }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

/// Something that arrived.
#[derive(Debug)]
#[non_exhaustive]
pub enum TransportEvent {
    /// Messages, oldest first.
    Messages(Vec<InboundMessage>),
    /// Fires once every event since the last `Ack` is stored, so that the server may forget them.
    Ack(Ack),
    /// Two names are one person.
    Alias {
        /// Their LID or Cloud API user id.
        hidden: Address,
        /// Their phone number.
        phone: Address,
    },
    /// News of a message that we sent.
    Receipt(Receipt),
    /// The linked number and its LID, if they were not known at connect.
    LinkedAs(Peer),
    /// A QR or pairing code, or a change in a link that the transport reconnects by itself.
    Link(LinkState),
    /// Something could not be read. The host gets a note, and the connection goes on.
    Malformed(String),
}

/// Tells a transport that what it delivered is safe. If it is dropped unfired, nothing is promised.
pub struct Ack(Box<dyn FnOnce() + Send>);

impl Ack {
    /// `acknowledge` must not block: hand the news to the socket's own task.
    pub fn new(acknowledge: impl FnOnce() + Send + 'static) -> Self {
        Self(Box::new(acknowledge))
    }

    /// Fires it.
    pub fn fire(self) {
        (self.0)();
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Ack")
    }
}

/// How far a message that we sent has got. Receipts may repeat and come in any order.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The message.
    pub id: MessageId,
    /// How far it has got.
    pub status: DeliveryStatus,
    /// Why it failed.
    pub error: Option<TransportError>,
}

impl Receipt {
    /// The message reached `status`.
    #[must_use]
    pub fn new(id: MessageId, status: DeliveryStatus) -> Self {
        Self { id, status, error: None }
    }

    /// The server took the message and then could not deliver it.
    #[must_use]
    pub fn failed(id: MessageId, error: TransportError) -> Self {
        Self { id, status: DeliveryStatus::Failed, error: Some(error) }
    }
}

/// A message as the wire gave it, before any policy.
///
/// ```
/// use wa_channel::whatsapp::transport::InboundMessage;
///
/// let mut hello = InboundMessage::new("M1".parse()?, "900000000000002@lid".parse()?, "hello");
/// hello.alt = Some("+15550000002".parse()?);
/// # Ok::<(), wa_channel::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct InboundMessage {
    /// Its id.
    pub id: MessageId,
    /// The group, or the other person.
    pub chat: Address,
    /// In a group, who wrote it.
    pub participant: Option<Address>,
    /// The other name of the participant, or of the person whose chat it is.
    pub alt: Option<Address>,
    /// It came from our own number: typed by its owner, or an echo of a send.
    pub from_me: bool,
    /// It came in a history import, and is not news.
    pub imported: bool,
    /// When it was sent. Without a time it counts as new.
    pub timestamp: Option<DateTime<Utc>>,
    /// The name that the sender gives themselves.
    pub sender_name: Option<String>,
    /// What it is.
    pub payload: Inbound,
    /// The node that received it rejected it, and kept none of what it said.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) withheld: bool,
}

impl InboundMessage {
    /// A message in `chat`, from the person whose chat it is.
    pub fn new(id: MessageId, chat: Address, payload: impl Into<Inbound>) -> Self {
        Self {
            id,
            chat,
            participant: None,
            alt: None,
            from_me: false,
            imported: false,
            timestamp: None,
            sender_name: None,
            payload: payload.into(),
            withheld: false,
        }
    }

    /// Makes it a reply to the message `id`. Only [`Inbound::Content`] can quote.
    #[must_use]
    pub fn quoting(mut self, id: MessageId) -> Self {
        if let Inbound::Content(content) = &mut self.payload {
            content.quote = Some(Quote::new(id));
        }
        self
    }

    /// The sender, under the names that this message gives, unless it is from us.
    #[must_use]
    pub fn sender(&self) -> Option<Peer> {
        let sender = Peer::from(self.counterpart().filter(|_| !self.from_me)?.clone());
        Some(match self.pair() {
            Some((hidden, phone)) => Peer::from(phone.clone()).also_known_as(hidden.clone()),
            None => sender,
        })
    }

    /// The person whom `alt` is another name for.
    pub(crate) fn counterpart(&self) -> Option<&Address> {
        let person = if self.chat.is_group() { self.participant.as_ref()? } else { &self.chat };
        Some(person).filter(|person| person.is_person())
    }

    /// The hidden id and the phone number that it says are one person.
    pub(crate) fn pair(&self) -> Option<(&Address, &Address)> {
        Address::as_pair(self.counterpart()?, self.alt.as_ref()?)
    }

    /// Leaves only what it takes to drop the message, and to offer its sender a pairing code.
    pub(crate) fn withhold(&mut self) {
        self.payload = match self.content() {
            Some(content) => (if content.is_empty() { "" } else { "withheld" }).into(),
            None => Inbound::Delete { target: self.id.clone() },
        };
        (self.sender_name, self.withheld) = (None, true);
    }

    pub(crate) fn tidy(&mut self) {
        if let Inbound::Content(content) = &mut self.payload {
            content.tidy();
        }
    }

    pub(crate) fn content(&self) -> Option<&Content> {
        if let Inbound::Content(content) = &self.payload { Some(content) } else { None }
    }
}

/// The things that an [`InboundMessage`] can be. Only content starts a turn.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "nearly every message is content")]
pub enum Inbound {
    /// Something to read. Empty content stands for a stub or a protocol message.
    Content(Content),
    /// A reaction.
    Reaction {
        /// The message that it is on.
        target: MessageId,
        /// The emoji, or nothing if it was removed.
        emoji: String,
    },
    /// An edit.
    Edit {
        /// The message that changed.
        target: MessageId,
        /// Its new body.
        body: String,
    },
    /// A deletion.
    Delete {
        /// The message that is gone.
        target: MessageId,
    },
    /// A vote.
    Vote {
        /// The poll.
        target: MessageId,
        /// The options now picked, if they could be decrypted.
        options: Option<Vec<String>>,
    },
}

impl<T: Into<Content>> From<T> for Inbound {
    fn from(content: T) -> Self {
        Self::Content(content.into())
    }
}
