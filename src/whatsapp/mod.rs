//! WhatsApp itself: the transport trait, the wire format, the access policy and the channel.

pub mod format;
