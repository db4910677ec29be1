//! The chat that an action names.

use std::fmt;

use super::{Refusal, RefusalReason};
use crate::{Address, message::clip};

/// A chat to write to: an [`Address`], or text that the channel parses and may refuse.
///
/// Digits with no `+` are taken only if they name somebody whom the account knows.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(from = "Spelling")]
pub struct Target(String);

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "a phone number or a WhatsApp id")]
enum Spelling {
    Text(String),
    Digits(u64),
}

impl Target {
    /// The address, and whether it was bare digits.
    pub(crate) fn parse(&self) -> Result<(Address, bool), Refusal> {
        Address::parse_spelling(&self.0).map_err(|error| {
            Refusal::new(RefusalReason::InvalidTarget, format!("{:?}: {error}", clip(&self.0, 64)))
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<Spelling> for Target {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Text(text) => Self(text),
            Spelling::Digits(digits) => Self(digits.to_string()),
        }
    }
}

impl From<&Address> for Target {
    fn from(address: &Address) -> Self {
        Self(address.jid())
    }
}

impl From<Address> for Target {
    fn from(address: Address) -> Self {
        Self::from(&address)
    }
}

impl From<&str> for Target {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Target {
    fn from(text: String) -> Self {
        Self(text)
    }
}
