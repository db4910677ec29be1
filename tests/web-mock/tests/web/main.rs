//! The linked-device transport, on the real client, against the mock.

mod channel;
mod link;
mod linking;
mod media;
mod polls;
mod receiving;
mod secrecy;
mod sending;
mod support;
mod timers;
