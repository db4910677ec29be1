//! One parser for the addresses in config, in send targets and on the wire.

use std::{fmt, str::FromStr};

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::id::MAX_ID_BYTES;

/// A person, group or newsletter, without any device suffix.
///
/// Parsing takes numbers as people paste them, and JIDs. It never salvages digits from other text.
/// A phone number displays as `+E164`, anything else as its [`jid`](Self::jid).
///
/// ```
/// use wa_channel::Address;
///
/// let ana: Address = "+44 (0)7700 900123".parse()?;
/// assert_eq!(ana.to_string(), "+447700900123");
/// assert_eq!(ana, "447700900123:7@s.whatsapp.net".parse()?);
/// assert!("7700900123".parse::<Address>().is_err()); // which country?
/// # Ok::<(), wa_channel::AddressError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    user: CompactString,
    server: Server,
}

/// What an [`Address`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressKind {
    /// A person, by phone number.
    Phone,
    /// A person, by an id that hides the number: a LID or a Cloud API user id.
    Hidden,
    /// A group.
    Group,
    /// A newsletter (a WhatsApp channel).
    Newsletter,
    /// The status feed, a broadcast list or an unknown server. Only [`Address::from_wire`] makes it.
    Other,
}

/// Why text is not an [`Address`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddressError {
    /// Letters, an extension, two numbers, or another channel's prefix.
    #[error("not a phone number or a WhatsApp id")]
    Malformed,
    /// A national number, or digits that might be one.
    #[error("a number needs `+` and its country code")]
    NoCountryCode,
    /// Too few or too many digits.
    #[error("a number has 7 to 15 digits")]
    Length,
    /// A JID that names no person, group or newsletter.
    #[error("not a person, group or newsletter on WhatsApp")]
    UnknownServer,
    /// Longer than any id.
    #[error("an address is over the limit of {MAX_ID_BYTES} bytes")]
    TooLong,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Server {
    Phone,
    HostedPhone,
    Lid,
    HostedLid,
    Group,
    Newsletter,
    /// A Cloud API user id, which has no server part.
    CloudUser,
    /// `user` holds the whole JID.
    Other,
}

/// The first suffix listed for a server is the one that we write.
const SUFFIXES: [(&str, Server); 7] = [
    ("@s.whatsapp.net", Server::Phone),
    ("@lid", Server::Lid),
    ("@g.us", Server::Group),
    ("@c.us", Server::Phone),
    ("@hosted", Server::HostedPhone),
    ("@hosted.lid", Server::HostedLid),
    ("@newsletter", Server::Newsletter),
];

impl Address {
    /// Parses text whose numbers are known to start with a country code, with or without `+`.
    ///
    /// # Errors
    /// As for [`str::parse`], except that bare digits are taken.
    pub fn parse_international(text: &str) -> Result<Self, AddressError> {
        Self::parse_spelling(text).map(|(address, _)| address)
    }

    /// Names the chat of an inbound message. Whatever is no person, group or newsletter becomes
    /// [`AddressKind::Other`], which the channel drops as `ignored-chat`.
    ///
    /// # Errors
    /// If the text is over the length limit, or is neither an address nor a JID.
    pub fn from_wire(text: &str) -> Result<Self, AddressError> {
        match Self::parse_international(text) {
            Err(error) if error != AddressError::TooLong && text.contains('@') => {
                Ok(Self { user: text.into(), server: Server::Other })
            }
            parsed => parsed,
        }
    }

    /// What this address names.
    #[must_use]
    pub fn kind(&self) -> AddressKind {
        match self.server {
            Server::Phone | Server::HostedPhone => AddressKind::Phone,
            Server::Lid | Server::HostedLid | Server::CloudUser => AddressKind::Hidden,
            Server::Group => AddressKind::Group,
            Server::Newsletter => AddressKind::Newsletter,
            Server::Other => AddressKind::Other,
        }
    }

    /// Whether this names a person, by number or by hidden id.
    #[must_use]
    pub fn is_person(&self) -> bool {
        matches!(self.kind(), AddressKind::Phone | AddressKind::Hidden)
    }

