//! What an extension implements, and what it is given.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;
use typed_builder::TypedBuilder;

use super::{AccountView, Ledger};
use crate::{
    Address, Agent, BoxError, Peer, SendError, Sent, SessionKey, StoreError, config::ToolPolicy,
    message::Message, routing::Route,
};

/// A workflow that can take direct messages away from the agent.
#[async_trait]
pub trait Extension: Send + Sync {
    /// Marks its jobs in the store, so it must not change between releases.
    fn name(&self) -> &str;

    /// Whether it is offered direct messages that the policy does not admit. Such a message never
    /// reaches the agent as an ordinary turn, and its sender gets no pairing code.
    fn takes_strangers(&self, account: &AccountView<'_>) -> bool {
        let _ = account;
        false
    }

    /// Looks at a direct message, and says whether it has taken it over.
    ///
    /// The account's intake waits for this, so it must do nothing but use `ledger`. It may be asked
    /// about one message twice, and then only one of the two ledgers is committed.
    async fn claim(
        &self,
        arrival: &Arrival<'_>,
        ledger: &mut Ledger<'_>,
    ) -> Result<bool, StoreError>;

    /// Runs a job that it queued. The ledger that it returns is committed as the job ends. After an
    /// error or a crash the job runs again, as a turn would.
    async fn run<'a>(&self, job: &Job, desk: &'a dyn Desk) -> Result<Ledger<'a>, BoxError> {
        let _ = job;
        Ok(desk.ledger().await)
    }
}

/// Something that has happened in a direct chat. It is no duplicate, and is not stale.
#[derive(Debug)]
#[non_exhaustive]
pub struct Arrival<'a> {
    /// The account.
    pub account: AccountView<'a>,
    /// The person whose chat it is.
    pub person: &'a Peer,
    /// Who wrote it.
    pub standing: Standing,
    /// The message. For a reaction, its text is the emoji.
    pub message: &'a Arc<Message>,
    /// Whether it is a reaction.
    pub is_reaction: bool,
    /// The session that sent the message which it quotes or reacts to, if we sent that to this chat.
    pub about: Option<&'a SessionKey>,
    /// For a stranger: what they wrote earlier while the chat was paused, or too long ago.
    pub history: &'a [Arc<Message>],
}

/// Who is behind an [`Arrival`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// An owner, writing to the agent.
    Owner,
    /// Somebody else whom the policy admits.
    Contact,
    /// Somebody whom it does not.
    Stranger,
    /// The owner, writing to this person from the phone. It cannot be claimed, only noted.
    OwnerOnPhone,
}

/// An [`Errand`](super::Errand) whose time has come.
#[derive(Debug)]
#[non_exhaustive]
pub struct Job {
    /// The errand's data.
    pub data: Value,
    /// The agent and the session that it runs in.
    pub route: Route,
    /// The errand's messages.
    pub messages: Vec<Arc<Message>>,
    /// The errand's history.
    pub history: Vec<Arc<Message>>,
    /// Counted from 1.
    pub attempt: u32,
}

/// What a running [`Job`] can do.
#[async_trait]
pub trait Desk: Send + Sync {
    /// The account.
    fn account(&self) -> AccountView<'_>;

    /// Opens the job's ledger. The account's intake waits while it is open, so open it last.
    async fn ledger(&self) -> Ledger<'_>;

    /// Gives an agent the job as a relay turn, behind the session's own turns, and returns its
    /// reply. A turn that fails, is cancelled or takes too long gives a note and no reply.
    ///
    /// # Errors
    /// [`SendError::NotRunning`] if the account began to stop first. Pass that on.
    async fn ask(&self, brief: Brief) -> Result<Option<String>, SendError>;

    /// Sends `text` exactly as it is, whatever the gates and `sendTo` say, once for each `key`.
    /// Hooks and `observeOnly` still apply.
    async fn send(&self, to: &Address, text: &str, key: &str) -> Result<Sent, SendError>;
}

/// What [`Desk::ask`] tells the agent.
#[derive(Clone, TypedBuilder)]
pub struct Brief {
    /// What the model must do. It must hold nobody else's text.
    #[builder(setter(into))]
    pub(crate) instructions: String,
    /// The host's tools that it may call. None unless set.
    #[builder(default)]
    pub(crate) tools: Option<ToolPolicy>,
    /// Who takes the turn. The channel's agent unless set.
    #[builder(default)]
    pub(crate) agent: Option<Arc<dyn Agent>>,
    /// How long the agent may take.
    #[builder(default = Duration::from_secs(300))]
    pub(crate) deadline: Duration,
}

impl fmt::Debug for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Brief").field("instructions", &self.instructions).finish_non_exhaustive()
    }
}
