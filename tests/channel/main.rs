//! How the channel behaves, seen through its public API and its binary.

mod actions;
mod addresses;
mod admission;
mod auto_traits;
mod baileys;
mod config;
mod groups;
mod harness;
mod hooks;
mod identity;
mod lock;
mod properties;
mod replaceable;
mod replay;
mod routing;
mod sending;
mod threads;
mod threads_more;
mod tools;
mod transports;
mod turns;
mod wire;
