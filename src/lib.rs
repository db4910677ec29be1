//! Connects AI agents to WhatsApp. The channel decides who may speak, picks the session, routes a
//! quoted reply back to the session that sent the message, and relays strangers to the owner.
//!
//! A host gives [`WhatsAppChannel::builder`] a [`Config`], a [`store`] and a [`WhatsAppTransport`],
//! and starts it with an [`Agent`], which is any async closure over a [`Turn`]:
//!
//! ```
//! use wa_channel::whatsapp::transport::InboundMessage;
//! use wa_channel::{Turn, sim::Simulation, store::MemoryStore};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), wa_channel::BoxError> {
//! let config = r#"{ channels: { whatsapp: { allowFrom: ["+15550000002"] } } }"#;
//! // A builder that has a simulated transport and clock.
//! let sim = Simulation::new()?;
//! let channel = sim.channel(MemoryStore::new()).config(config.parse()?).build()?;
//! let agent = async |turn: Turn| {
//!     turn.reply(format!("You said: {}", turn.body())).await?;
//!     Ok(())
//! };
//! let running = channel.start(agent).await?;
//!
//! let phone = sim.transport(&Default::default());
//! phone.receive([InboundMessage::new("M1".parse()?, "+15550000002".parse()?, "hello")]);
//! sim.settle().await;
//! assert_eq!(phone.sent().len(), 1);
//! running.stop().await;
//! # Ok(()) }
//! ```
//!
//! Each of five traits has a ready implementation, and can be replaced or used alone.
//!
//! | trait | decides | ours |
//! | --- | --- | --- |
//! | [`Channel`] | how messages become turns, and actions become sends | [`WhatsAppChannel`] |
//! | [`HookRegistry`] | who watches and edits what passes | [`Hooks`] |
//! | [`SessionKeyResolver`] | which agent and session a chat belongs to | [`routing::ConfigResolver`] |
//! | [`ThreadBindingStore`] | which session sent a quoted message | the types in [`store`] |
//! | [`MessageAction`] | what an agent's `message` tool can do | [`actions`] |
//!
//! Times, streams and JSON values come from [`chrono`], [`futures`] and [`serde_json`], which are
//! re-exported.
//!
//! The features `web` and `cloud` add transports for a linked device and for the Cloud API. Both are
//! tested only against mocks. The manual is in the package's `docs` folder.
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
pub use whatsapp::{ChannelError, transport::WhatsAppTransport};

// The crates whose types appear in our signatures, so that a host need not match their versions.
pub use {chrono, futures, serde_json};
