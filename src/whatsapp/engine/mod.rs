//! The running channel.
//!
//! In: `link` → `intake` → `admission` → `turns` → `attempt`.
//! Out: `sending` → `audience` → `compose` → `delivery` → `transmit`.

mod account;
mod accounts;
mod admission;
mod attempt;
mod audience;
mod compose;
mod delivery;
mod first_contact;
mod health;
mod intake;
mod jobs;
mod lifecycle;
mod link;
mod loop_guard;
mod media;
mod pacing;
mod posting;
mod receipts;
mod requests;
mod sending;
mod shared;
mod tasks;
mod transmit;
mod turns;

pub(crate) use account::STOP_DEADLINE;
pub use accounts::AccountSetup;
pub(crate) use accounts::{Engine, Transports};
pub use health::AccountHealth;
pub(crate) use media::download;
pub(crate) use requests::{perform, post};
pub(crate) use shared::{Options, Parts, Shared};
