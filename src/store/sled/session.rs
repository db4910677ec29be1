//! A binding's session key, less what the binding's other fields already say.
//!
//! sled holds a value of up to 22 bytes without an allocation. A usual binding then fits, which
//! makes it quicker to read from disk, and keeps several times as many in the cache.

use serde::{Deserialize, Serialize};

use super::errors::{Result, damaged};
use crate::{
    AgentId, SessionKey,
    bindings::{BindingKey, ThreadBinding},
};

/// Stored by position, so a new form goes at the end.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Session<'a> {
    Other(&'a str),
    Main,
    Direct,
    AccountDirect,
    Group,
}

impl<'a> Session<'a> {
    pub(super) fn of(binding: &'a ThreadBinding) -> Self {
        let text = binding.session_key.as_str();
        let fits = |form: &Self| {
            let mut parts = form.parts(&binding.key, &binding.agent_id).into_iter();
            parts.try_fold(text, |rest, part| rest.strip_prefix(part)) == Some("")
        };
        let forms = [Self::Direct, Self::Main, Self::AccountDirect, Self::Group];
        forms.into_iter().find(fits).unwrap_or(Self::Other(text))
    }

    pub(super) fn key(self, key: &BindingKey, agent: &AgentId) -> Result<SessionKey> {
        self.parts(key, agent).concat().parse().map_err(damaged)
    }

    fn parts(self, key: &'a BindingKey, agent: &'a AgentId) -> [&'a str; 7] {
        let ([start, end], agent) = (key.chat.display_parts(), agent.as_str());
        match self {
            Self::Other(text) => [text, "", "", "", "", "", ""],
            Self::Main => ["agent:", agent, ":main", "", "", "", ""],
            Self::Direct => ["agent:", agent, ":whatsapp:", "", "dm:", start, end],
            Self::AccountDirect => {
                ["agent:", agent, ":whatsapp:", key.account_id.as_str(), ":dm:", start, end]
            }
            Self::Group => ["agent:", agent, ":whatsapp:", "", "group:", start, end],
        }
    }
}
