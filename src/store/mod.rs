//! Where the channel keeps its state. A back end implements [`StateStore`] and
//! [`ThreadBindingStore`](crate::bindings::ThreadBindingStore).

mod state;

pub use state::{Batch, Condition, Entry, StateStore, Write};
