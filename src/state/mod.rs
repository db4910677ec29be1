//! Stored state: the trait that a back end implements, and typed access over it.

mod cluster;
mod guarded;
mod salvage;
mod store;
mod typed;

pub use cluster::{Cluster, Holder, Lease, Node, Share};
pub(crate) use guarded::{Guarded, guarded};
pub(crate) use salvage::{Flaw, Salvage, Unreadable};
pub use store::{Batch, Condition, Entry, StateStore, Write};
pub(crate) use typed::{Changes, Key, State, encode, entries};
