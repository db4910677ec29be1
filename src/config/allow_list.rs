//! A set of people, as `allowFrom`, `owners` and `sendTo` name them.

use std::{fmt, sync::Arc};

use foldhash::HashSet;
use serde::{Deserialize, Deserializer, de};

use crate::{Address, AddressError, Peer, address::strip_channel};

/// Addresses, and perhaps the wildcard `*`. A lookup takes the same time however long it is.
///
/// ```
/// use wa_channel::config::AllowList;
///
/// let friends = AllowList::parse(["+55 31 99555 0002", "whatsapp:15550000003"])?;
/// assert!(friends.admits(&"553195550002@s.whatsapp.net".parse::<wa_channel::Address>()?.into()));
/// # Ok::<(), wa_channel::AddressError>(())
/// ```
#[derive(Clone, Debug, Default, Eq)]
pub struct AllowList {
    anyone: bool,
    /// Canonical forms. Accounts that inherit a list share it.
    named: Arc<HashSet<Address>>,
    /// As it was spelt.
    first: Option<Address>,
}

impl AllowList {
    /// The list `["*"]`.
    #[must_use]
    pub fn anyone() -> Self {
        Self { anyone: true, ..Self::default() }
    }

    /// Reads entries as a config file writes them.
    ///
    /// # Errors
    /// If an entry is neither an address nor `*`.
    pub fn parse(entries: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, AddressError> {
        let mut list = Self::default();
        entries.into_iter().try_for_each(|entry| list.add(entry.as_ref()))?;
        Ok(list)
    }

    /// Whether the list names `peer` or has `*`.
    #[must_use]
    pub fn admits(&self, peer: &Peer) -> bool {
        self.anyone || self.names(peer)
    }

    /// Whether the list names `peer`. `*` names nobody.
    pub(crate) fn names(&self, peer: &Peer) -> bool {
        !self.named.is_empty() && peer.canonical_names().any(|name| self.named.contains(&name))
    }

    pub(crate) fn has_wildcard(&self) -> bool {
        self.anyone
    }

    pub(crate) fn named(&self) -> impl ExactSizeIterator<Item = &Address> {
        self.named.iter()
    }

    pub(crate) fn first(&self) -> Option<&Address> {
        self.first.as_ref()
    }

    fn insert(&mut self, address: Address) {
        Arc::make_mut(&mut self.named).insert(address.canonical());
        self.first.get_or_insert(address);
    }

    fn add(&mut self, entry: &str) -> Result<(), AddressError> {
        if strip_channel(entry) == "*" {
            self.anyone = true;
        } else {
            self.insert(Address::parse_international(entry)?);
        }
        Ok(())
    }
}

impl FromIterator<Address> for AllowList {
    fn from_iter<I: IntoIterator<Item = Address>>(addresses: I) -> Self {
        let mut list = Self::default();
        addresses.into_iter().for_each(|address| list.insert(address));
        list
    }
}

impl PartialEq for AllowList {
    fn eq(&self, other: &Self) -> bool {
        self.anyone == other.anyone && self.named == other.named
    }
}

impl<const N: usize> From<[Address; N]> for AllowList {
    fn from(addresses: [Address; N]) -> Self {
        addresses.into_iter().collect()
    }
}

impl<'de> Deserialize<'de> for AllowList {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut list = Self::default();
        from.deserialize_seq(Entries(&mut list))?;
        Ok(list)
    }
}

/// Adds a string, a number, or a list of them: the loader puts a list where an access group stood.
struct Entries<'a>(&'a mut AllowList);

impl<'de> de::DeserializeSeed<'de> for Entries<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Entries<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a list of addresses, such as ["+15550000002"]"#)
    }

    fn visit_str<E: de::Error>(self, entry: &str) -> Result<(), E> {
        self.0.add(entry).map_err(|error| E::custom(bad_address(entry, error)))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_str(&number.to_string())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_element_seed(Entries(self.0))?.is_some() {}
        Ok(())
    }
}

pub(super) fn bad_address(entry: &str, error: AddressError) -> String {
    format!("{:?}: {error}", crate::message::clip(entry, 64))
}
