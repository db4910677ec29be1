//! Closures that watch what the channel does, or edit and cancel it.
//!
//! The closure's argument type picks the event.
//!
//! ```
//! use wa_channel::hooks::{Dropped, Flow, Hooks, MessageSending};
//!
//! let hooks = Hooks::new();
//! hooks.intercept(async |out: &mut MessageSending| {
//!     Ok(if out.content.contains("sk-") { Flow::cancel("looks like a key") } else { Flow::Continue })
//! });
//! hooks.for_account("work".parse()?).watch(async |dropped: &Dropped| {
//!     println!("{} was dropped: {}", dropped.id, dropped.reason);
//!     Ok(())
//! });
//! # Ok::<(), wa_channel::IdError>(())
//! ```

mod closures;
mod codes;
mod dispatcher;
mod events;
mod registry;

pub use closures::{HookId, Hooks};
pub use codes::{DeliveryStatus, DropReason, LinkState, NoteCode};
pub(crate) use dispatcher::{AnyWatched, Dispatcher, nested, nesting};
pub use events::{
    AfterToolCall, BeforeAgentStart, BeforeToolCall, CommandTaken, Deleted, Dropped, Edited, Event,
    HookContext, Intercepted, LinkChanged, MessageReceived, MessageSending, MessageSent, Note,
    Reacted, Relayed, SessionStart, Spawned, StatusChanged, Voted, Watched,
};
pub use registry::{Flow, HookRegistry};
