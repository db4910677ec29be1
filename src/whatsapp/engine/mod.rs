//! The running channel.
//!
//! In: `link` → `intake` → `admission` → `turns` → `attempt`.
//! Out: `sending` → `audience` → `compose` → `delivery` → `transmit`.
//! On a shared store, `conductor` follows the leases, and `mail`, `forwarding` and `asks` carry work
//! between nodes.

mod account;
mod admission;
mod asks;
mod attempt;
mod audience;
mod compose;
mod conductor;
mod delivery;
mod first_contact;
mod forwarding;
mod health;
mod intake;
mod jobs;
mod lifecycle;
mod link;
mod loop_guard;
mod mail;
mod media;
mod pacing;
mod posting;
mod receipts;
mod requests;
mod salvage;
mod sending;
mod session_lock;
mod shared;
mod slots;
mod tasks;
mod transmit;
mod turns;
mod whole;

pub(crate) use account::STOP_DEADLINE;
pub use health::AccountHealth;
pub(crate) use media::download;
pub(crate) use requests::post;
pub(crate) use shared::{Options, Parts, Shared};
pub use slots::AccountSetup;
pub(crate) use slots::Transports;
pub(crate) use whole::Engine;
