//! What an extension may know of the account that it works for.

use std::fmt;

use crate::{
    AccountId, Address, AgentId, Peer, SessionKey,
    config::RelayConfig,
    hooks::HookContext,
    whatsapp::{CHANNEL_ID, rules::Rules},
};

/// The account that an extension is working for, under the config now in force.
#[derive(Clone, Copy)]
pub struct AccountView<'a> {
    pub(crate) id: &'a AccountId,
    pub(crate) rules: &'a Rules,
    pub(crate) max_text: usize,
}

impl AccountView<'_> {
    /// The context for an event on it.
    #[must_use]
    pub fn context(&self) -> HookContext {
        HookContext::new(CHANNEL_ID, self.id.clone())
    }

    /// Who gets its notices: the first of `owners`, or else the self-chat if that is on.
    #[must_use]
    pub fn owner(&self) -> Option<Address> {
        self.rules.policy.first_owner().cloned()
    }

    /// Its `relay` block.
    #[must_use]
    pub fn relay(&self) -> &RelayConfig {
        &self.rules.policy.settings.relay
    }

    /// The agent of chats that no binding covers.
    #[must_use]
    pub fn default_agent(&self) -> AgentId {
        self.rules.config.default_agent()
    }

    /// The key of a person's own session with `agent`.
    #[must_use]
    pub fn direct_session(&self, agent: &AgentId, person: &Peer) -> SessionKey {
        self.rules.from_config.direct_session(agent, person)
    }

    /// The length, in UTF-16 units, past which a text is split.
    #[must_use]
    pub fn text_limit(&self) -> usize {
        self.rules.policy.settings.text_chunk_limit.min(self.max_text)
    }
}

impl fmt::Debug for AccountView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AccountView").field(self.id).finish()
    }
}
