//! Takes what has arrived in bursts: decides, commits once, then acknowledges and starts the turns.

use std::sync::Arc;

use futures::{StreamExt, channel::mpsc};
use tracing::Instrument;

use super::{account::Account, admission::Admission, posting::Posting, receipts, turns};
use crate::{
    Address, BoxError, StoreError,
    error::contain,
    hooks::NoteCode,
    runtime::yield_now,
    whatsapp::{
        extension::Entries,
        records::queue::Cursor,
        transport::{Ack, InboundMessage, TransportEvent},
    },
};

/// How many events may wait for intake before the transport has to.
pub(super) const QUEUE_LENGTH: usize = 256;
/// The most messages in one commit.
const BURST: usize = 256;

#[expect(clippy::large_enum_variant, reason = "nearly every arrival is a message")]
enum Arrival {
    Message(InboundMessage),
    Alias { hidden: Address, phone: Address },
}

#[derive(Default)]
struct Burst {
    arrivals: Vec<Arrival>,
    acks: Vec<Ack>,
    /// A commit that was not synced has gone before, and the next acknowledgement covers it.
    needs_sync: bool,
    /// A panic lost events whose acknowledgement is yet to come.
    is_torn: bool,
}

pub(super) async fn run(account: &Arc<Account>, events: mpsc::Receiver<TransportEvent>) {
    let mut events = events.ready_chunks(QUEUE_LENGTH);
    let mut burst = Burst::default();
    while let Some(ready) = events.next().await {
        let ends_in_ack = matches!(ready.last(), Some(TransportEvent::Ack(_)));
        let mut was_taken = false;
        let taking = async {
            take(account, &mut burst, ready, ends_in_ack).await;
            was_taken = true;
        };
        account.guard(taking).await;
        if !was_taken {
            burst.is_torn = !ends_in_ack;
        }
        // After a panic these are of messages that were not stored.
        burst.arrivals.clear();
        burst.acks.clear();
        yield_now().await;
    }
}

async fn take(
    account: &Arc<Account>,
    burst: &mut Burst,
    events: Vec<TransportEvent>,
    ends_in_ack: bool,
) {
    for event in events {
        match event {
            TransportEvent::Messages(messages) => {
                for mut message in messages {
                    message.tidy();
                    burst.arrivals.push(Arrival::Message(message));
                    if burst.arrivals.len() >= BURST {
                        settle(account, burst, false).await;
                        yield_now().await;
                    }
                }
            }
            TransportEvent::Ack(_) if burst.is_torn => burst.is_torn = false,
            TransportEvent::Ack(ack) => burst.acks.push(ack),
            TransportEvent::Alias { hidden, phone } => {
                burst.arrivals.push(Arrival::Alias { hidden, phone });
            }
            TransportEvent::Receipt(receipt) => {
                receipts::record(account, receipt).await;
                burst.needs_sync = true;
            }
            TransportEvent::Malformed(detail) => {
                account.note(account.context(), NoteCode::Malformed, detail).await;
            }
            TransportEvent::LinkedAs(_) | TransportEvent::Link(_) => {}
        }
    }
    settle(account, burst, ends_in_ack).await;
}

/// `ends_in_ack` says that no acknowledgement of these arrivals is yet to come.
async fn settle(account: &Arc<Account>, burst: &mut Burst, ends_in_ack: bool) {
    let arrivals = std::mem::take(&mut burst.arrivals);
    if store(account, &arrivals, burst).await.is_err() {
        // The host's resolver or extension panicked. That must not cost the other messages.
        for arrival in arrivals.chunks(1) {
            if let Err(panic) = Box::pin(store(account, arrival, burst)).await {
                account.note(account.context(), NoteCode::TaskPanicked, panic).await;
                burst.acks.clear();
                burst.is_torn = !ends_in_ack;
            }
        }
    }
    burst.acks.drain(..).for_each(Ack::fire);
}

/// Stores nothing if the decision panics.
async fn store(
    account: &Arc<Account>,
    arrivals: &[Arrival],
    burst: &mut Burst,
) -> Result<(), BoxError> {
    let deciding = async { Ok(account.persist(|| decide(account, arrivals)).await) };
    let posting = Posting::new(account, contain(deciding).await?);
    turns::start_lanes(account, commit(account, posting, burst).await);
    Ok(())
}

async fn commit(account: &Account, mut posting: Posting, burst: &mut Burst) -> Vec<Cursor> {
    let must_sync = burst.needs_sync && !burst.acks.is_empty();
    if posting.batch.writes.is_empty() && !must_sync {
        return posting.finish(account).await;
    }
    posting.batch.relaxed &= !must_sync;
    burst.needs_sync &= posting.batch.relaxed;
    posting.commit(account).await
}

async fn decide(account: &Account, arrivals: &[Arrival]) -> Result<Entries, StoreError> {
    let mut admission = Admission::begin(account).await?;
    for arrival in arrivals {
        match arrival {
            Arrival::Message(message) => {
                let span =
                    tracing::info_span!(parent: None, "message", account = %account.state.account);
                admission.decide(message).instrument(span.clone()).await?;
                admission.trace_new_turns(&span);
            }
            Arrival::Alias { hidden, phone } => admission.alias(hidden, phone).await?,
        }
    }
    admission.close().await
}
