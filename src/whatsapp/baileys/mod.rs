//! Reads the JSON that Baileys, the JavaScript WhatsApp client, makes of a message.
//!
//! It takes each way in which Baileys' objects get serialized: numbers as numbers, strings or
//! `Long` objects, enums by name or number, and bytes in any form.
//!
//! ```
//! let json = r#"{
//!     "key": { "remoteJid": "15550000002@s.whatsapp.net", "id": "M1" },
//!     "message": { "ephemeralMessage": { "message": { "conversation": "hello" } } }
//! }"#;
//! let message = wa_channel::whatsapp::baileys::parse_message(json)?;
//! assert_eq!(message.payload, "hello".into());
//! # Ok::<(), wa_channel::whatsapp::baileys::ParseError>(())
//! ```

mod body;
mod kinds;
mod scalars;

use serde::Deserialize;
use serde_json::value::RawValue;

use self::{
    body::Body,
    scalars::{Long, Text},
};
use super::transport::{InboundMessage, TransportEvent};
use crate::{
    Address,
    json::{MAX_VALUES, has_too_many_values},
};

/// The longest JSON value that is read, in bytes.
pub const MAX_JSON_BYTES: usize = 16 << 20;

/// JSON that is not a message, or is past a limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

impl ParseError {
    fn at(field: &str, problem: impl std::fmt::Display) -> Self {
        Self(format!("{field}: {problem}"))
    }
}

impl From<serde_json::Error> for ParseError {
    fn from(error: serde_json::Error) -> Self {
        // serde quotes the value that it did not expect, which may be megabytes long.
        Self(crate::message::clip(&error.to_string(), 300).into())
    }
}

/// Reads one `WAMessage`.
///
/// # Errors
/// If it has no chat or id, a field has the wrong type, or it is past a limit.
pub fn parse_message(json: &str) -> Result<InboundMessage, ParseError> {
    if has_too_many_values(json) {
        return Err(ParseError("the message is over the limit of 250,000 values".into()));
    }
    read::<Envelope<'_>>(json)?.into_message()
}

/// Reads a `WAMessage`, an array of them, or a `messages.upsert` object. One bad message does not
/// spoil the others.
#[must_use]
pub fn parse(json: &str) -> Vec<Result<InboundMessage, ParseError>> {
    let each = |list: Vec<&RawValue>, imported: bool| {
        if list.len() > MAX_VALUES {
            return vec![Err(ParseError("the list is over the limit of 250,000 messages".into()))];
        }
        let messages = list.into_iter().map(|item| parse_message(item.get()));
        messages
            .map(|message| message.map(|message| InboundMessage { imported, ..message }))
            .collect()
    };
    let parsed = if json.trim_start().starts_with('[') {
        read(json).map(|list| each(list, false))
    } else if has_too_many_values(json) {
        // Only an upsert may have so many, and each of its messages is checked alone.
        Ok(match read::<Upsert<'_>>(json) {
            Ok(upsert) => each(upsert.messages, is_import(upsert.r#type.as_deref())),
            Err(_) => vec![parse_message(json)],
        })
    } else {
        read::<Envelope<'_>>(json).map(|mut envelope| match envelope.messages.take() {
            Some(list) => each(list, is_import(envelope.r#type.as_deref())),
            None => vec![envelope.into_message()],
        })
    };
    parsed.unwrap_or_else(|error| vec![Err(error)])
}

fn is_import(upsert_type: Option<&str>) -> bool {
    upsert_type.is_some_and(|kind| kind != "notify" && kind != "append")
}

/// As [`parse`], in the form that a transport yields.
#[must_use]
pub fn events(json: &str) -> Vec<TransportEvent> {
    into_events(parse(json))
}

/// A note for each failure, then the messages as one event.
pub(crate) fn into_events(
    read: impl IntoIterator<Item = Result<InboundMessage, impl std::fmt::Display>>,
) -> Vec<TransportEvent> {
    let (mut events, mut messages) = (Vec::new(), Vec::new());
    for parsed in read {
        match parsed {
            Ok(message) => messages.push(message),
            Err(error) => events.push(TransportEvent::Malformed(error.to_string())),
        }
    }
    if !messages.is_empty() {
        events.push(TransportEvent::Messages(messages));
    }
    events
}

/// Reads the `message` of a `WAMessage`, for a transport that has the rest in another form.
#[cfg(feature = "web")]
pub(crate) fn parse_payload(json: &str) -> Result<super::transport::Inbound, ParseError> {
    read(json).map(Body::into_inbound)
}

fn read<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ParseError> {
    if json.len() > MAX_JSON_BYTES {
        return Err(ParseError("the value is over the limit of 16 MiB".into()));
    }
    Ok(serde_json::from_str(json)?)
}

#[derive(Deserialize)]
struct Upsert<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    messages: Vec<&'a RawValue>,
}

/// A `WAMessage`, or with `messages`, an upsert.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Baileys message")]
struct Envelope<'a> {
    #[serde(borrow)]
    key: Option<Key<'a>>,
    message: Option<Body>,
    message_timestamp: Option<Long>,
    push_name: Option<Text<'a>>,
    participant: Option<Text<'a>>,
    r#type: Option<Text<'a>>,
    messages: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a message key")]
struct Key<'a> {
    #[serde(borrow)]
    remote_jid: Option<Text<'a>>,
    from_me: Option<bool>,
    id: Option<Text<'a>>,
    participant: Option<Text<'a>>,
    remote_jid_alt: Option<Text<'a>>,
    participant_alt: Option<Text<'a>>,
    sender_pn: Option<Text<'a>>,
    sender_lid: Option<Text<'a>>,
    participant_pn: Option<Text<'a>>,
    participant_lid: Option<Text<'a>>,
}

impl Envelope<'_> {
    fn into_message(self) -> Result<InboundMessage, ParseError> {
        let key = self.key.ok_or_else(|| ParseError("not a message: it has no `key`".into()))?;
        let id = key.id.as_deref().unwrap_or_default();
        let id = id.parse().map_err(|error| ParseError::at("key.id", error))?;
        let chat = Address::from_wire(key.remote_jid.as_deref().unwrap_or_default())
            .map_err(|error| ParseError::at("key.remoteJid", error))?;
        let mut message =
            InboundMessage::new(id, chat, self.message.unwrap_or_default().into_inbound());
        message.from_me = key.from_me.unwrap_or(false);
        let alts = if message.chat.is_group() {
            message.participant =
                [key.participant, self.participant].iter().flatten().find_map(Text::address);
            [key.participant_alt, key.participant_pn, key.participant_lid]
        } else if message.from_me {
            // The sender fields name us, and say nothing about the person whose chat this is.
            [key.remote_jid_alt, None, None]
        } else {
            [key.remote_jid_alt, key.sender_pn, key.sender_lid]
        };
        let kind = message.counterpart().map(Address::kind);
        message.alt =
            alts.iter().flatten().filter_map(Text::address).find(|alt| Some(alt.kind()) != kind);
        message.sender_name = self.push_name.and_then(Text::into_filled);
        if let Some(Long(seconds)) = self.message_timestamp.filter(|time| time.0 > 0) {
            // Past this, seconds would be after the year 5000: it is JavaScript's milliseconds.
            let seconds = if seconds > 100_000_000_000 { seconds / 1000 } else { seconds };
            let time = chrono::DateTime::from_timestamp(seconds, 0);
            message.timestamp =
                Some(time.ok_or_else(|| ParseError::at("messageTimestamp", "out of range"))?);
        }
        Ok(message)
    }
}
