//! The messages that we sent: to know their echoes, their quotes and their receipts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Changes, Key};
use crate::{
    Address, AgentId, MessageId, Peer, SessionKey, StoreError, TransportError,
    hooks::DeliveryStatus,
};

pub(crate) const LIFETIME: Duration = Duration::from_secs(30 * 86_400);
/// A receipt for an id that we do not know is for a send in flight, or for what the owner typed.
const EARLY_RECEIPT_LIFETIME: Duration = Duration::from_secs(3600);
/// Tokens are random, so even two ids for one are rare.
const MAX_IDS_A_TOKEN: usize = 16;

#[derive(Serialize, Deserialize)]
pub(crate) struct SentMessage {
    pub(crate) chat: Address,
    pub(crate) session: SessionKey,
    pub(crate) agent: AgentId,
    /// Not kept for a chat whose messages disappear.
    pub(crate) text: Option<String>,
}

/// The furthest that a message has got.
#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) status: DeliveryStatus,
    pub(crate) error: Option<TransportError>,
    /// It came before the send returned, and no hook has heard of it.
    pub(crate) is_early: bool,
}

/// By id alone, since an echo may name the chat by a LID that we do not know yet.
pub(crate) async fn get(
    changes: &Changes<'_>,
    id: &MessageId,
) -> Result<Option<SentMessage>, StoreError> {
    Ok(record(changes, id).await?.flatten())
}

/// Whether we sent `id`, even if nothing else is known of it.
pub(crate) async fn contains(changes: &Changes<'_>, id: &MessageId) -> Result<bool, StoreError> {
    Ok(record(changes, id).await?.is_some())
}

/// It holds `null` in place of a record that could not be read.
async fn record(
    changes: &Changes<'_>,
    id: &MessageId,
) -> Result<Option<Option<SentMessage>>, StoreError> {
    changes.get(&changes.key("sent").text(id.as_str())).await
}

/// An id that somebody quotes counts only in the chat that it went to.
pub(crate) async fn get_in(
    changes: &Changes<'_>,
    chat: &Peer,
    id: &MessageId,
) -> Result<Option<SentMessage>, StoreError> {
    Ok(get(changes, id).await?.filter(|sent| chat.is(&sent.chat)))
}

pub(crate) fn put(changes: &mut Changes<'_>, id: &MessageId, sent: &SentMessage) {
    changes.put_for(changes.key("sent").text(id.as_str()), sent, LIFETIME);
}

/// Makes `id` findable by the token that it shares with other ids of the same message.
pub(crate) fn put_token(changes: &mut Changes<'_>, token: &MessageId, id: &MessageId) {
    changes.put_for(changes.key("token").text(token.as_str()).text(id.as_str()), id, LIFETIME);
}

/// The id of the one message with this token: in `chat`, or with `None` in any.
pub(crate) async fn by_token(
    changes: &Changes<'_>,
    chat: Option<&Peer>,
    token: &MessageId,
) -> Result<Option<MessageId>, StoreError> {
    let prefix = changes.key("token").text(token.as_str());
    let mut found = Vec::new();
    for (_, id) in changes.state.scan(&prefix, None, MAX_IDS_A_TOKEN).await? {
        if get(changes, &id).await?.is_some_and(|sent| chat.is_none_or(|chat| chat.is(&sent.chat)))
        {
            found.push(id);
        }
    }
    Ok(found.pop().filter(|_| found.is_empty()))
}

fn progress_key(changes: &Changes<'_>, id: &MessageId) -> Key {
    changes.key("receipt").text(id.as_str())
}

pub(crate) async fn progress(
    changes: &Changes<'_>,
    id: &MessageId,
) -> Result<Option<Progress>, StoreError> {
    changes.get(&progress_key(changes, id)).await
}

pub(crate) fn put_progress(changes: &mut Changes<'_>, id: &MessageId, progress: &Progress) {
    let lifetime = if progress.is_early { EARLY_RECEIPT_LIFETIME } else { LIFETIME };
    changes.put_for(progress_key(changes, id), progress, lifetime);
}
