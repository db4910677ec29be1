//! How a turn replies and acts.

use std::sync::atomic::Ordering::Relaxed;

use super::{Turn, TurnKind};
use crate::{
    Address, SessionKey,
    actions::{
        Action, ActionKind, Refusal, RefusalReason, SendError, Sent, Target, Text, is_silence,
    },
    channel::{ActionRequest, TurnOrigin},
};

/// A sealed turn's replies are held in memory.
const MAX_COLLECTED: usize = 16;

impl Turn {
    /// Sends Markdown to where the turn came from. `NO_REPLY` and blank text send nothing.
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
        let action = match (plain_reply(&action), self.session_message()) {
            (Some(text), _) if self.0.sealed => return self.collect(&action, text),
            (Some(text), Some(origin)) if self.kind() == TurnKind::Session => {
                Action::sessions_send(origin.from.clone(), text)
            }
            _ => action,
        };
        let is_reply =
            matches!(action.kind, ActionKind::Send(_)) && self.is_own_chat(action.to.as_ref());
        let sent = self.request(ActionRequest::new(self.session_key().clone(), action)).await?;
        self.0.has_replied.fetch_or(is_reply && !sent.ids.is_empty(), Relaxed);
        Ok(sent)
    }

    /// Opens a new session, `child`, with `action`, under this turn's rights. A quote of it reaches
    /// `child`, whose `session_start` names this session as its parent.
    ///
    /// # Errors
    /// As for [`perform`](Self::perform), and if the config would not bind the message.
    pub async fn spawn(&self, child: SessionKey, action: Action) -> Result<Sent, SendError> {
        let (agent, parent) = (child.agent(), Some(self.session_key().clone()));
        self.request(ActionRequest { agent, parent, ..ActionRequest::new(child, action) }).await
    }

    /// What a sealed turn has replied, if anything.
    pub(crate) fn collected(&self) -> Option<String> {
        Some(self.0.collected.lock().join("\n\n")).filter(|text| !text.is_empty())
    }

    /// The idempotency keys that it has used.
    pub(crate) fn action_keys(&self) -> impl Iterator<Item = String> {
        (0..self.0.actions_taken.load(Relaxed)).map(|sequence| self.action_key(sequence))
    }

    pub(crate) fn origin(&self) -> TurnOrigin {
        TurnOrigin {
            messages: self.0.messages.clone(),
            has_replied: self.0.has_replied.load(Relaxed),
            is_trusted: self.is_trusted(),
            hops: self.session_message().map_or(0, |message| message.hops),
        }
    }

    async fn request(&self, mut request: ActionRequest) -> Result<Sent, SendError> {
        if self.0.sealed {
            let detail = "this turn can only reply with text, and its reply is not sent";
            return Err(Refusal::new(RefusalReason::TargetNotAllowed, detail).into());
        }
        let channel = self.0.channel.upgrade().ok_or(SendError::NotRunning)?;
        request.agent.get_or_insert_with(|| self.agent_id().clone());
        request.account = Some(self.account().clone());
        request.idempotency_key = Some(self.action_key(self.0.actions_taken.fetch_add(1, Relaxed)));
        request.turn = Some(self.origin());
        channel.perform(request).await
    }

    fn is_own_chat(&self, target: Option<&Target>) -> bool {
        let (Some(target), Some(message)) = (target, self.message()) else { return true };
        let is_theirs = |to: &Address| message.chat.is_person() && message.sender.is(to);
        target.parse().is_ok_and(|(to, _)| to == message.chat || is_theirs(&to))
    }

    fn collect(&self, action: &Action, text: &str) -> Result<Sent, SendError> {
        action.check()?;
        let mut collected = self.0.collected.lock();
        if collected.len() == MAX_COLLECTED {
            return Err(
                Refusal::invalid(format!("over the limit of {MAX_COLLECTED} replies")).into()
            );
        }
        collected.extend((!is_silence(text)).then(|| text.trim().into()));
        Ok(Sent::default())
    }

    /// The same on every attempt, so that a turn that runs again does not repeat its sends.
    fn action_key(&self, sequence: u32) -> String {
        format!("turn:{}:{sequence}", self.id())
    }
}

fn plain_reply(action: &Action) -> Option<&str> {
    match &action.kind {
        ActionKind::Send(Text { text, attachment: None, .. }) if action.to.is_none() => Some(text),
        _ => None,
    }
}
