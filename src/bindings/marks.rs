//! What the router remembers about one sender in one chat.

use serde::{Deserialize, Serialize};

use crate::{
    Address, MessageId, StoreError,
    routing::Origin,
    state::{Changes, Key},
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mark {
    /// They typed a bare `/main`, so their next message takes the default route.
    Leaving,
    /// Their unquoted messages go where a quote of this message would.
    Following(MessageId),
}

fn key(changes: &Changes<'_>, origin: &Origin<'_>, sender: &Address) -> Key {
    let key = changes.key("thread").address(sender);
    if origin.chat.id().is_group() { key.address(origin.chat.id()) } else { key }
}

/// The mark, under whichever of the sender's names it was made.
pub(super) async fn get(
    changes: &Changes<'_>,
    origin: &Origin<'_>,
) -> Result<Option<Mark>, StoreError> {
    for name in origin.sender.names() {
        if let Some(mark) = changes.get(&key(changes, origin, name)).await? {
            return Ok(Some(mark));
        }
    }
    Ok(None)
}

pub(super) fn clear(changes: &mut Changes<'_>, origin: &Origin<'_>) {
    origin.sender.names().for_each(|name| changes.delete(key(changes, origin, name)));
}

pub(super) fn set(changes: &mut Changes<'_>, origin: &Origin<'_>, mark: &Mark) {
    clear(changes, origin);
    changes.put(key(changes, origin, origin.sender.id()), mark);
}
