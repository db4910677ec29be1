//! Works through a session's lane: batches, attempts, and dead letters.

use std::{sync::Arc, time::Duration};

use super::{
    account::{Account, Durability},
    attempt::{self, Attempt},
};
use crate::{
    SendError,
    channel::ToolError,
    hooks::NoteCode,
    runtime::{backoff, between, later, unless, yield_now},
    sync::Flag,
    whatsapp::records::{
        inbox::{self, DeadTurn, PendingTurn},
        outbox,
        queue::{Cursor, Row, Sequence},
    },
};

/// The most messages in one turn.
const MAX_BATCH: usize = 50;
/// A sender who never pauses is answered after this many times `debounceMs`.
const MAX_DEBOUNCES: u32 = 10;
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

pub(super) fn start_lane(account: &Arc<Account>, cursor: Cursor) {
    account.spawn(|account| async move {
        Lane { account: &account, cursor, follow_up: Arc::default() }.work().await;
    });
}

struct Lane<'a> {
    account: &'a Arc<Account>,
    cursor: Cursor,
    /// Raised when a row waits behind the one in hand.
    follow_up: Arc<Flag>,
}

impl Lane<'_> {
    /// Ends when the lane is empty, or with `None` when the account stops.
    async fn work(&mut self) -> Option<()> {
        loop {
            let mut row = self.next_turn().await?;
            self.see_through(&mut row).await?;
            self.cursor.done = row.number;
            if self.follow_up.is_raised() {
                yield_now().await;
            }
        }
    }

    /// A turn that could not answer would only use up its attempts.
    async fn connected(&self) -> Option<()> {
        let status = &self.account.status;
        status.until(|status| status.is_connected() || status.is_stopping()).await;
        status.read(|status| !status.is_stopping()).then_some(())
    }

    async fn pause(&self, duration: Duration) -> Option<()> {
        let stopping = self.account.status.until(|status| status.is_stopping());
        unless(stopping, self.account.clock().sleep(duration)).await
    }

    async fn next_turn(&mut self) -> Option<Row<PendingTurn>> {
        let account = self.account;
        loop {
            let debounce = account.rules().policy.settings.debounce;
            let limit = if debounce.is_zero() { 2 } else { MAX_BATCH + 1 };
            let (rows, bound) = account.next_rows(&account.inbox, &self.cursor, limit).await?;
            let mut rows = rows.into_iter();
            let mut head: Row<PendingTurn> = rows.next()?;
            // Only the first row of a lane can have been running when an earlier boot died.
            if self.cursor.done == 0 && Sequence::boot_of(head.number) <= account.boot.last_unclean
            {
                head.value.attempts = head.value.attempts.max(1);
            }
            let mut batch = Vec::new();
            // A turn that has begun keeps its messages, since its sends will not be repeated.
            let is_open = !debounce.is_zero() && head.value.attempts == 0;
            let mut size = head.value.messages.len();
            while let Some(next) = rows.as_slice().first().filter(|_| is_open) {
                size += next.value.messages.len();
                if size > MAX_BATCH || !belongs_with(&head.value, &next.value) {
                    break;
                }
                batch.extend(rows.next());
            }

            self.follow_up = Arc::default();
            if rows.len() > 0 {
                self.follow_up.raise();
            } else {
                account.inbox.on_arrival(&self.cursor, bound, &self.follow_up);
            }
            let last = batch.last().unwrap_or(&head).value.arrived_at;
            let longest = later(head.value.arrived_at, debounce.saturating_mul(MAX_DEBOUNCES));
            let wait = between(account.clock().now(), later(last, debounce).min(longest));
            if is_open && rows.len() == 0 && !wait.is_zero() {
                unless(self.follow_up.raised(), self.pause(wait)).await.unwrap_or(Some(()))?;
                continue;
            }
            self.merge(&mut head, batch).await;
            return Some(head);
        }
    }

    /// Stores the batch as one row, so that a second attempt answers the same messages.
    async fn merge(&self, head: &mut Row<PendingTurn>, batch: Vec<Row<PendingTurn>>) {
        if batch.is_empty() {
            return;
        }
        for row in &batch {
            head.value.messages.extend_from_slice(&row.value.messages);
            head.value.history.extend_from_slice(&row.value.history);
        }
        let saved = self.account.save(Durability::Now, |changes| {
            batch.iter().for_each(|row| changes.delete(row.key.clone()));
            changes.put(head.key.clone(), &head.value);
        });
        saved.await;
    }

    /// Runs a turn until it succeeds or becomes a dead letter.
    async fn see_through(&self, row: &mut Row<PendingTurn>) -> Option<()> {
        let account = self.account;
        let allowed = account.shared.parts.options.turn_attempts.saturating_add(row.value.forgiven);
        // The first attempt is only presumed after a crash, so it alone never condemns a turn.
        if row.value.attempts >= allowed.max(2) {
            self.bury(row, "the process ended while it ran".into()).await;
            return Some(());
        }
        loop {
            self.connected().await?;
            let place = attempt::place(account, &row.value).await?;
            row.value.attempts += 1;
            if row.value.attempts > 1 {
                self.update(row).await;
            }
            let Attempt { outcome, idempotency_keys } =
                attempt::run(account, &row.value, &self.follow_up).await;
            drop(place);
            let Err(error) = outcome else {
                self.finish(row, &idempotency_keys).await;
                return Some(());
            };
            account.note(attempt::context(account, &row.value), NoteCode::TurnFailed, &error).await;
            if is_refusal(&*error) {
                self.finish(row, &idempotency_keys).await;
                return Some(());
            }
            if account.status.read(|status| status.is_stopping()) {
                // The stop may be why it failed, so this attempt is not held against it.
                row.value.forgiven += 1;
            } else if row.value.attempts >= allowed {
                self.bury(row, error.to_string()).await;
                return Some(());
            }
            self.update(row).await;
            self.pause(backoff(row.value.attempts, LONGEST_BACKOFF)).await?;
        }
    }

    async fn update(&self, row: &Row<PendingTurn>) {
        self.account
            .save(Durability::Now, |changes| changes.put(row.key.clone(), &row.value))
            .await;
    }

    async fn finish(&self, row: &Row<PendingTurn>, idempotency_keys: &[String]) {
        // Recovery counts on this being durable before the next turn starts. If that turn has not
        // arrived yet, its own commit sees to it.
        let durability =
            if self.follow_up.is_raised() { Durability::Now } else { Durability::Soon };
        let saved = self.account.save(durability, |changes| {
            changes.delete(row.key.clone());
            idempotency_keys
                .iter()
                .for_each(|key| changes.delete(outbox::once(changes.state, key)));
        });
        saved.await;
    }

    async fn bury(&self, row: &Row<PendingTurn>, error: String) {
        let account = self.account;
        let dead = DeadTurn { turn: row.value.clone(), error, failed_at: account.clock().now() };
        let saved = account.save(Durability::Now, |changes| {
            changes.delete(row.key.clone());
            changes.put(inbox::dead_letters(changes.state).number(dead.turn.id), &dead);
        });
        saved.await;
        let detail = format!("turn {} was given up: {}", inbox::turn_id(dead.turn.id), dead.error);
        account.note(attempt::context(account, &row.value), NoteCode::DeadLetter, detail).await;
    }
}

/// The lane is one session's, so this need only keep agents, chats and senders apart.
fn belongs_with(head: &PendingTurn, next: &PendingTurn) -> bool {
    let (Some(first), Some(then)) = (head.messages.first(), next.messages.first()) else {
        return false;
    };
    let same_chat = first.chat == then.chat || !(first.chat.is_group() || then.chat.is_group());
    same_chat
        && first.sender.id() == then.sender.id()
        && head.route.agent_id == next.route.agent_id
        && next.attempts == 0
}

/// An agent that passed on a refusal with `?` would only be refused again.
fn is_refusal(error: &(dyn std::error::Error + 'static)) -> bool {
    matches!(error.downcast_ref(), Some(SendError::Refused(_)))
        || matches!(
            error.downcast_ref(),
            Some(ToolError::Send(SendError::Refused(_)) | ToolError::Blocked(_))
        )
}
