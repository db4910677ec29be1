//! Reply-quote threads: which session sent each message, so that a quote can find its way back.

mod marks;
mod outcome;
mod router;
mod store;

pub(crate) use marks::Mark;
pub use outcome::{Fallback, Routed};
pub(crate) use router::SessionCheck;
pub use router::ThreadRouter;
pub use store::{BindingKey, ThreadBinding, ThreadBindingStore};

pub use crate::config::ThreadLimits;
