//! The channel's stored state, typed. Each file owns the keys of one kind of record.

pub(crate) mod boot;
pub(crate) mod check;
pub(crate) mod contacts;
pub(crate) mod control;
pub(crate) mod history;
pub(crate) mod inbox;
pub(crate) mod mail;
pub(crate) mod outbox;
pub(crate) mod queue;
pub(crate) mod seen;
pub(crate) mod sent;
pub(crate) mod status;
pub(crate) mod succession;
pub(crate) mod takeover;
pub(crate) mod unreadable;

pub(crate) use crate::state::{Changes, Key, State};
