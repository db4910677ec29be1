//! What people say, in a form that no transport's payload leaks into.

use std::{borrow::Cow, fmt};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{Address, AddressKind, MessageId, Peer, SessionKey};

/// A message that passed the access policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// The id that its sender chose.
    pub id: MessageId,
    /// The chat as the wire named it. Replies go there.
    pub chat: Address,
    /// Who wrote it.
    pub sender: Peer,
    /// Whether the sender is in `owners`, or typed it in the self-chat. Decided by id alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_owner: bool,
    /// The name that the sender gives themselves. Untrusted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sender_name: Option<String>,
    /// When it was sent, or when it arrived if the wire did not say.
    #[serde(with = "chrono::serde::ts_milliseconds")]
    pub timestamp: DateTime<Utc>,
    /// What it says.
    pub content: Content,
    /// The group member as the wire named them, which a receipt or a quote must repeat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) participant: Option<Address>,
    /// Typed on our own number: in the self-chat, or in history, by an owner who took over the chat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_me: bool,
}

impl Message {
    /// A message from somebody who is not an owner.
    #[must_use]
    pub fn new(
        id: MessageId,
        chat: Address,
        sender: Peer,
        timestamp: DateTime<Utc>,
        content: Content,
    ) -> Self {
        let (from_owner, from_me, sender_name, participant) = (false, false, None, None);
        Self { id, chat, sender, from_owner, sender_name, timestamp, content, participant, from_me }
    }

    /// See [`Content::body`].
    #[must_use]
    pub fn body(&self) -> Cow<'_, str> {
        self.content.body()
    }
}

/// What one session said to another, with `sessions_send`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionMessage {
    /// The session that sent it.
    pub from: SessionKey,
    /// What it said.
    pub text: String,
    /// Whether only host code and owners had a hand in it.
    pub is_trusted: bool,
    /// How many sessions have passed it on, counting from 1.
    pub hops: u8,
}

impl SessionMessage {
    /// A first hop whose text is not trusted.
    pub fn untrusted(from: SessionKey, text: impl Into<String>) -> Self {
        Self { from, text: text.into(), is_trusted: false, hops: 1 }
    }
}

/// The parts of a message. All of it comes from the sender.
///
/// ```
/// use wa_channel::message::{Content, Media, MediaKind};
///
/// let mut photo = Content::default();
/// photo.media = Some(Media::new(MediaKind::Image));
/// assert_eq!(photo.body(), "<media:image>");
/// assert_eq!(Content::from(" hello\n").body(), "hello");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Content {
    /// The text, the caption, the label of a tapped button, or a poll's question.
    pub text: String,
    /// The attachment.
    #[serde(skip_serializing_if = "is_default")]
    pub media: Option<Media>,
    /// The message that this one replies to.
    #[serde(skip_serializing_if = "is_default")]
    pub quote: Option<Quote>,
    /// The people whom it tags.
    #[serde(skip_serializing_if = "is_default")]
    pub mentions: Vec<Address>,
    /// A shared place.
    #[serde(skip_serializing_if = "is_default")]
    pub location: Option<Box<Location>>,
    /// Shared contact cards.
    #[serde(skip_serializing_if = "is_default")]
    pub contacts: Vec<ContactCard>,
    /// The options, if this is a poll.
    #[serde(skip_serializing_if = "is_default")]
    pub poll_options: Vec<String>,
    /// It may be seen once, so its media cannot be downloaded.
    #[serde(skip_serializing_if = "is_default")]
    pub view_once: bool,
    /// Somebody else wrote it and the sender passed it on.
    #[serde(skip_serializing_if = "is_default")]
    pub forwarded: bool,
    /// The chat's disappearing-message timer in seconds. Replies carry it.
    #[serde(skip_serializing_if = "is_default")]
    pub disappears_after: Option<u32>,
}

