//! Turns a webhook body into events, item by item, so that a bad item costs only itself.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    content::{self, message_id},
    errors::GraphError,
    people::{Contacts, Person},
};
use crate::{
    Address, MessageId,
    hooks::DeliveryStatus,
    id::MAX_ID_BYTES,
    json::has_too_many_values,
    whatsapp::transport::{InboundMessage, Receipt, TransportEvent},
};

/// One of the changes that a webhook body reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum Change {
    /// News for one business number.
    #[non_exhaustive]
    Events {
        /// Meta's id for that number.
        phone_number_id: String,
        /// Messages, receipts and aliases, and a `Malformed` for each item that cannot be read.
        events: Vec<TransportEvent>,
    },
    /// A subscription that is not about messages.
    #[non_exhaustive]
    Ignored {
        /// Its name, such as `account_update`.
        field: String,
    },
    /// A change that names no number or has the wrong shape. The text quotes nothing from it.
    Unreadable(&'static str),
}

/// The body is not a WhatsApp Business Account webhook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a WhatsApp Business Account webhook")]
#[non_exhaustive]
pub struct NotAWebhook;

/// Reads a webhook body **without checking who sent it**, for replaying a log or reading from a
/// queue that you trust. Requests from the network go to [`Webhook`](super::Webhook).
///
/// ```
/// use wa_channel::cloud::{Change, read_webhook};
///
/// let body = br#"{"object": "whatsapp_business_account", "entry": [{"changes": [{
///     "field": "messages",
///     "value": {"metadata": {"phone_number_id": "7"}, "messages": [
///         {"from": "15550000002", "id": "wamid.1", "type": "text", "text": {"body": "hello"}}
///     ]}
/// }]}]}"#;
/// let changes = read_webhook(body)?;
/// assert!(matches!(&changes[..], [Change::Events { phone_number_id, .. }] if phone_number_id == "7"));
/// # Ok::<(), wa_channel::cloud::NotAWebhook>(())
/// ```
///
/// # Errors
/// If it is not JSON with `"object": "whatsapp_business_account"` and a list of entries.
pub fn read_webhook(body: &[u8]) -> Result<Vec<Change>, NotAWebhook> {
    let text = String::from_utf8_lossy(body);
    let envelope = serde_json::from_str::<Envelope<'_>>(&text).ok();
    let envelope = envelope.filter(|envelope| envelope.object == "whatsapp_business_account");
    let entries = envelope.ok_or(NotAWebhook)?.entry;
    if has_too_many_values(&text) {
        return Ok(vec![Change::Unreadable("the body is over the limit of 250,000 values")]);
    }
    let mut changes = Vec::new();
    for entry in entries {
        match parse::<Entry<'_>>(entry) {
            Some(entry) => changes.extend(entry.changes.into_iter().map(read_change)),
            None => changes.push(Change::Unreadable("an entry has no list of changes")),
        }
    }
    Ok(changes)
}

#[derive(Deserialize)]
struct Envelope<'a> {
    object: String,
    #[serde(borrow)]
    entry: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    changes: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Subscription<'a> {
    field: String,
    #[serde(borrow)]
    value: &'a RawValue,
}

#[derive(Deserialize)]
struct Lists<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    contacts: Option<&'a RawValue>,
    messages: Option<&'a RawValue>,
    message_echoes: Option<&'a RawValue>,
    statuses: Option<&'a RawValue>,
    errors: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Metadata {
    phone_number_id: String,
}

/// What is wrong with an item, in words that quote nothing from it.
type Problem = &'static str;

fn read_change(change: &RawValue) -> Change {
    let Some(Subscription { field, value }) = parse(change) else {
        return Change::Unreadable("a change has no field or no value");
    };
    if !matches!(field.as_str(), "messages" | "smb_message_echoes") {
        return Change::Ignored { field };
    }
    match parse::<Lists<'_>>(value) {
        Some(lists) => Change::Events {
            events: read_lists(&lists),
            phone_number_id: lists.metadata.phone_number_id,
        },
        None => Change::Unreadable("a change has no phone_number_id"),
    }
}

