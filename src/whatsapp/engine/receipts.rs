//! Turns receipts, which repeat and come in any order, into events that only move forward.

use super::{
    account::{Account, Durability},
    first_contact,
};
use crate::{
    MessageId, StoreError, TransportErrorKind,
    hooks::{HookContext, StatusChanged},
    whatsapp::{
        records::sent::{self, Progress},
        transport::Receipt,
    },
};

pub(super) async fn record(account: &Account, receipt: Receipt) {
    let Receipt { id, status, error } = receipt;
    if let Some(error) = error.as_ref().filter(|error| error.kind == TransportErrorKind::Restricted)
    {
        first_contact::hold(account, error).await;
    }
    let id = account.persist(|| as_we_know_it(account, &id)).await;
    advance(account, &id, |known| {
        let is_news = known.is_none_or(|known| status > known.status);
        is_news.then_some(Progress { status, error, is_early: true })
    })
    .await;
}

/// The id that our send returned, if the receipt names the message by another.
async fn as_we_know_it(account: &Account, id: &MessageId) -> Result<MessageId, StoreError> {
    let changes = account.state.changes();
    let ours = match account.transport.id_token(id) {
        Some(token) if sent::get(&changes, id).await?.is_none() => {
            sent::by_token(&changes, None, &token).await?
        }
        _ => None,
    };
    Ok(ours.unwrap_or_else(|| id.clone()))
}

/// Reports any receipt that came before the send returned `id`.
pub(super) async fn release_early(account: &Account, id: &MessageId) {
    advance(account, id, |known| known.filter(|known| known.is_early)).await;
}

async fn advance(
    account: &Account,
    id: &MessageId,
    next: impl FnOnce(Option<Progress>) -> Option<Progress>,
) {
    let in_order = account.sending.receipts.lock().await;
    let changes = account.state.changes();
    let Some(mut progress) = next(account.persist(|| sent::progress(&changes, id)).await) else {
        return;
    };
    let message = account.persist(|| sent::get(&changes, id)).await;
    progress.is_early = message.is_none();
    account.save(Durability::Soon, |changes| sent::put_progress(changes, id, &progress)).await;
    if let Some(message) = message {
        let context = HookContext {
            chat: Some(message.chat),
            agent: Some(message.agent),
            session: Some(message.session),
            ..account.context()
        };
        let event = StatusChanged::new(context, id.clone(), progress.status);
        account.emit(StatusChanged { error: progress.error, ..event }).await;
    }
    drop(in_order);
}
