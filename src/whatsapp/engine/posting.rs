//! Commits a ledger's entries, with its turns put in the inbox.

use super::account::Account;
use crate::{
    hooks::AnyWatched,
    routing::MatchedBy,
    state::Batch,
    telemetry,
    whatsapp::{
        extension::Entries,
        records::{
            inbox,
            queue::{Cursor, Ticket},
        },
    },
};

/// Entries whose turns have their places in the inbox. Commit `batch`, then call `finish`.
#[must_use]
pub(super) struct Posting {
    pub(super) batch: Batch,
    tickets: Vec<Ticket>,
    events: Vec<Box<dyn AnyWatched>>,
    lock: Option<async_lock::MutexGuardArc<()>>,
}

impl Posting {
    pub(super) fn new(account: &Account, entries: Entries) -> Self {
        let Entries { mut batch, mut turns, events, lock } = entries;
        let hits = turns
            .iter()
            .filter(|turn| turn.id == 0 && turn.route.matched_by == MatchedBy::ThreadBinding);
        hits.for_each(|_| telemetry::count("wa_channel_binding_hits_total", None));
        let spans: Vec<_> = turns.iter_mut().map(|turn| turn.span.take()).collect();
        let tickets = inbox::place(&account.inbox, &account.state, turns, &mut batch);
        for (ticket, span) in tickets.iter().zip(spans) {
            span.into_iter().for_each(|span| account.keep_span(ticket.number, span));
        }
        Self { batch, tickets, events, lock }
    }

    /// Commits, however many tries it takes, and finishes.
    pub(super) async fn commit(self, account: &Account) -> Vec<Cursor> {
        account.persist(|| account.state.store.commit(self.batch.clone())).await;
        self.finish(account).await
    }

    /// For a commit that did not apply: its turns are not in the inbox after all.
    pub(super) fn withdraw(&self, account: &Account) {
        account.inbox.depth.add(-(self.tickets.len() as i64));
    }

    /// Tells the hooks, then lets the turns run. Returns the lanes that need a worker.
    pub(super) async fn finish(self, account: &Account) -> Vec<Cursor> {
        drop(self.lock);
        account.inbox.depth.add(self.tickets.len() as i64);
        for event in self.events {
            let hooks = account.shared.parts.hooks.clone();
            account.tasks.start(async move { hooks.watch_any(&*event).await }).await;
        }
        self.tickets.into_iter().filter_map(|ticket| account.inbox.release(ticket)).collect()
    }
}
