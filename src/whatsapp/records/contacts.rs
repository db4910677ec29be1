//! Which names are one person, which name their session key uses, and whom we have met.

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::{Changes, Key, State};
use crate::{Address, AddressKind, Peer, StoreError, message::is_default, state};

/// One name. A person with two has a record for each, pointing at the other.
#[derive(Serialize, Deserialize)]
pub(super) struct Name {
    /// As the wire first spelt it.
    address: Address,
    #[serde(default, skip_serializing_if = "is_default")]
    other: Option<Address>,
    /// When this name was given to a session key, in the account's sequence. The earlier one wins.
    #[serde(default, skip_serializing_if = "is_default")]
    keyed_at: Option<u64>,
}

impl Name {
    fn new(address: Address) -> Self {
        Self { address, other: None, keyed_at: None }
    }
}

/// What is stored about a person.
pub(crate) struct Contact {
    pub(crate) peer: Peer,
    /// They have started a turn, so their `peer.id()` is fixed.
    pub(crate) is_keyed: bool,
}

fn key(changes: &Changes<'_>, address: &Address) -> Key {
    changes.key("name").address(address)
}

async fn read(changes: &Changes<'_>, address: &Address) -> Result<Name, StoreError> {
    let stored = changes.get(&key(changes, address)).await?;
    Ok(stored.unwrap_or_else(|| Name::new(address.clone())))
}

/// A lost record, from the one that points at it. Unlinked, a person would slip out of their pause.
pub(super) async fn rebuild(state: &State, address: Address) -> Result<Name, StoreError> {
    let names = state::entries(state.store.0.clone(), state.key("name").as_str().into());
    let (mut names, own) = (std::pin::pin!(names), Peer::from(address.clone()));
    while let Some((_, entry)) = names.try_next().await? {
        if let Ok(Name { address: other, other: Some(address), keyed_at, .. }) =
            serde_json::from_slice(&entry.value)
            && own.is(&address)
        {
            let keyed_at = keyed_at.is_none().then_some(0);
            return Ok(Name { other: Some(other), keyed_at, ..Name::new(address) });
        }
    }
    Ok(Name::new(address))
}

pub(crate) async fn find(changes: &Changes<'_>, address: &Address) -> Result<Contact, StoreError> {
    if !address.is_person() {
        return Ok(Contact { peer: address.clone().into(), is_keyed: false });
    }
    let name = read(changes, address).await?;
    let Some(other) = &name.other else {
        return Ok(Contact { peer: name.address.into(), is_keyed: name.keyed_at.is_some() });
    };
    let mut names = [read(changes, other).await?, name];
    names.sort_by_key(|name| {
        (name.keyed_at.unwrap_or(u64::MAX), name.address.kind() != AddressKind::Phone)
    });
    let [first, second] = names;
    let peer = Peer::from(first.address).also_known_as(second.address);
    Ok(Contact { peer, is_keyed: first.keyed_at.is_some() })
}

/// Fixes the name that a person's session key uses.
pub(crate) async fn keep_id(
    changes: &mut Changes<'_>,
    peer: &Peer,
    at: u64,
) -> Result<(), StoreError> {
    let name = Name { keyed_at: Some(at), ..read(changes, peer.id()).await? };
    changes.put(key(changes, peer.id()), &name);
    Ok(())
}

/// Stores that two names are one person, and unlinks any name that either had before: a number
/// that has passed to somebody else must not go on admitting its last holder.
pub(crate) async fn pair(
    changes: &mut Changes<'_>,
    hidden: &Address,
    phone: &Address,
) -> Result<(), StoreError> {
    for (own, other) in [(hidden, phone), (phone, hidden)] {
        let mut name = read(changes, own).await?;
        match name.other.replace(other.clone()) {
            Some(former) if former.canonical() == other.canonical() => return Ok(()),
            Some(former) => {
                let unlinked = Name { other: None, ..read(changes, &former).await? };
                changes.put(key(changes, &former), &unlinked);
            }
            None => {}
        }
        changes.put(key(changes, own), &name);
    }
    Ok(())
}

/// The address that works for a person whom we have written to, or a group that has started a turn.
pub(crate) async fn met(changes: &Changes<'_>, chat: &Peer) -> Result<Option<Address>, StoreError> {
    changes.get_by_name("met", chat).await
}

pub(crate) fn meet(changes: &mut Changes<'_>, chat: &Address, at: &Address) {
    changes.put(changes.key("met").address(chat), at);
}

pub(crate) fn unmeet(changes: &mut Changes<'_>, chat: &Address) {
    changes.delete(changes.key("met").address(chat));
}
