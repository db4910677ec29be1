//! Actions as typed values, and the checks that need no I/O.

use std::fmt;

use super::{Attachment, Refusal, RefusalReason};
use crate::{Address, MessageId, config::ActionGates, message::clip};

const MAX_TEXT_BYTES: usize = 1 << 20;
const POLL_OPTIONS: std::ops::RangeInclusive<usize> = 2..=12;
const MAX_QUESTION_UNITS: usize = 255;
const MAX_OPTION_UNITS: usize = 100;
const MAX_MIME_TYPE_BYTES: usize = 255;

/// Something to do in a chat.
///
/// ```
/// use wa_channel::Action;
///
/// let nudge = Action::text("What did you **ship**?").to("+15550000002");
/// let vote = Action::poll("Lunch?", ["Noodles", "Tacos"]);
/// assert!(nudge.check().is_ok() && vote.check().is_ok());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Action {
    /// The chat. A turn may leave it out to mean its own.
    pub to: Option<Target>,
    /// What to do there.
    pub kind: ActionKind,
}

/// The things that an [`Action`] can do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ActionKind {
    /// Send text, media or both.
    Send(Text),
    /// React to a message.
    React(Reaction),
    /// Ask a question with fixed answers.
    Poll(Poll),
    /// Send a template that Meta has approved.
    Template(Template),
}

/// Text, with or without media.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Text {
    /// The text, of up to 1 MiB. It is split into as many messages as it needs.
    pub text: String,
    /// Whether to convert it from Markdown.
    pub markdown: bool,
    /// A file to send first.
    pub attachment: Option<Attachment>,
    /// A message in the same chat to quote.
    pub reply_to: Option<MessageId>,
}

/// A reaction to a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reaction {
    /// The message.
    pub message_id: MessageId,
    /// One emoji, or nothing to remove our reaction.
    pub emoji: String,
}

/// A poll.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Poll {
    /// Up to 255 characters.
    pub question: String,
    /// From 2 to 12 distinct options, of up to 100 characters each.
    pub options: Vec<String>,
    /// How many of them one person may pick.
    pub max_selections: usize,
}

/// A Cloud API template: the only thing that can be sent once the 24-hour window has closed.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Template {
    /// Its name.
    pub name: String,
    /// Its language, such as `en_US`.
    pub language: String,
    /// The values for its placeholders, each in the form of one of the Cloud API's `components`.
    pub components: Vec<serde_json::Value>,
}

impl Action {
    /// Sends Markdown. `NO_REPLY`, alone or as the last line, sends nothing.
    pub fn text(markdown: impl Into<String>) -> Self {
        let text = Text { text: markdown.into(), markdown: true, attachment: None, reply_to: None };
        Self { to: None, kind: ActionKind::Send(text) }
    }

    /// Sends a file, with Markdown that becomes its caption where it fits.
    pub fn media(attachment: Attachment, caption: impl Into<String>) -> Self {
        Self::text(caption).edit_text(|text| text.attachment = Some(attachment))
    }

    /// Reacts to a message. An empty `emoji` removes our reaction.
    pub fn react(message_id: MessageId, emoji: impl Into<String>) -> Self {
        Self { to: None, kind: ActionKind::React(Reaction { message_id, emoji: emoji.into() }) }
    }

    /// Asks a question, of which each person picks one option.
    pub fn poll(
        question: impl Into<String>,
        options: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        let options = options.into_iter().map(Into::into).collect();
        let poll = Poll { question: question.into(), options, max_selections: 1 };
        Self { to: None, kind: ActionKind::Poll(poll) }
    }

    /// Sends a template. It is behind the same gate as text, and is host code's alone to ask for.
    pub fn template(
        name: impl Into<String>,
        language: impl Into<String>,
        components: Vec<serde_json::Value>,
    ) -> Self {
        let template = Template { name: name.into(), language: language.into(), components };
        Self { to: None, kind: ActionKind::Template(template) }
    }

    /// Names the chat.
    #[must_use]
    pub fn to(self, target: impl Into<Target>) -> Self {
        Self { to: Some(target.into()), ..self }
    }

    /// Leaves text as it is, for a host that writes WhatsApp's formatting itself.
    #[must_use]
    pub fn verbatim(self) -> Self {
        self.edit_text(|text| text.markdown = false)
    }

    /// Makes text quote a message in the same chat.
    #[must_use]
    pub fn quoting(self, message_id: MessageId) -> Self {
        self.edit_text(|text| text.reply_to = Some(message_id))
    }

