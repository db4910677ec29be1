//! Takes what has arrived in bursts: decides, commits once, then acknowledges and starts the turns.

use std::sync::Arc;

use futures::{StreamExt, channel::mpsc};

use super::{
    account::Account,
    admission::{Admission, Effect},
    receipts, turns,
};
use crate::{
    Address, StoreError,
    hooks::NoteCode,
    runtime::yield_now,
    store::Batch,
    whatsapp::{
        records::{contacts, queue::Ticket},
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
            take(account, &mut burst, ready).await;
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

async fn take(account: &Arc<Account>, burst: &mut Burst, events: Vec<TransportEvent>) {
    for event in events {
        match event {
            TransportEvent::Messages(messages) => {
                for mut message in messages {
                    message.tidy();
                    burst.arrivals.push(Arrival::Message(message));
                    if burst.arrivals.len() >= BURST {
                        settle(account, burst).await;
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
    settle(account, burst).await;
}

async fn settle(account: &Arc<Account>, burst: &mut Burst) {
    let Plan { batch, tickets, effects } = account.persist(|| plan(account, &burst.arrivals)).await;
    if !batch.writes.is_empty() || (burst.needs_sync && !burst.acks.is_empty()) {
        account.persist(|| account.state.store.commit(batch.clone())).await;
        burst.needs_sync = false;
    }
    burst.arrivals.clear();
    for effect in effects {
        effect.emit(account).await;
    }
    for cursor in tickets.into_iter().filter_map(|ticket| account.inbox.release(ticket)) {
        turns::start_lane(account, cursor);
    }
    burst.acks.drain(..).for_each(Ack::fire);
}

struct Plan {
    batch: Batch,
    tickets: Vec<Ticket>,
    effects: Vec<Effect>,
}

/// Decides a burst. It stores nothing and tells nobody, so it can be tried again.
async fn plan(account: &Account, arrivals: &[Arrival]) -> Result<Plan, StoreError> {
    let mut admission = Admission::begin(account).await?;
    for arrival in arrivals {
        match arrival {
            Arrival::Message(message) => admission.decide(message).await?,
            Arrival::Alias { hidden, phone } => {
                if let Some((hidden, phone)) = Address::as_pair(hidden, phone) {
                    contacts::pair(&mut admission.changes, hidden, phone).await?;
                    admission.complete_own_names().await?;
                }
            }
        }
    }
    let Admission { mut changes, turns, effects, .. } = admission;
    let mut tickets = Vec::with_capacity(turns.len());
    for turn in &turns {
        let ticket = account.inbox.reserve(turn.route.session_key.as_str());
        changes.put(ticket.key.clone(), turn);
        tickets.push(ticket);
    }
    Ok(Plan { batch: changes.into_batch(), tickets, effects })
}
