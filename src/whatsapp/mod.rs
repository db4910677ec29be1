//! WhatsApp itself: the transport trait, the wire format, the access policy and the socket lock.

mod access;
pub mod baileys;
pub(crate) mod engine;
mod error;
pub mod extension;
pub mod format;
mod lock;
pub(crate) mod records;
mod rules;
pub mod transport;
mod wording;

pub use access::AccessPolicy;
pub use engine::{AccountHealth, AccountSetup};
pub use error::ChannelError;
pub use lock::{LockError, SocketLock};
pub use wording::Wording;

pub(crate) const CHANNEL_ID: &str = "whatsapp";
