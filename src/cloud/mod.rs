//! A transport on Meta's WhatsApp Cloud API (feature `cloud`).
//!
//! Meta posts what arrives to a [`Webhook`], which you mount in your own HTTP server. Each business
//! number has a [`CloudTransport`], which takes its share of that and sends through the Graph API.
//! It needs a tokio runtime, and has been tested only against a mock.
//!
//! ```no_run
//! use wa_channel::cloud::{CloudTransport, Webhook};
//! use wa_channel::{WhatsAppChannel, store::MemoryStore};
//!
//! let webhook = Webhook::builder("the app secret", "a verify token").build()?;
//! let number = CloudTransport::builder(&webhook, "106540352242922", "the-access-token").build()?;
//! let channel = WhatsAppChannel::builder().transport(number).store(MemoryStore::new()).build()?;
//! // Start the channel, and pass each request for the callback URL to `webhook.handle`.
//! # Ok::<(), wa_channel::BoxError>(())
//! ```

mod changes;
mod content;
mod errors;
mod graph;
mod hosts;
mod people;
mod queues;
mod requests;
mod signature;
mod transport;
mod wamid;
mod webhook;

pub use changes::{Change, NotAWebhook, read_webhook};
pub use errors::SetupError;
pub use transport::{CloudTransport, CloudTransportBuilder};
pub use webhook::{Webhook, WebhookBuilder};
