//! Conformance suites for your own stores and transports.
//!
//! Call them from a test, on any executor. Like `assert!`, they report a failure by panicking.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod stores;
mod stores_bindings;
mod stores_state;
mod transport;

pub use stores_bindings::check_binding_store;
pub use stores_state::check_state_store;
pub use transport::{FarEnd, check_transport};
