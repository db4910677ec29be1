//! The owner relay, owner control and messages between sessions, seen through the public API.

#[allow(dead_code, reason = "it is shared with other tests")]
#[path = "../channel/harness.rs"]
mod harness;
#[allow(dead_code, reason = "it is shared with other tests")]
#[path = "../channel/wire.rs"]
mod wire;

mod admin;
mod agents;
mod answers;
mod cards;
mod commands;
mod delivery;
mod extensions;
mod interleavings;
mod limits;
mod loop_guard;
mod pairing;
mod recycled_numbers;
mod restarts;
mod sessions_send;
mod stage;
mod strangers;
mod takeover;
