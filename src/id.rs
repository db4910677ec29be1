//! Typed ids, so that one cannot be passed for another.

use compact_str::CompactString;

/// The longest message id or session key, in bytes.
pub(crate) const MAX_ID_BYTES: usize = 512;
/// The longest name that becomes part of a session key. Three of them fit in one key.
pub(crate) const MAX_NAME_BYTES: usize = 128;

/// Text that is not a valid id.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IdError {
    /// The text is empty.
    #[error("an id cannot be empty")]
    Empty,
    /// The text is longer than this many bytes.
    #[error("an id is over the limit of {0} bytes")]
    TooLong(usize),
    /// The text holds a character that this kind of id reserves.
    #[error("an id cannot contain {0:?}")]
    Character(char),
}

/// Control characters are kept out of every id, so they can separate the parts of a storage key.
pub(crate) fn check_id(text: &str, max_bytes: usize) -> Result<(), IdError> {
    if text.is_empty() {
        return Err(IdError::Empty);
    }
    if text.len() > max_bytes {
        return Err(IdError::TooLong(max_bytes));
    }
    text.chars().find(|c| c.is_control()).map_or(Ok(()), |c| Err(IdError::Character(c)))
}

fn name(text: &str) -> Result<CompactString, IdError> {
    let name = CompactString::from_str_to_lowercase(text.trim());
    check_id(&name, MAX_NAME_BYTES)?;
    // `:` separates the parts of a session key, and `*` is the wildcard in bindings.
    let reserved = name.chars().find(|c| matches!(c, ':' | '*'));
    reserved.map_or(Ok(name), |c| Err(IdError::Character(c)))
}

fn verbatim(text: &str) -> Result<CompactString, IdError> {
    check_id(text, MAX_ID_BYTES).map(|()| text.into())
}

/// Defines a string newtype whose only way in, from text or from serde, is `$parse`.
macro_rules! string_id {
    ($(#[$doc:meta])* $name:ident($inner:ty), $parse:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        #[serde(transparent)]
        pub struct $name($inner);

        impl $name {
            /// The id as text.
            #[must_use]
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::IdError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $parse(text).map(Self)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.as_str() == *other
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, other: &str) -> bool {
                self.as_str() == other
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let text = <compact_str::CompactString as serde::Deserialize>::deserialize(from)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use string_id;

string_id! {
    /// Names one linked WhatsApp number. Trimmed and lower-cased; the default is `default`.
    ///
    /// ```
    /// assert_eq!(" Work ".parse::<wa_channel::AccountId>()?, "work");
    /// # Ok::<(), wa_channel::IdError>(())
    /// ```
    AccountId(CompactString), name
}

string_id! {
    /// Names one of the host's agents. Trimmed and lower-cased; the default is `main`.
    AgentId(CompactString), name
}

string_id! {
    /// WhatsApp's id for a message (its stanza id), exactly as given.
    MessageId(CompactString), verbatim
}

impl Default for AccountId {
    fn default() -> Self {
        Self(CompactString::const_new("default"))
    }
}

impl AgentId {
    pub(crate) const RELAY: Self = Self(CompactString::const_new("wa-relay"));
}

impl Default for AgentId {
    fn default() -> Self {
        Self(CompactString::const_new("main"))
    }
}
