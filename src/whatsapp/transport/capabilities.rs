//! What a transport declares about itself.

use std::time::Duration;

use typed_builder::TypedBuilder;

use super::Payload;

/// What a transport can carry. The channel never asks it for anything else.
///
/// ```
/// use wa_channel::whatsapp::transport::Capabilities;
///
/// let capabilities = Capabilities::builder().media(true).reactions(true).max_text(4096).build();
/// assert!(!capabilities.polls);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, TypedBuilder)]
#[builder(field_defaults(default))]
#[non_exhaustive]
pub struct Capabilities {
    /// It can send media.
    pub media: bool,
    /// It can send reactions.
    pub reactions: bool,
    /// It can send polls.
    pub polls: bool,
    /// It can send templates.
    pub templates: bool,
    /// It can show that we are typing.
    pub typing: bool,
    /// Showing that also marks the message read, so it is left out where read receipts are.
    pub typing_marks_read: bool,
    /// It can mark a message read.
    pub read_receipts: bool,
    /// It holds no socket, and its events can reach any node, as a webhook's do. On a shared store
    /// it is then connected on every node.
    pub receives_anywhere: bool,
    /// Its longest text, in UTF-16 units. Text is split to this or `textChunkLimit`, if lower.
    #[builder(default = usize::MAX)]
    pub max_text: usize,
    /// Its longest caption, in UTF-16 units. Longer text follows the media as messages.
    #[builder(default = 1024)]
    pub max_caption: usize,
    /// How fast it may send.
    pub pacing: Pacing,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self::builder().build()
    }
}

impl Capabilities {
    /// The name of the feature that `payload` needs, if it is missing.
    pub(crate) fn lacks(&self, payload: &Payload) -> Option<&'static str> {
        match payload {
            Payload::Media(_) if !self.media => Some("media"),
            Payload::Reaction { .. } if !self.reactions => Some("reactions"),
            Payload::Poll(_) if !self.polls => Some("polls"),
            Payload::Template(_) if !self.templates => Some("templates"),
            _ => None,
        }
    }
}

/// Limits on sending. `None` is no limit.
///
/// WhatsApp publishes no safe rate for a linked device, so the default is a cautious guess: 10
/// messages in 10 seconds to a chat, 60 a minute in all, and 20 first contacts a day.
///
/// ```
/// use std::time::Duration;
/// use wa_channel::whatsapp::transport::{Pacing, Rate};
///
/// let mut pacing = Pacing::NONE;
/// pacing.per_account = Some(Rate { messages: 80, per: Duration::from_secs(1) });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pacing {
    /// For each chat.
    pub per_chat: Option<Rate>,
    /// For the account.
    pub per_account: Option<Rate>,
    /// People in 24 hours who have never written to us.
    pub first_contacts_per_day: Option<u32>,
}

impl Pacing {
    /// No limits.
    pub const NONE: Self = Self { per_chat: None, per_account: None, first_contacts_per_day: None };
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            per_chat: Some(Rate { messages: 10, per: Duration::from_secs(10) }),
            per_account: Some(Rate { messages: 60, per: Duration::from_secs(60) }),
            first_contacts_per_day: Some(20),
        }
    }
}

/// A burst of `messages` may leave at once. After it they leave evenly, `messages` in each `per`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// How many.
    pub messages: u32,
    /// In how long.
    pub per: Duration,
}
