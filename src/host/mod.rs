//! Puts the pieces together into the channel that a host builds and runs.

mod builder;
mod channel;
mod running;

pub use builder::ChannelBuilder;
pub use channel::WhatsAppChannel;
pub use running::Running;