    /// Whether the gate for this kind of action is open.
    #[must_use]
    pub fn is_enabled(&self, gates: &ActionGates) -> bool {
        match self.kind {
            ActionKind::Send(_) | ActionKind::Template(_) => gates.send_message(),
            ActionKind::React(_) => gates.reactions(),
            ActionKind::Poll(_) => gates.polls(),
        }
    }

    /// Checks all that can be checked without the channel.
    ///
    /// # Errors
    /// `invalid-target` or `invalid-action`.
    pub fn check(&self) -> Result<(), Refusal> {
        self.to.as_ref().map(Target::parse).transpose()?;
        match &self.kind {
            ActionKind::Send(text) => text.check(),
            ActionKind::React(reaction) => reaction.check(),
            ActionKind::Poll(poll) => poll.check(),
            ActionKind::Template(Template { name, language, .. }) => require(
                !name.is_empty() && !language.is_empty(),
                "a template needs a name and a language",
            ),
        }
    }

    fn edit_text(mut self, edit: impl FnOnce(&mut Text)) -> Self {
        if let ActionKind::Send(text) = &mut self.kind {
            edit(text);
        }
        self
    }
}

impl ActionKind {
    /// The text, the emoji, the question or the template's name.
    pub(crate) fn content_mut(&mut self) -> &mut String {
        match self {
            Self::Send(text) => &mut text.text,
            Self::React(reaction) => &mut reaction.emoji,
            Self::Poll(poll) => &mut poll.question,
            Self::Template(template) => &mut template.name,
        }
    }
}

impl Text {
    fn check(&self) -> Result<(), Refusal> {
        require(self.text.len() <= MAX_TEXT_BYTES, "the text is over the limit of 1 MiB")?;
        let Some(Attachment { mime_type, .. }) = &self.attachment else { return Ok(()) };
        // A transport may put it in a header.
        let printable = mime_type.bytes().all(|b| b.is_ascii_graphic() || b == b' ');
        let valid = printable && mime_type.contains('/') && mime_type.len() <= MAX_MIME_TYPE_BYTES;
        require(valid, "the media type must look like image/png")
    }
}

impl Reaction {
    fn check(&self) -> Result<(), Refusal> {
        let valid = self.emoji.is_empty() || emojis::get(&self.emoji).is_some();
        require(valid, "a reaction is one emoji, or empty to remove it")
    }
}

impl Poll {
    fn check(&self) -> Result<(), Refusal> {
        let fits =
            |text: &str, max| !text.trim().is_empty() && text.encode_utf16().nth(max).is_none();
        require(fits(&self.question, MAX_QUESTION_UNITS), "a question has 1 to 255 characters")?;
        require(POLL_OPTIONS.contains(&self.options.len()), "a poll has 2 to 12 options")?;
        for (at, option) in self.options.iter().enumerate() {
            require(fits(option, MAX_OPTION_UNITS), "an option has 1 to 100 characters")?;
            let repeated = self.options[..at].iter().any(|earlier| earlier.trim() == option.trim());
            require(!repeated, "a poll's options must differ")?;
        }
        let selectable = (1..=self.options.len()).contains(&self.max_selections);
        require(selectable, "maxSelections must be from 1 to the number of options")
    }
}

fn require(holds: bool, rule: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::invalid(rule)) }
}

/// Whether text is blank, or says to stay silent with `NO_REPLY` alone or as its last line.
pub(crate) fn is_silence(text: &str) -> bool {
    let last_line = text.trim().rsplit(['\n', '\r']).next().unwrap_or_default().trim();
    last_line.is_empty() || last_line.eq_ignore_ascii_case("NO_REPLY")
}

/// A chat to write to: an [`Address`], or text that the channel parses and may refuse.
///
/// Digits with no `+` are taken only if they name somebody whom the account knows.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(from = "Spelling")]
pub struct Target(String);

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "a phone number or a WhatsApp id")]
enum Spelling {
    Text(String),
    Digits(u64),
}

impl Target {
    /// The address, and whether it was bare digits.
    pub(crate) fn parse(&self) -> Result<(Address, bool), Refusal> {
        Address::parse_spelling(&self.0).map_err(|error| {
            Refusal::new(RefusalReason::InvalidTarget, format!("{:?}: {error}", clip(&self.0, 64)))
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<Spelling> for Target {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Text(text) => Self(text),
            Spelling::Digits(digits) => Self(digits.to_string()),
        }
    }
}

impl From<&Address> for Target {
    fn from(address: &Address) -> Self {
        Self(address.jid())
    }
}

impl From<Address> for Target {
    fn from(address: Address) -> Self {
        Self::from(&address)
    }
}

impl From<&str> for Target {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Target {
    fn from(text: String) -> Self {
        Self(text)
    }
}
