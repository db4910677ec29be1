//! One run of the agent.

mod acting;
mod calling;

use std::{
    fmt,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU32},
    },
};

use parking_lot::Mutex;
use typed_builder::TypedBuilder;

use super::{Channel, Download, MediaError, Tool, prompt::Prompt};
use crate::{
    AccountId, AgentId, SessionKey,
    config::ToolPolicy,
    hooks::{HookContext, HookRegistry},
    message::{Media, Message, SessionMessage},
    routing::{MatchedBy, Route},
    runtime::{Clock, SystemClock},
    sync::Flag,
};

/// What the agent is asked, and its means to answer. Clones are the same turn.
///
/// ```
/// use wa_channel::{BoxError, Turn};
///
/// async fn agent(turn: Turn) -> Result<(), BoxError> {
///     let answer = my_model(turn.session_key().as_str(), &turn.prompt()).await;
///     turn.reply(answer).await?;
///     Ok(())
/// }
/// # async fn my_model(_: &str, _: &str) -> String { String::new() }
/// ```
#[derive(Clone)]
pub struct Turn(Arc<Parts>);

/// What started a [`Turn`], which decides where its reply goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TurnKind {
    /// A message. The reply goes to its chat.
    Message,
    /// Another session, with `sessions_send`. The reply goes back to that session.
    Session,
    /// The relay. The reply is a suggestion for the owner, and the turn can send nothing.
    Relay,
}

/// The parts of a turn.
#[derive(TypedBuilder)]
#[builder(
    builder_type(name = TurnBuilder, vis = "pub", doc = "Makes a [`Turn`], for your own channel."),
    builder_method(vis = "pub(self)"),
    build_method(into = Turn, vis = "pub"),
    doc
)]
pub struct Parts {
    /// The channel that performs the turn's actions. The turn does not keep it alive.
    channel: Weak<dyn Channel>,
    /// Unique on the account, and the same on every attempt.
    #[builder(setter(into))]
    id: String,
    /// The channel and the account. The turn adds the rest.
    context: HookContext,
    /// Its agent and session.
    route: Route,
    /// The messages that it answers, oldest first.
    messages: Vec<Arc<Message>>,
    /// The hooks around its tool calls.
    hooks: Arc<dyn HookRegistry>,
    /// Unanswered messages from before it.
    #[builder(default)]
    history: Vec<Arc<Message>>,
    /// The host's own text for the agent.
    #[builder(default)]
    added_context: Vec<String>,
    /// Counted from 1.
    #[builder(default = 1)]
    attempt: u32,
    /// The host's tools.
    #[builder(default)]
    tools: Arc<[Tool]>,
    /// Limits the tools and the actions that it may call.
    #[builder(default)]
    tool_policy: Option<ToolPolicy>,
    /// Times its tool calls.
    #[builder(default = Arc::new(SystemClock))]
    clock: Arc<dyn Clock>,
    /// What another session said, if that is what started it.
    #[builder(default)]
    session_message: Option<SessionMessage>,
    /// Makes it a relay turn, with these instructions for the model. That seals it.
    #[builder(default)]
    instructions: Option<String>,
    /// Whether it can send nothing. Its replies are only collected.
    #[builder(default)]
    sealed: bool,
    #[builder(default, setter(skip))]
    collected: Mutex<Vec<String>>,
    #[builder(default, setter(skip))]
    follow_up: Option<Arc<Flag>>,
    #[builder(default, setter(skip))]
    actions_taken: AtomicU32,
    #[builder(default, setter(skip))]
    has_replied: AtomicBool,
}

impl From<Parts> for Turn {
    fn from(mut parts: Parts) -> Self {
        parts.sealed |= parts.instructions.is_some();
        parts.context = parts.context.with_route(&parts.route);
        if let Some(message) = parts.messages.last() {
            parts.context = parts.context.with_message(message);
        }
        Self(Arc::new(parts))
    }
}

impl Turn {
    /// Starts making a turn. Only a [`Channel`] of your own needs this.
    pub fn builder() -> TurnBuilder {
        Parts::builder()
    }

    /// Identifies the turn on its account, across attempts. Key your own side effects by it.
    #[must_use]
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// What started it.
    #[must_use]
    pub fn kind(&self) -> TurnKind {
        match (&self.0.instructions, &self.0.session_message) {
            (Some(_), _) => TurnKind::Relay,
            (None, Some(_)) => TurnKind::Session,
            (None, None) => TurnKind::Message,
        }
    }

