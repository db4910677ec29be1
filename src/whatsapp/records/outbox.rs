//! Sends that are waiting, how far each has got, and the results that idempotency keys remember.

use chrono::{DateTime, Utc, serde::ts_milliseconds};
use serde::{Deserialize, Serialize};

use super::{Key, State};
use crate::{
    Address, AgentId, MessageId, SessionKey, StoreError, TransportError, TransportErrorKind,
    actions::{SendError, Sent},
    config::ThreadLimits,
    message::is_default,
    whatsapp::transport::Outgoing,
};

/// The queue's name. Each chat is a lane.
pub(crate) const OUTBOX: &str = "outbox";

/// Written once, since it may hold megabytes. Its progress is in [`StartedPart`] rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct PendingSend {
    pub(crate) chat: Address,
    pub(crate) session: SessionKey,
    pub(crate) agent: AgentId,
    /// Whose message it answers.
    pub(crate) sender: Option<Address>,
    /// What `message_sent` reports.
    pub(crate) content: String,
    pub(crate) parts: Vec<Outgoing>,
    pub(crate) idempotency_key: Option<String>,
    #[serde(with = "ts_milliseconds")]
    pub(crate) deadline: DateTime<Utc>,
    /// How many send hooks it was made inside.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) nesting: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_first_contact: bool,
    /// It is dropped if the owner takes the chat over before it leaves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) yields_to_owner: bool,
    /// The channel's own words open no thread.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_notice: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) thread_limits: Option<ThreadLimits>,
    /// The session that is spawning this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) parent: Option<SessionKey>,
}

/// A part that may have reached the transport. It is written before the call.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StartedPart {
    pub(crate) id: Option<MessageId>,
    pub(crate) is_accepted: bool,
}

/// The prefix of a send's parts.
pub(crate) fn parts(state: &State, send: u64) -> Key {
    state.key("part").number(send)
}

/// Whether a part of the send whose row is at `row` may have reached the transport.
pub(crate) async fn has_started(state: &State, row: &Key) -> Result<bool, StoreError> {
    let Some(send) = row.last_number() else { return Ok(false) };
    Ok(!state.store.scan(parts(state, send).as_str(), None, 1).await?.is_empty())
}

/// The result of a send that may have left, and whose record is lost.
pub(crate) fn untraceable() -> SendError {
    let cause = TransportError::new(TransportErrorKind::OutcomeUnknown, "its record is damaged");
    SendError::Unknown { sent: Vec::new(), cause }
}

/// What an idempotency key stands for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Once {
    /// Holds the key of the send's row.
    Queued(String),
    Ended(Result<Sent, SendError>),
}

pub(crate) fn once(state: &State, idempotency_key: &str) -> Key {
    all_once(state).text(idempotency_key)
}

pub(super) fn all_once(state: &State) -> Key {
    state.key("once")
}

/// The account's recent first contacts.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FirstContacts {
    pub(crate) times: Vec<DateTime<Utc>>,
    pub(crate) held_until: Option<DateTime<Utc>>,
}

pub(crate) fn first_contacts(state: &State) -> Key {
    state.key("first-contacts")
}
