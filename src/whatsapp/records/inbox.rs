//! Turns that are waiting, and those that were given up on.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use chrono::{
    DateTime, Utc,
    serde::{ts_milliseconds, ts_milliseconds_option},
};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::{
    Changes, Key, State,
    outbox::{self, Once},
    queue::{Queue, Ticket},
    sent,
    unreadable::Remains,
};
use crate::{
    Address, StoreError,
    message::{Message, SessionMessage, is_default},
    routing::Route,
    state::Batch,
};

/// The queue's name.
pub(crate) const INBOX: &str = "inbox";
pub(crate) const DEAD_LETTERS: &str = "dead";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PendingTurn {
    /// Its first row's number. It stays the same when a dead letter is queued again, so that its
    /// sends are not repeated.
    pub(crate) id: u64,
    pub(crate) route: Route,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) work: Work,
    pub(crate) messages: Vec<Arc<Message>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) history: Vec<Arc<Message>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) session_message: Option<SessionMessage>,
    #[serde(with = "ts_milliseconds")]
    pub(crate) arrived_at: DateTime<Utc>,
    /// Its lane waits until then.
    #[serde(default, skip_serializing_if = "is_default", with = "ts_milliseconds_option")]
    pub(crate) not_before: Option<DateTime<Utc>>,
    /// Attempts known to have begun. The first is not written down, to save a commit a turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) attempts: u32,
    /// Attempts that no longer count against it: cut short by a stop, or made before a retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) forgiven: u32,
    /// The trace of the message that caused it.
    #[serde(skip)]
    pub(crate) span: Option<tracing::Span>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Work {
    /// A turn for the agent.
    #[default]
    Turn,
    /// A turn for the agent that can send nothing.
    Sealed,
    /// Something that the channel itself says.
    Notice {
        to: Address,
        text: String,
        /// The pairing code that it gives, which is of no use once that has ended.
        #[serde(default, skip_serializing_if = "is_default")]
        code: Option<String>,
    },
    /// A step of an extension.
    Job { extension: String, data: serde_json::Value },
}

impl PendingTurn {
    pub(crate) fn new(route: Route, arrived_at: DateTime<Utc>) -> Self {
        Self {
            id: 0,
            route,
            work: Work::Turn,
            messages: Vec::new(),
            history: Vec::new(),
            session_message: None,
            arrived_at,
            not_before: None,
            attempts: 0,
            forgiven: 0,
            span: None,
        }
    }

    /// A session's own turns have the lane that bears its key. No key holds the tab that marks the
    /// other lanes, so those never hold up a session.
    fn lane(&self) -> Cow<'_, str> {
        match &self.work {
            Work::Turn => self.route.session_key.as_str().into(),
            Work::Notice { to, .. } => format!("{to}\tnotices").into(),
            Work::Sealed | Work::Job { .. } => format!("{}\tjobs", self.route.session_key).into(),
        }
    }
}

/// Gives each turn a place in its lane, and an id unless it has one, and adds its row to `batch`.
pub(crate) fn place(
    inbox: &Queue,
    state: &State,
    turns: Vec<PendingTurn>,
    batch: &mut Batch,
) -> Vec<Ticket> {
    let mut rows = state.changes();
    let tickets = turns.into_iter().map(|turn| {
        let ticket = inbox.reserve(&turn.lane());
        let id = if turn.id == 0 { ticket.number } else { turn.id };
        rows.put(ticket.key.clone(), &PendingTurn { id, ..turn });
        ticket
    });
    let tickets = tickets.collect();
    batch.writes.append(&mut rows.into_batch().writes);
    tickets
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeadTurn {
    pub(crate) turn: PendingTurn,
    pub(crate) error: String,
    #[serde(with = "ts_milliseconds")]
    pub(crate) failed_at: DateTime<Utc>,
    /// The results of its sends by idempotency key, since it may outlast their own records.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) sends: BTreeMap<String, Once>,
    /// The record that was set aside, if that is what this is. `turn` then only gives it a name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unreadable: Option<Remains>,
}

impl DeadTurn {
    pub(crate) async fn of(
        state: &State,
        turn: &PendingTurn,
        error: &str,
    ) -> Result<Self, StoreError> {
        let (all, mut sends) = (outbox::all_once(state), BTreeMap::new());
        let own = Key::stored(format!("{}turn:{}:", all.as_str(), turn_id(turn.id)));
        for (key, once) in state.all::<Once>(own).try_collect::<Vec<_>>().await? {
            if let (Some(name), Once::Ended(_)) = (key.parts_after(&all).next(), &once) {
                sends.insert(name.to_owned(), once);
            }
        }
        let (turn, failed_at) = (turn.clone(), state.clock.now());
        Ok(Self { turn, error: error.into(), failed_at, sends, unreadable: None })
    }

    /// Keeps another run of the turn from repeating what it has sent.
    pub(crate) fn restore_sends(&self, changes: &mut Changes<'_>) {
        for (name, once) in &self.sends {
            changes.put_for(outbox::once(changes.state, name), once, sent::LIFETIME);
        }
    }

    /// The turn to queue again, with all its attempts before it, unless it cannot be read.
    pub(crate) fn revive(self) -> Option<PendingTurn> {
        let turn = self.unreadable.map_or(Some(self.turn), |remains| remains.turn())?;
        // A first attempt is not written down, and a turn that has begun must join no batch.
        let attempts = turn.attempts.max(1);
        Some(PendingTurn { attempts, forgiven: attempts, ..turn })
    }
}

pub(crate) fn dead_letter(state: &State, id: u64) -> Key {
    state.key(DEAD_LETTERS).number(id)
}

/// The id that hosts see.
pub(crate) fn turn_id(id: u64) -> String {
    format!("{id:x}")
}
