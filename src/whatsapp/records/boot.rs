//! How often an account has started, and whether it last stopped with a turn cut short.

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::{Key, State, queue::Sequence};
use crate::{AccountId, StoreError, StoreErrorKind};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Boot {
    pub(crate) count: u64,
    /// The last boot that may have ended in the middle of a turn.
    pub(crate) last_unclean: u64,
}

pub(crate) async fn has_started(state: &State) -> Result<bool, StoreError> {
    Ok(state.get::<Boot>(&state.key("boot")).await?.is_some())
}

/// Every account that has ever started on this store.
pub(crate) async fn accounts(state: &State) -> Result<Vec<AccountId>, StoreError> {
    let prefix = Key::global("boot");
    let keys: Vec<(Key, Boot)> = state.all(prefix.clone()).try_collect().await?;
    Ok(keys.iter().filter_map(|(key, _)| key.parts_after(&prefix).next()?.parse().ok()).collect())
}

/// Present from the start of an import to its end.
pub(crate) fn import_marker() -> Key {
    Key::global("importing")
}

pub(crate) async fn check_not_half_imported(state: &State) -> Result<(), StoreError> {
    let unfinished = "an import into it did not finish; run the import again";
    let marker = state.get::<()>(&import_marker()).await?;
    marker.map_or(Ok(()), |()| Err(StoreError::new(StoreErrorKind::Damaged, unfinished)))
}

/// Counts a start. Until [`end_cleanly`], the store says that this boot crashed.
pub(crate) async fn begin(state: &State) -> Result<Boot, StoreError> {
    let before: Boot = state.get(&state.key("boot")).await?.unwrap_or_default();
    if before.count >= Sequence::LAST_BOOT {
        return Err(StoreError::new(StoreErrorKind::Damaged, "the count of starts is too high"));
    }
    let count = before.count + 1;
    save(state, Boot { count, last_unclean: count }).await?;
    Ok(Boot { count, ..before })
}

pub(crate) async fn end_cleanly(state: &State, boot: Boot) -> Result<(), StoreError> {
    save(state, boot).await
}

async fn save(state: &State, boot: Boot) -> Result<(), StoreError> {
    let mut changes = state.changes();
    changes.put(state.key("boot"), &boot);
    changes.commit().await.map(drop)
}
