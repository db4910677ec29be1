//! What the owner controls: paused chats, and who has been approved.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Changes, takeover::TAKEOVERS};
use crate::{
    Address, Peer, StoreError,
    runtime::{between, later},
};

const CODE_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_PENDING: usize = 3;
/// Leaves out the characters that are taken for each other.
const CODE_ALPHABET: &[u8] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";

/// A chat in which the agent does not answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// The chat.
    pub chat: Address,
    /// What paused it.
    pub cause: PauseCause,
    /// When it ends by itself, if it does.
    pub until: Option<DateTime<Utc>>,
}

/// What paused a chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PauseCause {
    /// The owner typed in it from the phone.
    Takeover,
    /// The owner asked for it.
    Command,
    /// The loop guard tripped.
    Loop,
}

pub(crate) const PAUSES: &str = "pause";

/// Each name may have been paused before they were known to be one person. The stronger counts.
pub(crate) async fn pause_of(
    changes: &Changes<'_>,
    chat: &Peer,
) -> Result<Option<Pause>, StoreError> {
    let mut pauses: Vec<Pause> = Vec::new();
    for name in chat.names() {
        pauses.extend(changes.get(&changes.key(PAUSES).address(name)).await?);
    }
    let strength =
        |pause: &Pause| (pause.until.is_none(), pause.cause != PauseCause::Loop, pause.until);
    Ok(pauses.into_iter().max_by_key(strength))
}

/// Whether the owner has the chat, so that the agent must not speak in it.
pub(crate) async fn is_taken_over(changes: &Changes<'_>, chat: &Peer) -> Result<bool, StoreError> {
    Ok(pause_of(changes, chat).await?.is_some_and(|pause| pause.cause != PauseCause::Loop))
}

/// Pauses a chat. A pause that is there already is never shortened.
pub(crate) async fn pause(
    changes: &mut Changes<'_>,
    chat: &Peer,
    cause: PauseCause,
    until: Option<DateTime<Utc>>,
) -> Result<(), StoreError> {
    let mut pause = Pause { chat: chat.best_name().clone(), cause, until };
    match pause_of(changes, chat).await?.map(|known| known.until) {
        Some(None) => return Ok(()),
        Some(Some(end)) => pause.until = until.map(|until| until.max(end)),
        None => {}
    }
    changes.delete_by_name(PAUSES, chat);
    let key = changes.key(PAUSES).address(chat.id());
    match pause.until {
        Some(until) => changes.put_for(key, &pause, between(changes.now, until)),
        None => changes.put(key, &pause),
    }
    Ok(())
}

/// Says whether the chat was paused.
pub(crate) async fn resume(changes: &mut Changes<'_>, chat: &Peer) -> Result<bool, StoreError> {
    let was_paused = pause_of(changes, chat).await?.is_some();
    changes.delete_by_name(PAUSES, chat);
    changes.delete_by_name(TAKEOVERS, chat);
    Ok(was_paused)
}

/// A stranger who has been given a code, and is waiting for an owner to approve it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PairingRequest {
    /// The stranger.
    pub sender: Address,
    /// Their code.
    pub code: String,
    /// When the code stops working.
    pub expires_at: DateTime<Utc>,
}

pub(crate) const APPROVED: &str = "approved";

pub(crate) async fn requests(changes: &Changes<'_>) -> Result<Vec<PairingRequest>, StoreError> {
    let mut requests: Vec<PairingRequest> =
        changes.get(&changes.key("pairing")).await?.unwrap_or_default();
    requests.retain(|request| request.expires_at > changes.now);
    Ok(requests)
}

/// A new code for `sender`, unless they have one or too many others are waiting.
pub(crate) async fn issue_code(
    changes: &mut Changes<'_>,
    sender: &Peer,
) -> Result<Option<String>, StoreError> {
    let mut requests = requests(changes).await?;
    if requests.len() >= MAX_PENDING || requests.iter().any(|request| sender.is(&request.sender)) {
        return Ok(None);
    }
    // The code only names a request. It grants nothing, so it need not be unguessable.
    let letter = || fastrand::choice(CODE_ALPHABET).copied().map(char::from);
    let code: String = std::iter::from_fn(letter).take(8).collect();
    let expires_at = later(changes.now, CODE_LIFETIME);
    requests.push(PairingRequest {
        sender: sender.best_name().clone(),
        code: code.clone(),
        expires_at,
    });
    changes.put_for(changes.key("pairing"), &requests, CODE_LIFETIME);
    Ok(Some(code))
}

/// Who was given `code`, in any case.
pub(crate) async fn holder_of(
    changes: &Changes<'_>,
    code: &str,
) -> Result<Option<Address>, StoreError> {
    let mut requests = requests(changes).await?.into_iter();
    Ok(requests.find(|request| request.code.eq_ignore_ascii_case(code.trim())).map(|r| r.sender))
}

pub(crate) async fn is_approved(changes: &Changes<'_>, sender: &Peer) -> Result<bool, StoreError> {
    Ok(changes.get_by_name::<Address>(APPROVED, sender).await?.is_some())
}

/// Approves `sender`, or with `false` takes that back. Either ends their request. Says whether
/// they had been approved or had a request.
pub(crate) async fn set_approved(
    changes: &mut Changes<'_>,
    sender: &Peer,
    approved: bool,
) -> Result<bool, StoreError> {
    let (theirs, others): (Vec<_>, Vec<_>) =
        requests(changes).await?.into_iter().partition(|request| sender.is(&request.sender));
    let was_known = !theirs.is_empty() || is_approved(changes, sender).await?;
    changes.put_for(changes.key("pairing"), &others, CODE_LIFETIME);
    changes.delete_by_name(APPROVED, sender);
    if approved {
        changes.put(changes.key(APPROVED).address(sender.best_name()), sender.best_name());
    }
    Ok(was_known)
}
