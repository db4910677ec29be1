//! Turns that are waiting, and those that were given up on.

use std::sync::Arc;

use chrono::{DateTime, Utc, serde::ts_milliseconds};
use serde::{Deserialize, Serialize};

use super::{Key, State};
use crate::{
    message::{Message, is_default},
    routing::Route,
};

/// The queue's name. Each session is a lane.
pub(crate) const INBOX: &str = "inbox";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PendingTurn {
    /// Stays the same when a dead letter is queued again, so that its sends are not repeated.
    pub(crate) id: u64,
    pub(crate) route: Route,
    pub(crate) messages: Vec<Arc<Message>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) history: Vec<Arc<Message>>,
    #[serde(with = "ts_milliseconds")]
    pub(crate) arrived_at: DateTime<Utc>,
    /// Attempts known to have begun. The first is not written down, to save a commit a turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) attempts: u32,
    /// Attempts made before it last became a dead letter, which no longer count against it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) forgiven: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeadTurn {
    pub(crate) turn: PendingTurn,
    pub(crate) error: String,
    #[serde(with = "ts_milliseconds")]
    pub(crate) failed_at: DateTime<Utc>,
}

pub(crate) fn dead_letters(state: &State) -> Key {
    state.key("dead")
}

/// The id that hosts see.
pub(crate) fn turn_id(id: u64) -> String {
    format!("{id:x}")
}
