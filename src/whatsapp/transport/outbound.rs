//! What the channel gives a transport.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Address, MessageId,
    actions::{Poll, Template, base64_bytes},
    message::{MediaKind, Message, clip},
};

/// A quote bubble shows only the start of the message.
const MAX_PREVIEW_CHARS: usize = 300;

/// One message for the wire: allowed, formatted and within the transport's limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outgoing {
    /// The id to send it under, if the transport offered one.
    #[serde(skip)]
    pub id: Option<MessageId>,
    /// Where it goes.
    pub chat: Address,
    /// What it is.
    pub payload: Payload,
    /// The message that it replies to.
    pub quote: Option<MessageRef>,
    /// The chat's disappearing-message timer, in seconds.
    pub disappears_after: Option<u32>,
}

impl Outgoing {
    /// A message with no id, quote or timer.
    #[must_use]
    pub fn new(chat: Address, payload: Payload) -> Self {
        Self { id: None, chat, payload, quote: None, disappears_after: None }
    }
}

/// The things that an [`Outgoing`] can be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Payload {
    /// Text in WhatsApp's formatting.
    Text(String),
    /// A file.
    Media(OutgoingMedia),
    /// A reaction.
    Reaction {
        /// The message that it is on.
        target: MessageRef,
        /// The emoji, or nothing to remove ours.
        emoji: String,
    },
    /// A poll.
    Poll(Poll),
    /// A Cloud API template.
    Template(Template),
}

impl Payload {
    /// The text, the caption, the emoji, the question or the template's name.
    #[must_use]
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Reaction { emoji: text, .. } => text,
            Self::Media(media) => &media.caption,
            Self::Poll(poll) => &poll.question,
            Self::Template(template) => &template.name,
        }
    }
}

/// A file to upload and send.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutgoingMedia {
    /// How WhatsApp shows it.
    pub kind: MediaKind,
    /// Its type, in printable ASCII.
    pub mime_type: String,
    /// A name with no directory part and no control characters.
    pub file_name: Option<String>,
    /// Its caption, or nothing.
    pub caption: String,
    /// Its bytes.
    #[serde(with = "base64_bytes")]
    pub bytes: Arc<[u8]>,
}

impl OutgoingMedia {
    /// A file with no name or caption, for testing a transport. Unlike the channel, it checks nothing.
    #[must_use]
    pub fn new(kind: MediaKind, mime_type: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        let (mime_type, bytes) = (mime_type.into(), bytes.into());
        Self { kind, mime_type, file_name: None, caption: String::new(), bytes }
    }
}

impl fmt::Debug for OutgoingMedia {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut media = f.debug_struct("OutgoingMedia");
        media.field("kind", &self.kind).field("bytes", &self.bytes.len()).finish_non_exhaustive()
    }
}

/// An earlier message in the same chat, as WhatsApp identifies it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MessageRef {
    /// Its id.
    pub id: MessageId,
    /// It came from our own number.
    pub from_me: bool,
    /// In a group, its author as the wire named them.
    pub participant: Option<Address>,
    /// The start of its body, for a quote's bubble.
    pub preview: Option<String>,
}

impl MessageRef {
    /// A reference with no participant. The start of `body` becomes its preview.
    #[must_use]
    pub fn new(id: &MessageId, from_me: bool, body: Option<&str>) -> Self {
        let preview = body.map(|body| clip(body, MAX_PREVIEW_CHARS).into());
        Self { id: id.clone(), from_me, participant: None, preview }
    }

    pub(crate) fn to(message: &Message) -> Self {
        let participant = message.participant.clone();
        Self { participant, ..Self::new(&message.id, message.from_me, Some(&message.body())) }
    }
}

/// A sign of life that is not a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// Mark a message read.
    Read {
        /// Its chat.
        chat: Address,
        /// The message.
        message: MessageRef,
    },
    /// Show that we are typing. It is repeated every 10 seconds while a turn runs.
    Typing {
        /// The chat.
        chat: Address,
        /// The message being answered.
        answering: MessageId,
    },
    /// Stop showing that.
    StoppedTyping {
        /// The chat.
        chat: Address,
    },
}
