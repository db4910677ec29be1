//! One person or group, under every name that is known for them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Address, AddressKind};

/// A person, who may have both a phone number and a hidden id, or a group.
///
/// It displays as `+E164` when the number is known, and as its id otherwise.
///
/// ```
/// use wa_channel::{Address, Peer};
///
/// let hidden: Address = "900000000000002@lid".parse()?;
/// let ana = Peer::from(hidden.clone()).also_known_as("+15550000002".parse()?);
/// assert_eq!(ana.to_string(), "+15550000002");
/// assert_eq!(ana.id(), &hidden);
/// # Ok::<(), wa_channel::AddressError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    id: Address,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    other: Option<Address>,
    /// Their number was somebody else's, whose session and rights do not come with it.
    #[serde(skip)]
    pub(crate) has_reused_number: bool,
}

impl Peer {
    /// Adds the person's other name.
    #[must_use]
    pub fn also_known_as(self, other: Address) -> Self {
        Self { other: Some(other), ..self }
    }

    /// The name that their session key is made from. It stays when another name is learnt.
    #[must_use]
    pub fn id(&self) -> &Address {
        &self.id
    }

    /// Their phone number, if it is known.
    #[must_use]
    pub fn phone(&self) -> Option<&Address> {
        self.names().find(|name| name.kind() == AddressKind::Phone)
    }

    /// Every known name, the [`id`](Self::id) first.
    pub fn names(&self) -> impl Iterator<Item = &Address> + Clone {
        std::iter::once(&self.id).chain(&self.other)
    }

    /// Whether `address` is one of their names, in any national spelling.
    #[must_use]
    pub fn is(&self, address: &Address) -> bool {
        let address = address.canonical();
        self.canonical_names().any(|name| name == address)
    }

    /// As [`is`](Self::is), unless `address` is a number that may mean its last holder.
    pub(crate) fn is_surely(&self, address: &Address) -> bool {
        self.is(address) && !(self.has_reused_number && address.kind() == AddressKind::Phone)
    }

    /// The name that people know them by.
    pub(crate) fn best_name(&self) -> &Address {
        self.phone().unwrap_or(&self.id)
    }

    pub(crate) fn canonical_names(&self) -> impl Iterator<Item = Address> + Clone {
        self.names().map(Address::canonical)
    }
}

impl From<Address> for Peer {
    fn from(id: Address) -> Self {
        Self { id, other: None, has_reused_number: false }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.best_name().fmt(f)
    }
}
