//! How often an account has started, and whether it last stopped with a turn cut short.

use serde::{Deserialize, Serialize};

use super::State;
use crate::StoreError;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Boot {
    pub(crate) count: u64,
    /// The last boot that may have ended in the middle of a turn.
    pub(crate) last_unclean: u64,
}

/// Counts a start. Until [`end_cleanly`], the store says that this boot crashed.
pub(crate) async fn begin(state: &State) -> Result<Boot, StoreError> {
    let before: Boot = state.get(&state.key("boot")).await?.unwrap_or_default();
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
