//! Messages that started no turn, kept as context for the chat's next one.

use std::{ops::Range, sync::Arc, time::Duration};

use super::{Changes, Key};
use crate::{
    Address, Peer, StoreError,
    message::{Message, clip},
    runtime::{between, later},
};

/// Context is for a model's prompt, so a longer text is cut.
const MAX_CHARS: usize = 4000;
/// A chat may never have another turn, and its messages must not stay for ever.
const LIFETIME: Duration = Duration::from_secs(7 * 86_400);
/// The most that one chat keeps, whatever its `historyLimit`.
const MAX_ROWS: u32 = 100_000;

/// Holds the range of the chat's kept rows, so that keeping one more rewrites none.
fn index_key(changes: &Changes<'_>, chat: &Address) -> Key {
    changes.key("kept").address(chat)
}

/// A range that [`keep`] cannot have written counts as none, since walking it might never end.
async fn kept_rows(changes: &Changes<'_>, index: &Key) -> Result<Option<Range<u64>>, StoreError> {
    Ok(changes.get::<Range<u64>>(index).await?.filter(|rows| {
        let count = rows.end.checked_sub(rows.start);
        rows.end < u64::MAX && count.is_some_and(|count| count <= MAX_ROWS.into())
    }))
}

pub(crate) async fn keep(
    changes: &mut Changes<'_>,
    chat: &Peer,
    message: &Message,
    limit: u32,
) -> Result<(), StoreError> {
    if limit == 0 {
        return Ok(());
    }
    let index = index_key(changes, chat.id());
    let mut rows = kept_rows(changes, &index).await?.unwrap_or(0..0);
    let mut kept = message.clone();
    kept.content.text.truncate(clip(&message.content.text, MAX_CHARS).len());
    let timer = message.content.disappears_after.filter(|seconds| *seconds > 0);
    let vanishes =
        timer.map(|seconds| later(message.timestamp, Duration::from_secs(seconds.into())));
    let lifetime = vanishes.map_or(LIFETIME, |end| between(changes.now, end).min(LIFETIME));
    changes.put_for(index.clone().number(rows.end), &kept, lifetime);
    rows.end += 1;
    while rows.end - rows.start > u64::from(limit.min(MAX_ROWS)) {
        changes.delete(index.clone().number(rows.start));
        rows.start += 1;
    }
    changes.put_for(index, &rows, LIFETIME);
    Ok(())
}

/// Removes and returns the chat's last `limit` kept messages, oldest first.
pub(crate) async fn take(
    changes: &mut Changes<'_>,
    chat: &Peer,
    limit: u32,
) -> Result<Vec<Arc<Message>>, StoreError> {
    let mut kept: Vec<Arc<Message>> = Vec::new();
    for name in chat.names() {
        let index = index_key(changes, name);
        let Some(rows) = kept_rows(changes, &index).await? else { continue };
        let under_both_names = !kept.is_empty();
        for row in rows.map(|row| index.clone().number(row)) {
            kept.extend(changes.get::<Arc<Message>>(&row).await?);
            changes.delete(row);
        }
        changes.delete(index);
        if under_both_names {
            kept.sort_by_key(|message| message.timestamp);
        }
    }
    Ok(kept.split_off(kept.len().saturating_sub(limit as usize)))
}
