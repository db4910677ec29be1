//! Until when the owner last had each chat. It outlasts the pause, since messages can come late.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Changes;
use crate::{Peer, StoreError, runtime::between};

pub(super) const TAKEOVERS: &str = "takeover";
/// For as long as a message can be delivered again.
const LIFETIME: Duration = Duration::from_secs(7 * 86_400);
/// The pause itself speaks for a newer message, so the usual one costs no read.
const LATE_AFTER: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(super) struct Takeover {
    pub(super) until: DateTime<Utc>,
}

pub(crate) async fn extend(
    changes: &mut Changes<'_>,
    chat: &Peer,
    until: DateTime<Utc>,
) -> Result<(), StoreError> {
    let until = end(changes, chat).await?.map_or(until, |known| known.max(until));
    let lifetime = between(changes.now, until).saturating_add(LIFETIME);
    changes.put_for(changes.key(TAKEOVERS).address(chat.id()), &Takeover { until }, lifetime);
    Ok(())
}

/// Whether a late message, sent at `sent`, was the owner's to answer.
pub(crate) async fn covers(
    changes: &Changes<'_>,
    chat: &Peer,
    sent: DateTime<Utc>,
) -> Result<bool, StoreError> {
    let is_late = chat.id().is_person() && between(sent, changes.now) > LATE_AFTER;
    Ok(is_late && Box::pin(end(changes, chat)).await?.is_some_and(|end| sent < end))
}

async fn end(changes: &Changes<'_>, chat: &Peer) -> Result<Option<DateTime<Utc>>, StoreError> {
    let mut end = None;
    for name in chat.names() {
        let known: Option<Takeover> = changes.get(&changes.key(TAKEOVERS).address(name)).await?;
        end = end.max(known.map(|known| known.until));
    }
    Ok(end)
}
