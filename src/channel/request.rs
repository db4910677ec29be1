//! An action, with who is asking for it.

use std::sync::Arc;

use crate::{AccountId, AgentId, SessionKey, actions::Action, message::Message};

/// What [`Channel::perform`](super::Channel::perform) takes. `Turn` and `Session` make these.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ActionRequest {
    /// What to do.
    pub action: Action,
    /// The session that is speaking, and that a quoted reply will reach.
    pub session: SessionKey,
    /// That session's agent. Unless set: the one that its key names, else the default agent.
    pub agent: Option<AgentId>,
    /// The account to use. The default account unless set.
    pub account: Option<AccountId>,
    /// A repeat of this key on the account sends nothing, and gets the first request's result.
    pub idempotency_key: Option<String>,
    /// Set when a turn is asking, which limits whom it may write to. Otherwise host code is.
    pub turn: Option<TurnOrigin>,
    /// The session that is spawning `session` with this action.
    pub parent: Option<SessionKey>,
    /// Set for what the channel itself sends, which needs no gate and no listing.
    pub(crate) is_notice: bool,
    /// Set if it was made on another node, where its `send_deadline` began.
    pub(crate) deadline: Option<chrono::DateTime<chrono::Utc>>,
}

impl ActionRequest {
    /// A request from host code.
    #[must_use]
    pub fn new(session: SessionKey, action: Action) -> Self {
        let (agent, account, idempotency_key, turn, parent) = (None, None, None, None, None);
        Self {
            action,
            session,
            agent,
            account,
            idempotency_key,
            turn,
            parent,
            is_notice: false,
            deadline: None,
        }
    }
}

/// The turn behind an [`ActionRequest`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TurnOrigin {
    /// The messages that it answers, oldest first.
    pub messages: Vec<Arc<Message>>,
    /// Whether it has sent text to its own chat before.
    pub has_replied: bool,
    /// Whether an owner or host code started it.
    pub is_trusted: bool,
    /// How many sessions passed on the message that started it.
    pub hops: u8,
}

impl TurnOrigin {
    pub(crate) fn message(&self) -> Option<&Message> {
        self.messages.last().map(|message| &**message)
    }
}
