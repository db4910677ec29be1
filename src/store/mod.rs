//! Where the channel keeps its state. A back end implements [`StateStore`] and
//! [`ThreadBindingStore`](crate::bindings::ThreadBindingStore).

mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sled")]
mod sled;

use std::ops::Bound;

#[cfg(feature = "sled")]
pub use self::sled::SledStore;
pub use crate::state::{
    Batch, Cluster, Condition, Entry, Holder, Lease, Node, Share, StateStore, Write,
};
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;

use crate::{AccountId, AddressKind, bindings::BindingKey};

/// How many records a long job handles before it lets other work run.
const PAGE: usize = 256;

/// What the sort keys of an account's bindings start with.
fn account_prefix(account: Option<&AccountId>) -> String {
    account.map_or_else(String::new, |account| [account.as_str(), "\0"].concat())
}

/// Orders bindings by account, chat and id. `Address::from_wire` reads the chat back.
fn sort_key(key: &BindingKey) -> String {
    let jid = key.chat.jid();
    let is_phone = key.chat.kind() == AddressKind::Phone;
    let chat = jid.strip_suffix("@s.whatsapp.net").filter(|_| is_phone).unwrap_or(&jid);
    [key.account_id.as_str(), "\0", chat, "\0", key.stanza_id.as_str()].concat()
}

/// Reads back an account, a chat and an id that were joined by `separator`.
#[cfg(any(feature = "sled", feature = "postgres"))]
fn parse_key(text: &str, separator: &str) -> Result<BindingKey, crate::BoxError> {
    let malformed = "a binding's key is malformed";
    let (account, rest) = text.split_once(separator).ok_or(malformed)?;
    // From the right, because a chat on an unknown server can hold any character.
    let (chat, stanza_id) = rest.rsplit_once(separator).ok_or(malformed)?;
    Ok(BindingKey {
        account_id: account.parse()?,
        chat: crate::Address::from_wire(chat)?,
        stanza_id: stanza_id.parse()?,
    })
}

/// Where a scan of the keys that start with `prefix` and sort after `after` begins.
fn scan_start<'a, K>(prefix: &'a K, after: Option<&'a K>) -> Bound<&'a K>
where
    K: Ord + ?Sized,
{
    after.filter(|after| *after >= prefix).map_or(Bound::Included(prefix), Bound::Excluded)
}
