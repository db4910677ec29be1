//! What a host leaves behind for the admin commands.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Changes, Key, State};
use crate::{StoreError, hooks::DropReason};

const MAX_DROPS: usize = 20;

/// A message that started no turn. None of its content is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecentDrop {
    /// When it arrived.
    pub at: DateTime<Utc>,
    /// The start of its id.
    pub id: String,
    /// Its sender, or else its chat.
    pub from: String,
    /// The rule.
    pub reason: DropReason,
}

/// The last drops, oldest first.
pub(crate) async fn drops(changes: &Changes<'_>) -> Result<Vec<RecentDrop>, StoreError> {
    Ok(changes.get(&changes.key("drops")).await?.unwrap_or_default())
}

pub(crate) async fn add_drops(
    changes: &mut Changes<'_>,
    new: Vec<RecentDrop>,
) -> Result<(), StoreError> {
    let mut all = drops(changes).await?;
    all.extend(new);
    changes.put(changes.key("drops"), &&all[all.len().saturating_sub(MAX_DROPS)..]);
    Ok(())
}

/// Holds the thread limits that the account last ran with, or `null` if threads were off.
pub(crate) fn thread_limits(state: &State) -> Key {
    state.key("limits")
}
