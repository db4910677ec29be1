//! Works through a chat's lane of the outbox, and reports how each send ends.

use std::sync::Arc;

use futures::channel::oneshot;
use serde::de::IgnoredAny;
use tracing::Instrument;

use super::{
    account::Account,
    transmit::{LONGEST_BACKOFF, Transmission},
};
use crate::{
    StoreError,
    actions::{SendError, Sent},
    error::contain,
    hooks::{HookContext, MessageSent, NoteCode, nested},
    runtime::{backoff, unless, yield_now},
    store::Batch,
    whatsapp::records::{
        outbox::{self, Once, PendingSend},
        queue::{Cursor, Row, Ticket},
        sent,
    },
};

type Outcome = Result<Sent, SendError>;

/// Commits a send's row. Returns `None` if another send took its idempotency key first.
pub(super) async fn enqueue(
    account: &Arc<Account>,
    ticket: Ticket,
    batch: Batch,
) -> Result<Option<oneshot::Receiver<Outcome>>, SendError> {
    if account.tasks.is_aborted() {
        drop(account.outbox.release(ticket));
        return Err(SendError::NotRunning);
    }
    let (ended, outcome) = oneshot::channel();
    let (stored, commit) = oneshot::channel();
    let number = ticket.number;
    account.sending.waiters.lock().insert(number, ended);
    account.keep_span(number, tracing::info_span!("send"));
    // In a task of its own, so that a caller who gives up cannot leave the lane blocked.
    account.spawn(|account| async move {
        let commit = account.state.store.commit(batch).await;
        if matches!(commit, Ok(true)) {
            account.outbox.depth.add(1);
        } else {
            account.sending.waiters.lock().remove(&number);
            account.take_span(number);
        }
        let cursor = account.outbox.release(ticket);
        drop(stored.send(commit));
        if let Some(cursor) = cursor {
            work(&account, cursor).await;
        }
    });
    let cut_short = |_| SendError::Store("the account stopped while the send was stored".into());
    let applied = commit.await.map_err(cut_short)??;
    Ok(applied.then_some(outcome))
}

pub(super) fn start_lane(account: &Arc<Account>, cursor: Cursor) {
    account.spawn(|account| async move {
        work(&account, cursor).await;
    });
}

/// Ends when the lane is empty or the account stops.
async fn work(account: &Arc<Account>, mut cursor: Cursor) -> Option<()> {
    loop {
        let (mut rows, _) = account.next_rows(&account.outbox, &cursor, 1).await?;
        let row: Row<PendingSend> = rows.pop()?;
        let span = account
            .take_span(row.number)
            .unwrap_or_else(|| tracing::info_span!(parent: None, "send"));
        let outcome = transmit(account, &row).instrument(span).await?;
        account.outbox.depth.add(-1);
        cursor.done = row.number;
        finish(account, row, outcome).await;
        yield_now().await;
    }
}

/// A panic in the host's code is taken as a crash of this one send, which then resumes.
async fn transmit(account: &Account, row: &Row<PendingSend>) -> Option<Outcome> {
    let mut panics = 0;
    loop {
        let is_resumed = panics > 0 || account.sequence.is_from_earlier_boot(row.number);
        let running =
            contain(async { Ok(Transmission::new(account, row, is_resumed).run().await) });
        let panic = match running.await {
            Ok(outcome) => return outcome,
            Err(panic) => panic,
        };
        panics += 1;
        Box::pin(account.note(account.context(), NoteCode::TaskPanicked, panic)).await;
        let stopping = account.status.until(|status| status.is_stopping());
        unless(stopping, account.clock().sleep(backoff(panics, LONGEST_BACKOFF))).await?;
    }
}

async fn finish(account: &Account, row: Row<PendingSend>, outcome: Outcome) {
    let mut has_tried = false;
    let removal = || remove(account, &row, &outcome, std::mem::replace(&mut has_tried, true));
    account.persist(removal).await;
    let send = row.value;
    let context = HookContext {
        chat: Some(send.chat),
        sender: send.sender,
        agent: Some(send.agent),
        session: Some(send.session),
        ..account.context()
    };
    report(account, context, send.content, outcome.clone(), send.nesting).await;
    answer(account, row.number, outcome);
}

/// Wakes those who wait for the send in this row.
pub(super) fn answer(account: &Account, row: u64, outcome: Outcome) {
    if let Some(waiter) = account.sending.waiters.lock().remove(&row) {
        drop(waiter.send(outcome));
    }
    account.sending.finished.update(|count| *count += 1);
}

/// Takes a send out of the outbox, and settles its idempotency key.
async fn remove(
    account: &Account,
    row: &Row<PendingSend>,
    outcome: &Outcome,
    is_retry: bool,
) -> Result<bool, StoreError> {
    let (send, mut changes) = (&row.value, account.state.changes());
    // A commit that failed may have applied, and then the key may be a later send's by now.
    if is_retry && changes.get::<IgnoredAny>(&row.key).await?.is_none() {
        return changes.commit().await;
    }
    changes.delete(row.key.clone());
    let parts = outbox::parts(&account.state, row.number);
    (0..send.parts.len() as u64).for_each(|part| changes.delete(parts.clone().number(part)));
    // A send of which certainly nothing left may be asked for again.
    let frees_key = matches!(outcome, Err(SendError::Refused(_) | SendError::Failed(_)));
    match send.idempotency_key.as_ref().map(|key| outbox::once(&account.state, key)) {
        Some(key) if frees_key => changes.delete(key),
        Some(key) => changes.put_for(key, &Once::Ended(outcome.clone()), sent::LIFETIME),
        None => {}
    }
    changes.commit().await
}

/// Fires `message_sent` for a send that was made `depth` hooks deep.
pub(super) async fn report(
    account: &Account,
    context: HookContext,
    content: String,
    outcome: Outcome,
    depth: u8,
) {
    let (hooks, event) =
        (account.shared.parts.hooks.clone(), MessageSent::new(context, content, outcome));
    account.tasks.start(nested(depth + 1, async move { hooks.watch(&event).await })).await;
}
