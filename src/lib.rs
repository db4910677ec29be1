//! Connects AI agents to WhatsApp.
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod address;
mod error;
mod id;
mod session_key;

pub mod bindings;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
pub mod whatsapp;

pub use address::{Address, AddressError, AddressKind};
pub use error::{BoxError, StoreError, StoreErrorKind};
pub use id::{AccountId, AgentId, IdError, MessageId};
pub use session_key::SessionKey;
