//! Stored state: the trait that a back end implements, and typed access over it.

mod cluster;
mod store;
mod typed;

pub use cluster::{Cluster, Holder, Lease, Node, Share};
pub use store::{Batch, Condition, Entry, StateStore, Write};
pub(crate) use typed::{Changes, Key, State, encode, entries};
