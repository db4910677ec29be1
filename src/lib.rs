//! Connects AI agents to WhatsApp.
#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod address;
mod error;
mod host;
mod id;
mod json;
#[cfg(doctest)]
mod manual;
mod peer;
mod session_key;
mod state;
mod sync;
mod telemetry;

pub mod actions;
pub mod admin;
pub mod bindings;
pub mod channel;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "cloud")]
pub mod cloud;
pub mod config;
pub mod hooks;
pub mod message;
pub mod relay;
pub mod routing;
pub mod runtime;
pub mod sim;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "web")]
pub mod web;
pub mod whatsapp;

pub use actions::{Action, MessageAction, SendError, Sent};
pub use address::{Address, AddressError, AddressKind};
pub use async_trait::async_trait;
pub use bindings::ThreadBindingStore;
pub use channel::{Agent, Channel, Session, Turn};
pub use config::Config;
pub use error::{BoxError, StoreError, StoreErrorKind, TransportError, TransportErrorKind};
pub use hooks::{Flow, HookRegistry, Hooks};
pub use host::{ChannelBuilder, Running, WhatsAppChannel};
pub use id::{AccountId, AgentId, IdError, MessageId};
pub use peer::Peer;
pub use routing::SessionKeyResolver;
pub use session_key::SessionKey;
pub use whatsapp::transport::WhatsAppTransport;
