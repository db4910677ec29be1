//! One run of the agent.

mod calling;

use std::{
    fmt,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
};

use typed_builder::TypedBuilder;

use super::{ActionRequest, Channel, Download, MediaError, Tool, TurnOrigin, prompt::Prompt};
use crate::{
    AccountId, AgentId, SessionKey,
    actions::{Action, ActionKind, SendError, Sent},
    config::ToolPolicy,
    hooks::{HookContext, HookRegistry},
    message::{Media, Message},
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
    #[builder(default, setter(skip))]
    follow_up: Option<Arc<Flag>>,
    #[builder(default, setter(skip))]
    actions_taken: AtomicU32,
    #[builder(default, setter(skip))]
    has_replied: AtomicBool,
}

impl From<Parts> for Turn {
    fn from(mut parts: Parts) -> Self {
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

    /// The message that it answers: the last, if `debounceMs` batched several.
    #[must_use]
    pub fn message(&self) -> Option<&Message> {
        self.0.messages.last().map(|message| &**message)
    }

    /// All the messages that it answers, oldest first. They have one sender and one chat.
    #[must_use]
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.0.messages
    }

    /// The bodies of those messages, one to a line. Give a model [`prompt`](Self::prompt) instead.
    #[must_use]
    pub fn body(&self) -> String {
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
        self.0.messages.iter().for_each(|message| prompt.message(message));
        prompt.finish()
    }

    /// Sends Markdown to the chat that the turn came from. `NO_REPLY` and blank text send nothing.
    ///
    /// # Errors
    /// If it is refused or does not complete.
    pub async fn reply(&self, markdown: impl Into<String>) -> Result<Sent, SendError> {
        self.perform(Action::text(markdown)).await
    }

    /// Performs any action, in the turn's own chat unless it names another.
    ///
    /// # Errors
    /// If it is refused or does not complete.
    pub async fn perform(&self, action: Action) -> Result<Sent, SendError> {
        let parts = &*self.0;
        let channel = parts.channel.upgrade().ok_or(SendError::NotRunning)?;
        let is_reply = matches!(action.kind, ActionKind::Send(_)) && action.to.is_none();
        let has_replied = parts.has_replied.load(Relaxed);
        let sequence = parts.actions_taken.fetch_add(1, Relaxed);
        let request = ActionRequest {
            agent: Some(self.agent_id().clone()),
            account: Some(self.account().clone()),
            idempotency_key: Some(Self::action_key(&parts.id, sequence)),
            turn: Some(TurnOrigin { messages: parts.messages.clone(), has_replied }),
            ..ActionRequest::new(self.session_key().clone(), action)
        };
        let sent = channel.perform(request).await?;
        parts.has_replied.fetch_or(is_reply && !sent.ids.is_empty(), Relaxed);
        Ok(sent)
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

    /// The idempotency keys that it has used.
    pub(crate) fn action_keys(&self) -> impl Iterator<Item = String> {
        (0..self.0.actions_taken.load(Relaxed))
            .map(|sequence| Self::action_key(self.id(), sequence))
    }

    /// The same on every attempt, so that a turn that runs again does not repeat its sends.
    fn action_key(id: &str, sequence: u32) -> String {
        format!("turn:{id}:{sequence}")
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
