//! The ids that have arrived, and in a group who sent each.

use std::time::Duration;

use super::{Changes, Key, State};
use crate::{Address, MessageId, Peer, StoreError};

/// The Cloud API redelivers for up to seven days.
const LIFETIME: Duration = Duration::from_secs(7 * 86_400);

/// The id comes before the sender, so that a scan finds the author of an id.
fn key(state: &State, chat: &Address, id: &MessageId, sender: &Address) -> Key {
    if chat.is_group() {
        return group_prefix(state, chat, id).address(sender);
    }
    state.key("seen").address(sender).text(id.as_str())
}

fn group_prefix(state: &State, group: &Address, id: &MessageId) -> Key {
    state.key("seen").address(group).text(id.as_str())
}

/// Whether `sender`, under either name, has sent this id in this chat.
pub(crate) async fn contains(
    changes: &Changes<'_>,
    chat: &Address,
    id: &MessageId,
    sender: &Peer,
) -> Result<bool, StoreError> {
    for name in sender.names() {
        if changes.get::<Option<Address>>(&key(changes.state, chat, id, name)).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `sender` is the name that the wire used.
pub(crate) fn insert(changes: &mut Changes<'_>, chat: &Address, id: &MessageId, sender: &Address) {
    let author = Some(sender).filter(|_| chat.is_group());
    changes.put_for(key(changes.state, chat, id, sender), &author, LIFETIME);
}

/// Notes an id that the owner typed to `contact`, and says whether it is new.
pub(crate) async fn insert_typed(
    changes: &mut Changes<'_>,
    contact: &Peer,
    id: &MessageId,
) -> Result<bool, StoreError> {
    let key = changes.key("typed").text(id.as_str());
    let known: Option<Address> = changes.get(&key).await?;
    changes.put_for(key, contact.id(), LIFETIME);
    Ok(known.is_none_or(|chat| !contact.is(&chat)))
}

/// The author of a group message, unless nobody or several people have used its id.
pub(crate) async fn author(
    state: &State,
    group: &Address,
    id: &MessageId,
) -> Result<Option<Address>, StoreError> {
    let mut authors = state.scan(&group_prefix(state, group, id), None, 2).await?;
    Ok(authors.pop().filter(|_| authors.is_empty()).and_then(|(_, author)| author))
}
