//! The trait that maps an origin to a session.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{AccountId, AgentId, Peer, SessionKey};

/// Maps where a message came from to an agent and a session. It must not block.
///
/// ```
/// use wa_channel::routing::{MatchedBy, Origin, Route, SessionKeyResolver};
/// use wa_channel::{SessionKey, WhatsAppChannel};
///
/// /// Puts every chat in its agent's `main` session.
/// struct OneSession;
///
/// impl SessionKeyResolver for OneSession {
///     fn resolve(&self, origin: &Origin<'_>) -> Route {
///         let agent = origin.agent.cloned().unwrap_or_default();
///         Route::new(agent.clone(), SessionKey::main(&agent), MatchedBy::Default)
///     }
/// }
///
/// let builder = WhatsAppChannel::builder().resolver(OneSession);
/// ```
pub trait SessionKeyResolver: Send + Sync {
    /// The route of a message that quotes nothing. If the origin names an agent, the route is the
    /// one that the message would take under that agent.
    fn resolve(&self, origin: &Origin<'_>) -> Route;

    /// Whether `session` belongs to particular chats, so that a quote must not take others into
    /// it. By default these are the `main`, DM and group keys. Override it if you make other keys.
    fn is_private(&self, session: &SessionKey) -> bool {
        session.is_conversation()
    }
}

impl<T: SessionKeyResolver + ?Sized> SessionKeyResolver for Arc<T> {
    fn resolve(&self, origin: &Origin<'_>) -> Route {
        T::resolve(self, origin)
    }

    fn is_private(&self, session: &SessionKey) -> bool {
        T::is_private(self, session)
    }
}

/// Where a message came from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Origin<'a> {
    /// The account that received it.
    pub account: &'a AccountId,
    /// The group, or in a direct chat the sender.
    pub chat: &'a Peer,
    /// Who wrote it.
    pub sender: &'a Peer,
    /// Whether the sender is an owner, or typed it in the self-chat.
    pub from_owner: bool,
    /// An agent to use in place of the one that the bindings give.
    pub agent: Option<&'a AgentId>,
}

impl<'a> Origin<'a> {
    /// A direct message from somebody who is not an owner.
    #[must_use]
    pub fn direct(account: &'a AccountId, sender: &'a Peer) -> Self {
        Self::in_chat(account, sender, sender)
    }

    /// A message in any chat from somebody who is not an owner.
    #[must_use]
    pub fn in_chat(account: &'a AccountId, chat: &'a Peer, sender: &'a Peer) -> Self {
        Self { account, chat, sender, from_owner: false, agent: None }
    }
}

/// Where a message goes, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Route {
    /// The agent.
    pub agent_id: AgentId,
    /// The session.
    pub session_key: SessionKey,
    /// The rule that chose them.
    pub matched_by: MatchedBy,
}

impl Route {
    /// A route.
    #[must_use]
    pub fn new(agent_id: AgentId, session_key: SessionKey, matched_by: MatchedBy) -> Self {
        Self { agent_id, session_key, matched_by }
    }
}

/// The rule that chose a [`Route`]. It displays as `binding.peer`, `thread-binding` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MatchedBy {
    /// A quote of a message that the session sent.
    #[serde(rename = "thread-binding")]
    ThreadBinding,
    /// A binding for this person or group.
    #[serde(rename = "binding.peer")]
    Peer,
    /// A binding for every chat of this kind.
    #[serde(rename = "binding.peer.wildcard")]
    PeerWildcard,
    /// A binding for this account.
    #[serde(rename = "binding.account")]
    Account,
    /// A binding for every account.
    #[serde(rename = "binding.channel")]
    Channel,
    /// No binding.
    #[serde(rename = "default")]
    Default,
}

impl fmt::Display for MatchedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
