//! The trait that dispatches events.

use std::sync::Arc;

use async_trait::async_trait;

use super::Event;

/// Runs the hooks for an event. [`Hooks`](super::Hooks) is the one that takes closures.
///
/// ```
/// use wa_channel::{Flow, HookRegistry, Hooks, WhatsAppChannel, async_trait, hooks::Event};
///
/// struct Logged(Hooks);
///
/// #[async_trait]
/// impl HookRegistry for Logged {
///     async fn dispatch(&self, event: Event<'_>) -> Flow {
///         println!("{} on {}", event.name(), event.context().account);
///         self.0.dispatch(event).await
///     }
/// }
///
/// let builder = WhatsAppChannel::builder().hooks(Logged(Hooks::new()));
/// ```
#[async_trait]
pub trait HookRegistry: Send + Sync {
    /// Runs every hook that applies. The result matters only if the event
    /// [is intercepted](Event::is_intercepted). It must return in bounded time.
    async fn dispatch(&self, event: Event<'_>) -> Flow;
}

#[async_trait]
impl<T: HookRegistry + ?Sized> HookRegistry for Arc<T> {
    async fn dispatch(&self, event: Event<'_>) -> Flow {
        T::dispatch(self, event).await
    }
}

/// What an editing hook decided.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Flow {
    /// Go on, with any edits.
    Continue,
    /// Stop, for this reason. Later hooks do not run.
    Cancel(String),
}

impl Flow {
    /// Stops the action. The reason goes to the caller, never into a chat.
    pub fn cancel(reason: impl Into<String>) -> Self {
        Self::Cancel(reason.into())
    }
}
