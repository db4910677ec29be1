//! Reply-quote threads: which session sent each message, so that a quote can find its way back.

mod router;
mod store;

pub use router::{Fallback, Routed, ThreadRouter};
pub use store::{BindingKey, ThreadBinding, ThreadBindingStore, ThreadLimits};