    /// Whether an owner or host code started it, with nobody else's text in what it is asked.
    #[must_use]
    pub fn is_trusted(&self) -> bool {
        match &self.0.session_message {
            Some(message) => message.is_trusted,
            None => self.message().is_some_and(|message| message.from_owner),
        }
    }

    /// Whether to keep it out of the session's lasting transcript: it brings an outsider's text
    /// into a session that is not theirs.
    #[must_use]
    pub fn is_ephemeral(&self) -> bool {
        self.0.sealed && self.0.session_message.is_some()
    }

    /// What another session said, if that is what started it.
    #[must_use]
    pub fn session_message(&self) -> Option<&SessionMessage> {
        self.0.session_message.as_ref()
    }

    /// The session, whose transcript is the host's to keep.
    #[must_use]
    pub fn session_key(&self) -> &SessionKey {
        &self.0.route.session_key
    }

    /// The agent that should answer.
    #[must_use]
    pub fn agent_id(&self) -> &AgentId {
        &self.0.route.agent_id
    }

    /// The rule that chose the session.
    #[must_use]
    pub fn matched_by(&self) -> MatchedBy {
        self.0.route.matched_by
    }

    /// The account that it runs on.
    #[must_use]
    pub fn account(&self) -> &AccountId {
        &self.0.context.account
    }

    /// Its channel, account, chat, sender, agent and session, as hooks see them.
    #[must_use]
    pub fn context(&self) -> &HookContext {
        &self.0.context
    }

    /// The message that it answers: the last, if there are several. A session's turn has none.
    #[must_use]
    pub fn message(&self) -> Option<&Message> {
        self.0.messages.last().map(|message| &**message)
    }

    /// All the messages that it answers, oldest first. They have one sender and one chat.
    #[must_use]
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.0.messages
    }

    /// The bodies of those messages, one to a line, or else what the other session said. Give a
    /// model [`prompt`](Self::prompt) instead.
    #[must_use]
    pub fn body(&self) -> String {
        if let Some(message) = self.session_message().filter(|_| self.0.messages.is_empty()) {
            return message.text.clone();
        }
        self.0.messages.iter().map(|message| message.body()).collect::<Vec<_>>().join("\n")
    }

    /// Earlier messages in the chat that started no turn, oldest first.
    #[must_use]
    pub fn history(&self) -> &[Arc<Message>] {
        &self.0.history
    }

    /// What `before_agent_start` hooks added.
    #[must_use]
    pub fn added_context(&self) -> &[String] {
        &self.0.added_context
    }

    /// 1, or more if it has failed or been cut short before. Its earlier sends are not repeated.
    #[must_use]
    pub fn attempt(&self) -> u32 {
        self.0.attempt
    }

    /// Whether another message is waiting for this session on this account.
    #[must_use]
    pub fn has_follow_up(&self) -> bool {
        self.0.follow_up.as_ref().is_some_and(|flag| flag.is_raised())
    }

    /// Completes when [`has_follow_up`](Self::has_follow_up) holds. Race it against slow work.
    pub async fn follow_up(&self) {
        match &self.0.follow_up {
            Some(flag) => flag.raised().await,
            None => std::future::pending().await,
        }
    }

    /// The turn as text for a model, with every untrusted field escaped and fenced.
    #[must_use]
    pub fn prompt(&self) -> String {
        let mut prompt = Prompt::new();
        self.0.added_context.iter().for_each(|text| prompt.context(text));
        prompt.history(&self.0.history);
        self.0.messages.iter().for_each(|message| prompt.message(message, self.0.sealed));
        self.0.session_message.iter().for_each(|message| prompt.session_message(message));
        self.0.instructions.iter().for_each(|text| prompt.instructions(text));
        prompt.finish()
    }

    /// Starts fetching an attachment of one of the turn's messages.
    ///
    /// # Errors
    /// If it is over `mediaMaxMb` or view-once, or the transport fails.
    pub async fn download(&self, media: &Media) -> Result<Download, MediaError> {
        let channel = self.0.channel.upgrade().ok_or(MediaError::NotRunning)?;
        channel.download(self.account(), media).await
    }

    /// Gives a turn that nobody else holds yet the flag behind [`follow_up`](Self::follow_up).
    pub(crate) fn with_follow_up(mut self, flag: &Arc<Flag>) -> Self {
        if let Some(parts) = Arc::get_mut(&mut self.0) {
            parts.follow_up = Some(Arc::clone(flag));
        }
        self
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut turn = f.debug_struct("Turn");
        turn.field("id", &self.0.id).field("attempt", &self.0.attempt).finish_non_exhaustive()
    }
}

impl fmt::Debug for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parts").finish_non_exhaustive()
    }
}
