//! Actions as typed values, and the checks that need no I/O.

use super::{Attachment, Refusal, Target};
use crate::{
    MessageId, SessionKey,
    config::{ActionGates, ThreadLimits},
};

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
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Action {
    /// The chat. A turn may leave it out to mean its own.
    pub to: Option<Target>,
    /// What to do there.
    pub kind: ActionKind,
    /// How long a quote of it reaches the sending session, in place of the account's limits.
    pub thread_limits: Option<ThreadLimits>,
}

/// The things that an [`Action`] can do.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
    /// Give another session a turn. Nothing goes to any chat.
    ToSession(SessionText),
}

impl From<ActionKind> for Action {
    fn from(kind: ActionKind) -> Self {
        Self { to: None, kind, thread_limits: None }
    }
}

/// Text for another session.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct SessionText {
    /// The session.
    pub session: SessionKey,
    /// The text, of up to 1 MiB.
    pub text: String,
    /// Whether it is trusted if its sender is.
    pub may_be_trusted: bool,
}

/// Text, with or without media.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
        ActionKind::Send(text).into()
    }

    /// Sends a file, with Markdown that becomes its caption where it fits.
    pub fn media(attachment: Attachment, caption: impl Into<String>) -> Self {
        Self::text(caption).edit_text(|text| text.attachment = Some(attachment))
    }

    /// Reacts to a message. An empty `emoji` removes our reaction.
    pub fn react(message_id: MessageId, emoji: impl Into<String>) -> Self {
        ActionKind::React(Reaction { message_id, emoji: emoji.into() }).into()
    }

    /// Asks a question, of which each person picks one option.
    pub fn poll(
        question: impl Into<String>,
        options: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        let options = options.into_iter().map(Into::into).collect();
        let poll = Poll { question: question.into(), options, max_selections: 1 };
        ActionKind::Poll(poll).into()
    }

    /// Sends a template. It is behind the same gate as text, and is host code's alone to ask for.
    pub fn template(
        name: impl Into<String>,
        language: impl Into<String>,
        components: Vec<serde_json::Value>,
    ) -> Self {
        let template = Template { name: name.into(), language: language.into(), components };
        ActionKind::Template(template).into()
    }

    /// Gives another session a turn with `text`. It is stored, and the call does not wait for it.
    pub fn sessions_send(session: SessionKey, text: impl Into<String>) -> Self {
        ActionKind::ToSession(SessionText { session, text: text.into(), may_be_trusted: true })
            .into()
    }

    /// Marks text for another session as untrusted, for when it passes on what others wrote.
    #[must_use]
    pub fn untrusted(mut self) -> Self {
        if let ActionKind::ToSession(message) = &mut self.kind {
            message.may_be_trusted = false;
        }
        self
    }

    /// Gives its thread bindings limits of their own.
    #[must_use]
    pub fn with_thread_limits(self, limits: ThreadLimits) -> Self {
        Self { thread_limits: Some(limits), ..self }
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
            ActionKind::ToSession(_) => true,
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
            ActionKind::ToSession(message) => check_length(&message.text),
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
            Self::ToSession(message) => &mut message.text,
            Self::Template(template) => &mut template.name,
        }
    }
}

impl Text {
    fn check(&self) -> Result<(), Refusal> {
        check_length(&self.text)?;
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

fn check_length(text: &str) -> Result<(), Refusal> {
    require(text.len() <= MAX_TEXT_BYTES, "the text is over the limit of 1 MiB")
}

fn require(holds: bool, rule: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::invalid(rule)) }
}

/// Whether text is blank, or says to stay silent with `NO_REPLY` alone or as its last line.
pub(crate) fn is_silence(text: &str) -> bool {
    let last_line = text.trim().rsplit(['\n', '\r']).next().unwrap_or_default().trim();
    last_line.is_empty() || last_line.eq_ignore_ascii_case("NO_REPLY")
}
