//! The relay as a host sets it up.

use std::{fmt, sync::Arc};

use super::CardWording;
use crate::{Agent, config::ToolPolicy};

/// The owner relay. The default has the built-in relay agent, no tools and English wording.
#[derive(Clone, Default)]
pub struct Relay {
    pub(super) agent: Option<Arc<dyn Agent>>,
    pub(super) tools: Option<ToolPolicy>,
    pub(super) wording: CardWording,
}

impl Relay {
    /// Gives each stranger's messages to `agent` first, in that stranger's own session. Its reply
    /// goes to the main agent as an untrusted note, and the messages are forwarded whatever it says.
    #[must_use]
    pub fn agent(self, agent: impl Agent + 'static) -> Self {
        Self { agent: Some(Arc::new(agent)), ..self }
    }

    /// Lets relay turns call these of the host's tools. They can still send nothing.
    #[must_use]
    pub fn tools(self, tools: ToolPolicy) -> Self {
        Self { tools: Some(tools), ..self }
    }

    /// Replaces what it says to the owner.
    #[must_use]
    pub fn wording(self, wording: CardWording) -> Self {
        Self { wording, ..self }
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("tools", &self.tools).finish_non_exhaustive()
    }
}
