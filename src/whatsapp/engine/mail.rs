//! Where events can arrive on any node, they all go through the store, so that the account's holder
//! takes them in one order.

use std::{collections::HashSet, sync::Arc};

use futures::{
    SinkExt, StreamExt,
    channel::{mpsc, oneshot},
};

use super::{
    account::{Account, Durability},
    admission::withhold_if_rejected,
    intake::QUEUE_LENGTH,
};
use crate::{
    Address,
    hooks::NoteCode,
    state::{self, Cluster, guarded},
    whatsapp::{
        records::mail::{MAIL, Parcel},
        transport::{Ack, TransportEvent},
    },
};

/// How many rows go to intake at once.
const PAGE: usize = 64;
/// With this many rows passed over, the host's code panics on too much for intake to go on.
const MAX_STUCK: usize = 256;

/// Stores what arrives on this node, and only then acknowledges it.
pub(super) async fn post(
    account: &Account,
    cluster: &dyn Cluster,
    events: mpsc::Receiver<TransportEvent>,
) {
    let (mut events, prefix) = (events.ready_chunks(QUEUE_LENGTH), account.state.key(MAIL));
    while let Some(ready) = events.next().await {
        let (mut parcels, mut acks) = (Vec::new(), Vec::new());
        for event in ready {
            match event {
                TransportEvent::Messages(messages) => {
                    for mut message in messages {
                        withhold_if_rejected(account, &mut message).await;
                        parcels.push(Parcel::of_message(message));
                    }
                }
                TransportEvent::Alias { hidden, phone } => {
                    let is_pair = Address::as_pair(&hidden, &phone).is_some();
                    parcels.extend(is_pair.then_some(Parcel::Alias { hidden, phone }));
                }
                TransportEvent::Receipt(receipt) => parcels.push(Parcel::Receipt(receipt)),
                TransportEvent::Ack(ack) => acks.push(ack),
                TransportEvent::Malformed(detail) => {
                    account.note(account.context(), NoteCode::Malformed, detail).await
                }
                TransportEvent::LinkedAs(_) | TransportEvent::Link(_) => {}
            }
        }
        if !parcels.is_empty() {
            parcels.splice(0..0, account.rules().policy.me().cloned().map(Parcel::Me));
            let row = state::encode(&parcels, None);
            account.persist(|| guarded(|| cluster.append(prefix.as_str(), row.clone()))).await;
        }
        acks.into_iter().for_each(Ack::fire);
    }
}

/// Hands stored events to intake. With no cluster, it ends when those that an import left are gone.
pub(super) async fn collect(
    account: &Arc<Account>,
    mut intake: mpsc::Sender<TransportEvent>,
) -> Option<()> {
    let prefix = account.state.key(MAIL);
    // Rows that make the host's code panic stay in the store for the next start.
    let (mut stuck, mut suspects) = (HashSet::new(), 0_usize);
    loop {
        let more = account.shared.cluster.as_ref().map(|cluster| cluster.appended(prefix.as_str()));
        // Always from the start: a row that was numbered earlier can be committed later.
        let limit = PAGE + stuck.len();
        let mut rows =
            account.persist(|| account.state.scan::<Vec<Parcel>>(&prefix, None, limit)).await;
        rows.retain(|(key, _)| !stuck.contains(key));
        if suspects > 0 {
            rows.truncate(1);
            suspects -= 1;
        }
        if rows.is_empty() {
            more?.await;
            continue;
        }
        let (keys, parcels): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        for parcel in parcels.into_iter().flatten() {
            match parcel {
                Parcel::Me(me) if account.rules().policy.me().is_none() => {
                    account.refresh_rules(Some(me))
                }
                parcel => intake.feed(parcel.into()).await.ok()?,
            }
        }
        let (stored, is_stored) = oneshot::channel();
        intake
            .send(TransportEvent::Ack(Ack::new(|| stored.send(()).unwrap_or_default())))
            .await
            .ok()?;
        match is_stored.await {
            Ok(()) => {
                account
                    .save(Durability::Soon, |changes| {
                        keys.iter().for_each(|key| changes.delete(key.clone()))
                    })
                    .await
            }
            // Intake has reported a panic. The rows are tried one by one, to find its cause.
            Err(_) if keys.len() > 1 => suspects = keys.len(),
            Err(_) if stuck.len() < MAX_STUCK => stuck.extend(keys),
            Err(_) => more?.await,
        }
    }
}
