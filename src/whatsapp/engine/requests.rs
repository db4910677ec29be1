//! What callers outside the account's own tasks ask of it.

use std::sync::Arc;

use futures::channel::oneshot;

use super::{account::Account, posting::Posting, sending, turns};
use crate::{
    SessionKey, StoreError, StoreErrorKind,
    actions::{ActionKind, Refusal, RefusalReason, SendError, Sent, SessionText, is_silence},
    channel::ActionRequest,
    message::SessionMessage,
    routing::{MatchedBy, Route},
    whatsapp::{
        extension::{Entries, Ledger},
        records::{
            inbox::{PendingTurn, Work},
            outbox::{self, Once},
            sent,
        },
    },
};

/// How often a message may pass between sessions, replies included.
const MAX_HOPS: u8 = 4;

pub(super) async fn perform(
    account: &Arc<Account>,
    request: ActionRequest,
) -> Result<Sent, SendError> {
    match &request.action.kind {
        ActionKind::ToSession(message) => send_to_session(account, &request, message).await,
        _ => sending::perform(account, request).await,
    }
}

/// Commits `entries` once. Says whether the records that they held were still the same.
pub(crate) async fn post(account: &Arc<Account>, entries: Entries) -> Result<bool, StoreError> {
    let (stored, outcome) = oneshot::channel();
    // In a task of its own, so that a caller who gives up cannot leave a lane blocked.
    account.spawn(|account| async move {
        let mut posting = Posting::new(&account, entries);
        let commit = account.state.store.commit(std::mem::take(&mut posting.batch)).await;
        if matches!(commit, Ok(false)) {
            posting.withdraw(&account);
        }
        turns::start_lanes(&account, posting.finish(&account).await);
        drop(stored.send(commit));
    });
    outcome.await.map_err(|_| StoreError::new(StoreErrorKind::Io, "the account stopped first"))?
}

async fn send_to_session(
    account: &Arc<Account>,
    request: &ActionRequest,
    message: &SessionText,
) -> Result<Sent, SendError> {
    request.action.check()?;
    if is_silence(&message.text) {
        return Ok(Sent::default());
    }
    let hops = request.turn.as_ref().map_or(0, |turn| turn.hops).saturating_add(1);
    if hops > MAX_HOPS {
        let detail = format!("the message has passed between sessions {MAX_HOPS} times");
        return Err(Refusal::new(RefusalReason::HopLimit, detail).into());
    }
    let mut ledger = Ledger::new(account.state.changes(), "", None);
    if let Some(key) = &request.idempotency_key {
        let key = outbox::once(&account.state, sending::checked_key(key)?);
        if ledger.changes.get_and_hold::<Once>(&key).await?.is_some() {
            return Ok(Sent::default());
        }
        ledger.changes.put_for(key, &Once::Ended(Ok(Sent::default())), sent::LIFETIME);
    }
    sending::check_in_time(account, request)?;
    let rules = account.rules();
    // A chat's session can be steered by the people in that chat, whoever has prompted it.
    let is_main =
        request.session.agent().is_some_and(|it| SessionKey::main(&it) == request.session);
    let is_steerable = hops > 1 && !is_main && rules.resolver.is_private(&request.session);
    let is_trusted = message.may_be_trusted
        && !is_steerable
        && request.turn.as_ref().is_none_or(|turn| turn.is_trusted);
    let agent = message.session.agent().unwrap_or_else(|| rules.config.default_agent());
    let route = Route::new(agent, message.session.clone(), MatchedBy::Default);
    let (from, text) = (request.session.clone(), message.text.clone());
    // An outsider may tell a private session something, and must get nothing back out of it.
    let is_intrusion = !is_trusted && rules.resolver.is_private(&message.session);
    ledger.turns.push(PendingTurn {
        work: if is_intrusion { Work::Sealed } else { Work::Turn },
        session_message: Some(SessionMessage { from, text, is_trusted, hops }),
        ..PendingTurn::new(route, ledger.now())
    });
    post(account, ledger.close()).await?;
    Ok(Sent::default())
}