fn read_lists(lists: &Lists<'_>) -> Vec<TransportEvent> {
    let malformed = |what, problem| TransportEvent::Malformed(format!("a {what} {problem}"));
    let contacts: Contacts = items(lists.contacts).flatten().collect();
    let (mut events, mut messages) = (Vec::new(), Vec::new());
    for (list, from_me) in [(lists.messages, false), (lists.message_echoes, true)] {
        for item in items(list) {
            match item.and_then(|item| read_message(&item, from_me, &contacts)) {
                Ok(message) => messages.push(message),
                Err(problem) => events.push(malformed("message", problem)),
            }
        }
    }
    for item in items(lists.statuses) {
        events.extend(item.iter().filter_map(|status| recipient_alias(status, &contacts)));
        events.push(match item.and_then(|status| read_status(&status)) {
            Ok(receipt) => TransportEvent::Receipt(receipt),
            Err(problem) => malformed("status", problem),
        });
    }
    for error in items(lists.errors).flatten() {
        events.push(TransportEvent::Malformed(GraphError::read(&error).to_string()));
    }
    if !messages.is_empty() {
        events.push(TransportEvent::Messages(messages));
    }
    events
}

fn read_message(
    item: &Value,
    from_me: bool,
    contacts: &Contacts,
) -> Result<InboundMessage, Problem> {
    let id = own_id(item)?;
    let (phone, user_id) = if from_me { ("to", "to_user_id") } else { ("from", "from_user_id") };
    let person = contacts.complete(Person::read(&item[phone], &item[user_id]));
    let (chat, alt) = match item["group_id"].as_str() {
        // On a server that the channel ignores, so that it is never taken for a direct message.
        Some(group) => (Address::from_wire(&format!("{group}@cloud-group")).ok(), None),
        None if person.phone.is_some() => (person.phone, person.user_id),
        None => (person.user_id, None),
    };
    let chat = chat.ok_or("names no phone number or user id")?;
    let payload = content::read(item).ok_or("does not name the message that it is about")?;
    Ok(InboundMessage {
        alt,
        from_me,
        timestamp: timestamp(&item["timestamp"]),
        sender_name: person.name.filter(|_| !from_me),
        ..InboundMessage::new(id, chat, payload)
    })
}

fn read_status(item: &Value) -> Result<Receipt, Problem> {
    let id = own_id(item)?;
    Ok(match item["status"].as_str() {
        Some("sent") => Receipt::new(id, DeliveryStatus::Sent),
        Some("delivered") => Receipt::new(id, DeliveryStatus::Delivered),
        Some("read" | "played") => Receipt::new(id, DeliveryStatus::Read),
        Some("failed") => Receipt::failed(id, GraphError::read(&item["errors"][0]).into_failure()),
        _ => return Err("is of an unknown kind"),
    })
}

fn own_id(item: &Value) -> Result<MessageId, Problem> {
    if item["id"].as_str().is_some_and(|id| id.len() > MAX_ID_BYTES) {
        return Err("has an id over the limit of 512 bytes");
    }
    message_id(&item["id"]).ok_or("has no id")
}

/// Somebody whom we wrote to by number may answer under their user id alone.
fn recipient_alias(status: &Value, contacts: &Contacts) -> Option<TransportEvent> {
    if status["recipient_type"] == "group" || status["group_id"].is_string() {
        return None;
    }
    let person = Person::read(&status["recipient_id"], &status["recipient_user_id"]);
    let Person { phone, user_id, .. } = contacts.complete(person);
    Some(TransportEvent::Alias { hidden: user_id?, phone: phone? })
}

fn timestamp(seconds: &Value) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(seconds.as_i64().or_else(|| seconds.as_str()?.parse().ok())?, 0)
}

fn items(list: Option<&RawValue>) -> impl Iterator<Item = Result<Value, Problem>> {
    // Whatever stands in place of a list is tried as one item, and so is reported if it is none.
    let items = list.map(|list| parse::<Vec<&RawValue>>(list).unwrap_or_else(|| vec![list]));
    items.into_iter().flatten().map(|item| parse(item).ok_or("is not valid JSON"))
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    serde_json::from_str(json.get()).ok()
}
