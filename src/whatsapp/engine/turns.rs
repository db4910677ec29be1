//! Works through a session's lane: batches, attempts, and dead letters.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tracing::Instrument;

use super::{
    account::{Account, Durability},
    attempt::{self, Attempt},
    jobs,
    posting::Posting,
};
use crate::{
    SendError,
    channel::ToolError,
    hooks::NoteCode,
    runtime::{backoff, between, later, unless, yield_now},
    sync::Flag,
    telemetry,
    whatsapp::extension::Entries,
    whatsapp::records::{
        inbox::{self, DeadTurn, PendingTurn, Work},
        outbox,
        queue::{Cursor, Row, Sequence},
    },
};

/// The most messages in one turn.
const MAX_BATCH: usize = 50;
/// A sender who never pauses is answered after this many times `debounceMs`.
const MAX_DEBOUNCES: u32 = 10;
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

pub(super) fn start_lanes(account: &Arc<Account>, cursors: Vec<Cursor>) {
    cursors.into_iter().for_each(|cursor| start_lane(account, cursor));
}

pub(super) fn start_lane(account: &Arc<Account>, cursor: Cursor) {
    account.spawn(|account| {
        let worker = Worker::new(account, &cursor);
        async move {
            Lane { account: &worker.account, cursor, follow_up: Arc::default() }.work().await;
        }
    });
}

/// Counts in `Account::workers` for as long as it lives.
struct Worker {
    account: Arc<Account>,
    lane: Arc<str>,
}

impl Worker {
    fn new(account: Arc<Account>, cursor: &Cursor) -> Self {
        let lane = Arc::clone(cursor.lane());
        account.workers.update(|workers| *workers.entry(Arc::clone(&lane)).or_default() += 1);
        Self { account, lane }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.account.workers.update(|workers| match workers.get_mut(&self.lane) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(workers.remove(&self.lane)),
        });
    }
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
            let parent =
                self.account.take_span(row.number).and_then(|span| Some((span.id()?, span)));
            let span = tracing::info_span!(parent: parent.as_ref().map(|(id, _)| id.clone()), "turn", id = row.value.id);
            self.see_through(&mut row).instrument(span).await?;
            self.account.inbox.depth.add(-1);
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
            let is_open = !debounce.is_zero() && can_batch(&head.value);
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
        self.account.inbox.depth.add(-(batch.len() as i64));
        for row in &batch {
            self.account.take_span(row.number);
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
        if let Some(due) = row.value.not_before {
            account.resting_lanes.fetch_add(1, Relaxed);
            let rested = self.pause(between(account.clock().now(), due)).await;
            account.resting_lanes.fetch_sub(1, Relaxed);
            rested?;
        }
        loop {
            self.connected().await?;
            // The wait for a place is no attempt. Other work takes its place only if it needs one.
            let place = match row.value.work {
                Work::Turn => Some(attempt::take_place(account, &row.value).await?),
                _ => None,
            };
            row.value.attempts = row.value.attempts.saturating_add(1);
            if row.value.attempts > 1 {
                self.update(row).await;
            }
            let Attempt { outcome, idempotency_keys } = self.attempt(&row.value).await?;
            drop(place);
            let error = match outcome {
                Ok(entries) => {
                    self.finish(row, &idempotency_keys, entries).await;
                    return Some(());
                }
                Err(error) => error,
            };
            account.note(attempt::context(account, &row.value), NoteCode::TurnFailed, &error).await;
            if is_final(&*error) {
                self.finish(row, &idempotency_keys, Entries::default()).await;
                return Some(());
            }
            if account.status.read(|status| status.is_stopping()) {
                // The stop may be why it failed, so this attempt is not held against it.
                row.value.forgiven = row.value.forgiven.saturating_add(1);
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

    async fn attempt(&self, turn: &PendingTurn) -> Option<Attempt> {
        let account = self.account;
        // Not lowered if the task is cut short, which is how a stop knows that it was not clean.
        account.running_turns.fetch_add(1, Relaxed);
        let start = telemetry::IS_ON.then(|| account.clock().now());
        let attempt = match &turn.work {
            Work::Turn => Some(attempt::run(account, turn, &self.follow_up).await),
            Work::Sealed => Box::pin(attempt::sealed(account, turn, None)).await.map(|reply| {
                Attempt { outcome: reply.map(|_| Entries::default()), idempotency_keys: Vec::new() }
            }),
            Work::Notice { to, text, code } => {
                Some(Box::pin(jobs::notice(account, turn, to, text, code.as_deref())).await)
            }
            Work::Job { extension, data } => {
                Some(Box::pin(jobs::step(account, turn, extension, data)).await)
            }
        };
        account.running_turns.fetch_sub(1, Relaxed);
        if let Some(start) = start.filter(|_| turn.work == Work::Turn) {
            telemetry::observe("wa_channel_turn_wait_seconds", between(turn.arrived_at, start));
            telemetry::observe("wa_channel_turn_seconds", between(start, account.clock().now()));
        }
        attempt
    }

    /// Removes the row, in the same commit as whatever its job has decided.
    async fn finish(
        &self,
        row: &Row<PendingTurn>,
        idempotency_keys: &[String],
        mut entries: Entries,
    ) {
        // Recovery counts on this being durable before the next turn starts. If that turn has not
        // arrived yet, its own commit sees to it.
        entries.batch.relaxed = entries.lock.is_none() && !self.follow_up.is_raised();
        let mut changes = self.account.state.changes();
        changes.delete(row.key.clone());
        idempotency_keys.iter().for_each(|key| changes.delete(outbox::once(changes.state, key)));
        entries.batch.writes.append(&mut changes.into_batch().writes);
        start_lanes(self.account, Posting::new(self.account, entries).commit(self.account).await);
    }

    async fn bury(&self, row: &Row<PendingTurn>, error: String) {
        let account = self.account;
        let dead = account.persist(|| DeadTurn::of(&account.state, &row.value, &error)).await;
        let saved = account.save(Durability::Now, |changes| {
            changes.delete(row.key.clone());
            changes.put(inbox::dead_letter(changes.state, dead.turn.id), &dead);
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
        && can_batch(next)
}

fn can_batch(turn: &PendingTurn) -> bool {
    turn.work == Work::Turn && turn.session_message.is_none() && turn.attempts == 0
}

/// Whether the agent passed on, with `?`, an answer that another attempt would only get again.
fn is_final(error: &(dyn std::error::Error + 'static)) -> bool {
    let sent = match error.downcast_ref() {
        Some(ToolError::Blocked(_) | ToolError::Unavailable(_)) => return true,
        Some(ToolError::Send(error)) => Some(error),
        _ => error.downcast_ref(),
    };
    matches!(
        sent,
        Some(SendError::Refused(_) | SendError::Partial { .. } | SendError::Unknown { .. })
    )
}
