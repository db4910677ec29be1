//! Commits a ledger's entries, with its turns put in the inbox.

use super::account::Account;
use crate::{
    hooks::AnyWatched,
    state::Batch,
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
        let Entries { mut batch, turns, events, lock } = entries;
        let tickets = inbox::place(&account.inbox, &account.state, turns, &mut batch);
        Self { batch, tickets, events, lock }
    }

    /// Commits, however many tries it takes, and finishes.
    pub(super) async fn commit(self, account: &Account) -> Vec<Cursor> {
        account.persist(|| account.state.store.commit(self.batch.clone())).await;
        self.finish(account).await
    }

    /// Tells the hooks, then lets the turns run. Returns the lanes that need a worker.
    pub(super) async fn finish(self, account: &Account) -> Vec<Cursor> {
        drop(self.lock);
        for event in self.events {
            let hooks = account.shared.parts.hooks.clone();
            account.tasks.start(async move { hooks.watch_any(&*event).await }).await;
        }
        self.tickets.into_iter().filter_map(|ticket| account.inbox.release(ticket)).collect()
    }
}
