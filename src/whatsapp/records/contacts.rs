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
    /// For a number that has changed hands: the hidden id of the person whom we knew by it.
    #[serde(default, skip_serializing_if = "is_default")]
    first_holder: Option<Address>,
}

impl Name {
    fn new(address: Address) -> Self {
        Self { address, other: None, keyed_at: None, first_holder: None }
    }

    fn is_reused(&self) -> bool {
        let holder = |name: &Option<Address>| name.as_ref().map(Address::canonical);
        self.first_holder.is_some() && holder(&self.first_holder) != holder(&self.other)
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
        let mut peer = Peer::from(name.address.clone());
        peer.has_reused_number = name.is_reused();
        return Ok(Contact { peer, is_keyed: name.keyed_at.is_some() });
    };
    let mut names = [read(changes, other).await?, name];
    names.sort_by_key(|name| {
        (
            name.is_reused(),
            name.keyed_at.unwrap_or(u64::MAX),
            name.address.kind() != AddressKind::Phone,
        )
    });
    let [first, second] = names;
    let has_reused_number = second.is_reused();
    let mut peer = Peer::from(first.address).also_known_as(second.address);
    peer.has_reused_number = has_reused_number;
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

/// A number, and the hidden id of the person who no longer has it.
pub(crate) struct LostNumber {
    pub(crate) phone: Address,
    pub(crate) holder: Address,
}

/// Stores that two names are one person, and unlinks any name that either had before: a number
/// that has passed to somebody else must not go on admitting its last holder.
pub(crate) async fn pair(
    changes: &mut Changes<'_>,
    hidden: &Address,
    phone: &Address,
) -> Result<Vec<LostNumber>, StoreError> {
    let mut lost = Vec::new();
    if let Some(former) = read(changes, hidden).await?.other {
        if former.canonical() == phone.canonical() {
            return Ok(lost);
        }
        unlink(changes, hidden, &former, true).await?;
        lost.push(LostNumber { phone: former, holder: hidden.clone() });
    }
    if let Some(former) = read(changes, phone).await?.other {
        let is_other_person =
            scheme(&former) == scheme(hidden) && former.canonical() != hidden.canonical();
        unlink(changes, &former, phone, is_other_person).await?;
        lost.extend(is_other_person.then(|| LostNumber { phone: phone.clone(), holder: former }));
    }
    for (own, other) in [(hidden, phone), (phone, hidden)] {
        let name = Name { other: Some(other.clone()), ..read(changes, own).await? };
        changes.put(key(changes, own), &name);
    }
    Ok(lost)
}

async fn unlink(
    changes: &mut Changes<'_>,
    hidden: &Address,
    phone: &Address,
    changes_hands: bool,
) -> Result<(), StoreError> {
    let (holder, mut number) = (read(changes, hidden).await?, read(changes, phone).await?);
    // Somebody who never started a turn leaves no session, and is not whom the config means.
    if changes_hands && holder.keyed_at.or(number.keyed_at).is_some() {
        number.first_holder.get_or_insert_with(|| hidden.clone());
    }
    changes.put(key(changes, hidden), &Name { other: None, ..holder });
    changes.put(key(changes, phone), &Name { other: None, ..number });
    Ok(())
}

/// One person can have a LID, a Cloud API user id and a parent user id, but only one of each.
fn scheme(hidden: &Address) -> (bool, bool) {
    (hidden.jid().contains('@'), hidden.user().contains(".ENT."))
}

/// Whether anything is known of who else goes by `address`.
pub(crate) async fn was_paired(
    changes: &Changes<'_>,
    address: &Address,
) -> Result<bool, StoreError> {
    let name = read(changes, address).await?;
    Ok(name.other.is_some() || name.first_holder.is_some())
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
