//! Host code speaking as a session.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use super::{ActionRequest, Channel};
use crate::{
    AccountId, AgentId, SessionKey,
    actions::{Action, SendError, Sent, Target},
};

/// A handle through which a job or any other host code sends. A quoted reply reaches its session.
///
/// It does not keep the channel alive, so a hook may hold one.
///
/// ```
/// # async fn nudge(standup: wa_channel::Session) -> Result<(), wa_channel::SendError> {
/// standup.once("standup-2027-01-04").send("+15550000002", "What did you ship?").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Session {
    channel: Weak<dyn Channel>,
    /// Every request is this one, with its own action.
    template: ActionRequest,
}

impl Session {
    /// Speaks as `key` on the channel's default account.
    #[must_use]
    pub fn new(channel: &Arc<dyn Channel>, key: SessionKey) -> Self {
        Self {
            channel: Arc::downgrade(channel),
            template: ActionRequest::new(key, Action::text("")),
        }
    }

    /// The session's key.
    #[must_use]
    pub fn key(&self) -> &SessionKey {
        &self.template.session
    }

    /// The same session on another account.
    #[must_use]
    pub fn on_account(&self, account: AccountId) -> Self {
        self.with(|request| request.account = Some(account))
    }

    /// The same session, with quoted replies going to this agent.
    #[must_use]
    pub fn as_agent(&self, agent: AgentId) -> Self {
        self.with(|request| request.agent = Some(agent))
    }

    /// The same session, for one send that must not happen twice.
    ///
    /// For 30 days, a send under the same key on the same account sends nothing and gets the first
    /// one's result. A send of which certainly nothing left frees its key.
    #[must_use]
    pub fn once(&self, idempotency_key: impl Into<String>) -> Self {
        self.with(|request| request.idempotency_key = Some(idempotency_key.into()))
    }

    /// A new session, `child`, which the first message that it sends opens.
    ///
    /// When a quote of that message gives it its first turn, `session_start` names this session as
    /// its parent. Its sends are refused if the config would not bind them.
    #[must_use]
    pub fn spawn(&self, child: SessionKey) -> Self {
        self.with(|request| {
            request.agent =
                request.agent.take().or_else(|| child.agent()).or_else(|| request.session.agent());
            request.parent = Some(std::mem::replace(&mut request.session, child));
        })
    }

    /// Gives another session a turn with trusted text. See [`Action::sessions_send`].
    ///
    /// # Errors
    /// If it cannot be stored.
    pub async fn sessions_send(
        &self,
        to: SessionKey,
        text: impl Into<String>,
    ) -> Result<(), SendError> {
        self.perform(Action::sessions_send(to, text)).await.map(drop)
    }

    /// Sends Markdown.
    ///
    /// # Errors
    /// If it is refused or does not complete.
    pub async fn send(
        &self,
        to: impl Into<Target>,
        markdown: impl Into<String>,
    ) -> Result<Sent, SendError> {
        self.perform(Action::text(markdown).to(to)).await
    }

    /// Performs any action. It must name its chat.
    ///
    /// # Errors
    /// If it is refused or does not complete.
    pub async fn perform(&self, action: Action) -> Result<Sent, SendError> {
        let channel = self.channel.upgrade().ok_or(SendError::NotRunning)?;
        channel.perform(ActionRequest { action, ..self.template.clone() }).await
    }

    fn with(&self, change: impl FnOnce(&mut ActionRequest)) -> Self {
        let mut session = self.clone();
        change(&mut session.template);
        session
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(self.key()).finish()
    }
}
