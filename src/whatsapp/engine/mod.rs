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
mod lifecycle;
mod link;
mod media;
mod pacing;
mod receipts;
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
pub(crate) use sending::perform;
pub(crate) use shared::{CHANNEL_ID, Options, Parts, Shared};