    /// Whether this names a group.
    #[must_use]
    pub fn is_group(&self) -> bool {
        self.server == Server::Group
    }

    /// The wire form, such as `15550000002@s.whatsapp.net`.
    #[must_use]
    pub fn jid(&self) -> String {
        [self.user(), self.suffix()].concat()
    }

    /// The part before the `@`.
    #[must_use]
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The displayed form in two pieces, for callers that join it to more text.
    pub(crate) fn display_parts(&self) -> [&str; 2] {
        match self.kind() {
            AddressKind::Phone => ["+", self.user()],
            _ => [self.user(), self.suffix()],
        }
    }

    /// The one form that all spellings of this address share. For comparing, never for sending.
    pub(crate) fn canonical(&self) -> Self {
        match self.server {
            Server::Phone | Server::HostedPhone => {
                Self { user: short_form(&self.user), server: Server::Phone }
            }
            Server::HostedLid => Self { user: self.user.clone(), server: Server::Lid },
            _ => self.clone(),
        }
    }

    /// The hidden id, then the phone number, if the two are one of each.
    pub(crate) fn as_pair<'a>(one: &'a Self, other: &'a Self) -> Option<(&'a Self, &'a Self)> {
        match (one.kind(), other.kind()) {
            (AddressKind::Hidden, AddressKind::Phone) => Some((one, other)),
            (AddressKind::Phone, AddressKind::Hidden) => Some((other, one)),
            _ => None,
        }
    }

    /// Parses any spelling, and says whether it was digits with no sign of a country code.
    pub(crate) fn parse_spelling(text: &str) -> Result<(Self, bool), AddressError> {
        if text.len() > MAX_ID_BYTES {
            return Err(AddressError::TooLong);
        }
        let text = strip_channel(text);
        if let Some(at) = text.find('@') {
            return Ok((Self::from_jid(&text[..at], &text[at..])?, false));
        }
        if is_cloud_user_id(text) {
            return Ok((Self { user: text.into(), server: Server::CloudUser }, false));
        }
        let (user, bare) = match link_number(text) {
            Some(number) => (pasted_number(number)?.0, false),
            None => pasted_number(strip_prefix(text, "tel:").unwrap_or(text))?,
        };
        Ok((Self { user, server: Server::Phone }, bare))
    }

    fn from_jid(user: &str, suffix: &str) -> Result<Self, AddressError> {
        let known = SUFFIXES.iter().find(|(known, _)| suffix.eq_ignore_ascii_case(known));
        let server = known.ok_or(AddressError::UnknownServer)?.1;
        let (user, valid) = match server {
            Server::Group => (user, user.splitn(2, '-').all(is_digits)),
            Server::Newsletter => (user, is_digits(user)),
            Server::Phone | Server::HostedPhone => {
                let user = strip_device(user.strip_prefix('+').unwrap_or(user));
                (user, is_digits(user) && check_number(user).map(|()| true)?)
            }
            _ => (strip_device(user), is_digits(strip_device(user))),
        };
        // The length keeps every session key that embeds an address within its own limit.
        if !valid || user.len() > 64 {
            return Err(AddressError::Malformed);
        }
        Ok(Self { user: user.into(), server })
    }

    fn suffix(&self) -> &'static str {
        SUFFIXES.iter().find(|(_, server)| *server == self.server).map_or("", |(suffix, _)| suffix)
    }
}

/// Hides all but the last two digits of every long number in `text`, for a log.
pub(crate) fn mask(text: &str) -> String {
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let masked = runs.flat_map(|run| {
        let hidden = if run.len() >= 7 && run[0].is_ascii_digit() { run.len() - 2 } else { 0 };
        std::iter::repeat_n(b'*', hidden).chain(run[hidden..].iter().copied())
    });
    String::from_utf8_lossy(&masked.collect::<Vec<_>>()).into_owned()
}

