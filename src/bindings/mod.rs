//! Reply-quote threads: which session sent each message, so that a quote can find its way back.

mod store;

pub use store::{BindingKey, ThreadBinding, ThreadBindingStore, ThreadLimits};