impl Content {
    /// The trimmed text, a poll with its options, or else a placeholder: `<media:image>` and its
    /// like, a location's coordinates, or `<contact>`. Names and labels are never part of it.
    #[must_use]
    pub fn body(&self) -> Cow<'_, str> {
        let text = self.text.trim();
        if !self.poll_options.is_empty() {
            let options = self.poll_options.iter().flat_map(|option| ["\n- ", option.trim()]);
            return std::iter::once(text).chain(options).collect::<String>().into();
        }
        match (&self.media, &self.location) {
            _ if !text.is_empty() => text.into(),
            (Some(media), _) => format!("<media:{}>", media.kind).into(),
            (_, Some(place)) => format!("<location:{},{}>", place.latitude, place.longitude).into(),
            _ if !self.contacts.is_empty() => "<contact>".into(),
            _ => "".into(),
        }
    }

    /// The text after `name`, if the sender typed that command, in any case.
    ///
    /// ```
    /// let content = wa_channel::message::Content::from("/Send See you at five");
    /// assert_eq!(content.command("/send"), Some("See you at five"));
    /// assert_eq!(content.command("/se"), None);
    /// ```
    #[must_use]
    pub fn command(&self, name: &str) -> Option<&str> {
        let mut text = self.text.trim();
        // In a group, a command may follow the mention that lets it be heard.
        while let Some(tagged) = text.strip_prefix('@').filter(|_| !self.mentions.is_empty()) {
            text = tagged.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start();
        }
        let (word, rest) = text.split_at_checked(name.len())?;
        let is_whole = rest.chars().next().is_none_or(char::is_whitespace);
        let is_typed = !self.forwarded && self.poll_options.is_empty();
        (is_typed && is_whole && word.eq_ignore_ascii_case(name)).then(|| rest.trim_start())
    }

    /// Whether it has no body.
    pub(crate) fn is_empty(&self) -> bool {
        self.text.trim_start().is_empty()
            && (self.media.is_none() && self.location.is_none())
            && (self.contacts.is_empty() && self.poll_options.is_empty())
    }

    /// Applies the rules that hold whichever transport made this.
    pub(crate) fn tidy(&mut self) {
        // Once stored, neither such an address nor a NaN reads back, and the session would stall.
        let is_known = |address: &Address| address.kind() != AddressKind::Other;
        self.mentions.retain(is_known);
        self.location.take_if(|at| !(at.latitude.abs() <= 360.0 && at.longitude.abs() <= 360.0));
        if self.mentions.len() > 1 {
            let mut seen = foldhash::HashSet::default();
            self.mentions.retain(|mention| seen.insert(mention.clone()));
        }
        if let Some(media) = self.media.as_mut().filter(|_| self.view_once) {
            media.handle = None;
        }
        if let Some(quote) = &mut self.quote {
            quote.is_ours = false;
            quote.author = quote.author.take().filter(is_known);
        }
    }
}

impl<T: Into<String>> From<T> for Content {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// The message that a reply quotes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Quote {
    /// Its id.
    pub id: MessageId,
    /// Who wrote it, according to the sender.
    pub author: Option<Address>,
    /// What it said. The sender supplies this, and can invent it, unless [`is_ours`](Self::is_ours).
    pub body: Option<String>,
    /// The channel sent it to this chat, and `body` is the channel's own copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_ours: bool,
}

impl Quote {
    /// A quote that names only an id.
    #[must_use]
    pub fn new(id: MessageId) -> Self {
        Self { id, author: None, body: None, is_ours: false }
    }
}

/// An attachment. Its bytes are fetched on demand, with `Turn::download`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Media {
    /// What sort it is.
    pub kind: MediaKind,
    /// Its type, according to the sender.
    pub mime_type: Option<String>,
    /// Its size in bytes, according to the sender.
    pub size: Option<u64>,
    /// The name that the sender gave it. Untrusted: never use it as a path.
    pub claimed_name: Option<String>,
    handle: Option<String>,
}

impl Media {
    /// An attachment of which nothing else is known.
    #[must_use]
    pub fn new(kind: MediaKind) -> Self {
        Self { kind, mime_type: None, size: None, claimed_name: None, handle: None }
    }

    /// Keeps whatever the transport needs to download it later, even after a restart.
    #[must_use]
    pub fn with_handle(self, handle: String) -> Self {
        Self { handle: Some(handle), ..self }
    }

    /// What the transport's `download` takes. A transport that wraps another can fetch with it.
    #[must_use]
    pub fn handle(&self) -> Option<&str> {
        self.handle.as_deref()
    }
}

impl fmt::Debug for Media {
    /// Leaves out the handle, which holds the decryption key.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut media = f.debug_struct("Media");
        media.field("kind", &self.kind).field("size", &self.size).finish_non_exhaustive()
    }
}

/// The sorts of attachment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MediaKind {
    /// A photo.
    Image,
    /// A video, a GIF or a video note.
    Video,
    /// A voice note or an audio file.
    Audio,
    /// Any other file.
    Document,
    /// A sticker.
    Sticker,
}

impl fmt::Display for MediaKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A shared place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Location {
    /// Degrees north.
    pub latitude: f64,
    /// Degrees east.
    pub longitude: f64,
    /// The place's name, its address and the sender's comment, as far as given. Untrusted.
    pub labels: Vec<String>,
}

impl Location {
    /// A place with no labels.
    #[must_use]
    pub fn new(latitude: f64, longitude: f64) -> Self {
        Self { latitude, longitude, labels: Vec::new() }
    }
}

/// A shared contact. Untrusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContactCard {
    /// The name on the card.
    pub name: String,
    /// The card as a vCard.
    pub vcard: String,
}

/// Lets stored records leave out the fields that say nothing.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The first `max_chars` characters of `text`.
pub(crate) fn clip(text: &str, max_chars: usize) -> &str {
    text.char_indices().nth(max_chars).map_or(text, |(end, _)| &text[..end])
}