/// Trims, and removes any `whatsapp:` prefix.
pub(crate) fn strip_channel(text: &str) -> &str {
    let text = text.trim_matches(is_invisible);
    strip_prefix(text, "whatsapp:").map_or(text, |rest| rest.trim_matches(is_invisible))
}

fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Removes `:<device>`, and the `_<agent>` that some clients put before it.
fn strip_device(user: &str) -> &str {
    match user.find([':', '_']) {
        Some(at) if user[at + 1..].splitn(2, ':').all(is_digits) => &user[..at],
        _ => user,
    }
}

fn link_number(text: &str) -> Option<&str> {
    let host = strip_prefix(text, "https://").or_else(|| strip_prefix(text, "http://"));
    let path = strip_prefix(host.unwrap_or(text), "wa.me/")?;
    Some(path.split_once('?').map_or(path, |(number, _)| number).trim_end_matches('/'))
}

/// A country code, a dot, then letters and digits. A parent id has `ENT.` after the dot.
fn is_cloud_user_id(text: &str) -> bool {
    let Some((country, id)) = text.split_once('.') else { return false };
    let id = id.strip_prefix("ENT.").unwrap_or(id);
    country.len() == 2
        && country.bytes().all(|b| b.is_ascii_uppercase())
        && (1..=128).contains(&id.len())
        && id.bytes().all(|b| b.is_ascii_alphanumeric())
}

/// Returns the digits, and whether they came with neither `+` nor `00`.
fn pasted_number(text: &str) -> Result<(CompactString, bool), AddressError> {
    let mut digits = CompactString::default();
    let mut plus = false;
    let (before_trunk, after_trunk) = text.split_once("(0)").unwrap_or((text, ""));
    if !after_trunk.is_empty() && !before_trunk.bytes().any(|b| b.is_ascii_digit()) {
        return Err(AddressError::NoCountryCode);
    }
    for c in before_trunk.chars().chain(after_trunk.chars()) {
        match c {
            '0'..='9' => digits.push(c),
            '+' if !plus && digits.is_empty() => plus = true,
            '-' | '.' | '(' | ')' | '[' | ']' | '\u{2010}'..='\u{2015}' | '\u{2212}' => {}
            // A line break between digits separates two numbers.
            _ if is_invisible(c) && !matches!(c, '\n' | '\r') => {}
            _ => return Err(AddressError::Malformed),
        }
    }
    let dialled = digits.strip_prefix("00").filter(|_| !plus);
    let number = dialled.unwrap_or(&digits);
    check_number(number)?;
    Ok((number.into(), !plus && dialled.is_none()))
}

fn check_number(digits: &str) -> Result<(), AddressError> {
    match digits.len() {
        0 => Err(AddressError::Malformed),
        _ if digits.starts_with('0') => Err(AddressError::NoCountryCode),
        7..=15 => Ok(()),
        _ => Err(AddressError::Length),
    }
}

/// Drops the mobile digit that WhatsApp uses for some accounts in Brazil, Mexico and Argentina.
fn short_form(digits: &str) -> CompactString {
    let extra = match digits.as_bytes() {
        _ if digits.len() != 13 => return digits.into(),
        // Only in the mobile ranges: without its 9, any other number is somebody's landline.
        [b'5', b'5', _, _, b'9', b'6'..=b'9', ..] => 4,
        [b'5', b'2', b'1', ..] | [b'5', b'4', b'9', ..] => 2,
        _ => return digits.into(),
    };
    format_compact!("{}{}", &digits[..extra], &digits[extra + 1..])
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}

/// White space, and the direction marks that phones wrap around a copied number.
fn is_invisible(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

impl FromStr for Address {
    type Err = AddressError;

    /// Refuses bare digits: `5550000002` would otherwise become a number in Brazil.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match Self::parse_spelling(text)? {
            (address, false) => Ok(address),
            (_, true) => Err(AddressError::NoCountryCode),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.display_parts().iter().try_for_each(|part| f.write_str(part))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({:?})", self.jid())
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{}{}", self.user, self.suffix()))
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = CompactString::deserialize(from)?;
        Self::parse_international(&text).map_err(de::Error::custom)
    }
}
