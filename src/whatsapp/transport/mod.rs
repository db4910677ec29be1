//! The trait between the channel and a socket, and what crosses it.

mod capabilities;
mod inbound;
mod outbound;

use std::sync::Arc;

use async_trait::async_trait;
pub use capabilities::{Capabilities, Pacing, Rate};
use futures::stream::BoxStream;
pub use inbound::{Ack, Connection, Inbound, InboundMessage, Receipt, TransportEvent};
pub use outbound::{MessageRef, Outgoing, OutgoingMedia, Payload, Signal};

use crate::{Address, MessageId, TransportError};

/// An attachment's bytes, as a transport fetches them.
pub type ByteStream = BoxStream<'static, Result<Vec<u8>, TransportError>>;

/// One account's link to WhatsApp. Only [`connect`](Self::connect) and [`send`](Self::send) are
/// required. Whatever a transport cannot do is an error, never a quiet success.
///
/// ```
/// use wa_channel::whatsapp::transport::{Connection, Outgoing, WhatsAppTransport};
/// use wa_channel::{MessageId, TransportError, async_trait};
///
/// struct ListenOnly;
///
/// #[async_trait]
/// impl WhatsAppTransport for ListenOnly {
///     async fn connect(&self) -> Result<Connection, TransportError> {
///         Ok(Connection::new(futures::stream::pending()))
///     }
///
///     async fn send(&self, _: Outgoing) -> Result<MessageId, TransportError> {
///         Err(TransportError::unsupported("sending"))
///     }
/// }
/// ```
#[async_trait]
pub trait WhatsAppTransport: Send + Sync {
    /// Opens the link. The channel calls it when the account starts, and again after the last
    /// connection's stream has ended and been dropped.
    async fn connect(&self) -> Result<Connection, TransportError>;

    /// Sends one message, and returns its id once the server has accepted it.
    ///
    /// It must not retry by itself. Calls for different chats overlap.
    async fn send(&self, message: Outgoing) -> Result<MessageId, TransportError>;

    /// What it can carry, and how fast. By default: text, at a cautious pace.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// A fresh id, if the sender may choose ids. The channel then records the id before it sends,
    /// and repeats a doubtful send under the same id.
    fn new_message_id(&self) -> Option<MessageId> {
        None
    }

    /// The part of `id` that all ids of the same message share, where one can have several. A quote
    /// or a reaction whose id is unknown is then matched by this, within its chat.
    fn id_token(&self, id: &MessageId) -> Option<MessageId> {
        let _ = id;
        None
    }

    /// Sends a read receipt or a typing signal.
    async fn signal(&self, signal: Signal) -> Result<(), TransportError> {
        let _ = signal;
        Err(TransportError::unsupported("signals"))
    }

    /// Fetches the attachment that it gave [this handle](crate::message::Media::with_handle).
    async fn download(&self, handle: &str) -> Result<ByteStream, TransportError> {
        let _ = handle;
        Err(TransportError::unsupported("downloads"))
    }

    /// The address under which WhatsApp knows a number, or `None` if it has no account. The
    /// channel asks before a first contact.
    async fn look_up(&self, number: &Address) -> Result<Option<Address>, TransportError> {
        let _ = number;
        Err(TransportError::unsupported("lookups"))
    }

    /// Finishes any writes, after the connection is dropped and before the socket lock is freed.
    async fn close(&self) {}
}

#[async_trait]
impl<T: WhatsAppTransport + ?Sized> WhatsAppTransport for Arc<T> {
    async fn connect(&self) -> Result<Connection, TransportError> {
        T::connect(self).await
    }

    async fn send(&self, message: Outgoing) -> Result<MessageId, TransportError> {
        T::send(self, message).await
    }

    fn capabilities(&self) -> Capabilities {
        T::capabilities(self)
    }

    fn new_message_id(&self) -> Option<MessageId> {
        T::new_message_id(self)
    }

    fn id_token(&self, id: &MessageId) -> Option<MessageId> {
        T::id_token(self, id)
    }

    async fn signal(&self, signal: Signal) -> Result<(), TransportError> {
        T::signal(self, signal).await
    }

    async fn download(&self, handle: &str) -> Result<ByteStream, TransportError> {
        T::download(self, handle).await
    }

    async fn look_up(&self, number: &Address) -> Result<Option<Address>, TransportError> {
        T::look_up(self, number).await
    }

    async fn close(&self) {
        T::close(self).await;
    }
}
