//! One step's changes: records, jobs, notices and events, which take effect together or not at all.

use std::{fmt, sync::Arc, time::Duration};

use async_lock::MutexGuardArc;
use chrono::{DateTime, Utc};
use futures::{Stream, TryStreamExt};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use typed_builder::TypedBuilder;

use crate::{
    Address, Peer, SessionKey, StoreError,
    hooks::{AnyWatched, Watched},
    message::{Message, SessionMessage},
    routing::{MatchedBy, Route},
    state::{Batch, Changes, Key},
    whatsapp::records::{
        contacts,
        inbox::{PendingTurn, Work},
    },
};

/// An extension's records on one account, and what it wants to happen next.
///
/// One ledger is open at a time on an account, so what it reads stays true until it is committed.
pub struct Ledger<'a> {
    pub(crate) changes: Changes<'a>,
    /// Whose records and jobs these are.
    pub(crate) extension: &'a str,
    pub(crate) turns: Vec<PendingTurn>,
    events: Vec<Box<dyn AnyWatched>>,
    lock: Option<MutexGuardArc<()>>,
}

/// A closed ledger, ready to commit.
#[derive(Default)]
pub(crate) struct Entries {
    pub(crate) batch: Batch,
    pub(crate) turns: Vec<PendingTurn>,
    pub(crate) events: Vec<Box<dyn AnyWatched>>,
    pub(crate) lock: Option<MutexGuardArc<()>>,
}

/// Work for later, in a session's order. It comes back to the extension as a [`Job`](super::Job).
#[derive(Debug, TypedBuilder)]
pub struct Errand {
    /// The agent and the session that it runs in.
    route: Route,
    /// Whatever the extension needs to go on.
    data: Value,
    /// The messages that an agent is shown, if the job asks one.
    #[builder(default)]
    messages: Vec<Arc<Message>>,
    /// Earlier messages that it is shown as context.
    #[builder(default)]
    history: Vec<Arc<Message>>,
    /// The job waits until then, and so do the later jobs of its session.
    #[builder(default, setter(strip_option))]
    not_before: Option<DateTime<Utc>>,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(
        changes: Changes<'a>,
        extension: &'a str,
        lock: Option<MutexGuardArc<()>>,
    ) -> Self {
        Self { changes, extension, turns: Vec::new(), events: Vec::new(), lock }
    }

    /// The time of this step.
    #[must_use]
    pub fn now(&self) -> DateTime<Utc> {
        self.changes.now
    }

    /// The record at `path`, with this ledger's own changes, unless it has expired. A record that
    /// is not a `T` becomes a dead letter and reads as absent, so let absence be the safe meaning.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>, StoreError> {
        self.changes.get(&self.key(path)).await
    }

    /// The stored records whose paths start with `path`, without this ledger's own changes. The
    /// stream can be read after the ledger has been dropped.
    pub fn all<T: DeserializeOwned>(
        &self,
        path: &[&str],
    ) -> impl Stream<Item = Result<T, StoreError>> + use<T> {
        self.changes.state.all(self.key(path)).map_ok(|(_, record)| record)
    }

    /// Whether `person`, as they were known earlier, has since lost their number.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn has_lost_number(&self, person: &Peer) -> Result<bool, StoreError> {
        let Some(number) = person.phone() else { return Ok(false) };
        let holder = contacts::find(&self.changes, number).await?.peer;
        // Where all that is known of either is the number, nothing tells them apart.
        let differs = holder.names().count() + person.names().count() > 2;
        Ok(differs
            && holder.has_reused_number
            && !person.names().any(|name| holder.is_surely(name)))
    }

    /// Stores `record` at `path`, as JSON, for `lifetime`.
    pub fn put(&mut self, path: &[&str], record: &impl Serialize, lifetime: Duration) {
        self.changes.put_for(self.key(path), record, lifetime);
    }

    /// Removes the record at `path`.
    pub fn delete(&mut self, path: &[&str]) {
        self.changes.delete(self.key(path));
    }

    /// Queues a job.
    pub fn queue(&mut self, errand: Errand) {
        self.push(errand, None);
    }

    /// Queues a job that brings another session's message, as `sessions_send` does.
    pub fn sessions_send(&mut self, message: SessionMessage, errand: Errand) {
        self.push(errand, Some(message));
    }

    /// Queues `text` to be sent as it is, once. A quote of it or a reaction to it has `about` as
    /// its [`Arrival::about`](super::Arrival::about).
    pub fn notify(&mut self, to: Address, text: impl Into<String>, about: Option<SessionKey>) {
        self.push_notice(Work::Notice { to, text: text.into(), code: None }, about);
    }

    pub(crate) fn push_notice(&mut self, work: Work, about: Option<SessionKey>) {
        let session = about.unwrap_or_else(|| SessionKey::from_checked_parts(&["channel:notices"]));
        let route = Route::new(Default::default(), session, MatchedBy::Default);
        self.turns.push(PendingTurn { work, ..PendingTurn::new(route, self.now()) });
    }

    /// Tells the hooks of `event` once the ledger is committed.
    pub fn emit(&mut self, event: impl Watched) {
        self.events.push(Box::new(event));
    }

    pub(crate) fn close(self) -> Entries {
        let Self { changes, turns, events, lock, .. } = self;
        Entries { batch: changes.into_batch(), turns, events, lock }
    }

    fn push(&mut self, errand: Errand, session_message: Option<SessionMessage>) {
        let Errand { route, data, messages, history, not_before } = errand;
        let work = Work::Job { extension: self.extension.into(), data };
        let turn = PendingTurn::new(route, self.now());
        self.turns.push(PendingTurn {
            work,
            messages,
            history,
            session_message,
            not_before,
            ..turn
        });
    }

    fn key(&self, path: &[&str]) -> Key {
        let parts = std::iter::once(&self.extension).chain(path);
        // A part may be somebody's text, and must not pass for two.
        parts
            .fold(self.changes.key("ext"), |key, part| key.text(&part.escape_default().to_string()))
    }
}

impl fmt::Debug for Ledger<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").field("extension", &self.extension).finish_non_exhaustive()
    }
}
