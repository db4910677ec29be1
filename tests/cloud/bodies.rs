//! Webhook bodies and requests, as Meta would make them.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, Mac};
use http::Request;
use serde_json::{Value, json};

pub(crate) const APP_SECRET: &str = "app-secret";
pub(crate) const NUMBER_ID: &str = "7";
pub(crate) const ANA: &str = "15550000002";
pub(crate) const ANA_USER_ID: &str = "US.1555000000000002";
pub(crate) const BEN: &str = "15550000003";

pub(crate) fn text(from: &str, id: &str, body: &str) -> Value {
    json!({ "from": from, "id": id, "type": "text", "text": { "body": body } })
}

pub(crate) fn status(id: &str, status: &str) -> Value {
    json!({ "id": id, "status": status, "recipient_id": ANA })
}

/// `object`, with one more field.
pub(crate) fn with(mut object: Value, field: &str, value: impl Into<Value>) -> Value {
    object[field] = value.into();
    object
}

pub(crate) fn change(number_id: &str, lists: Value) -> Value {
    let metadata = json!({ "display_phone_number": "15550100000", "phone_number_id": number_id });
    json!({ "field": "messages", "value": with(lists, "metadata", metadata) })
}

/// A body with an entry for each change.
pub(crate) fn batch(changes: impl IntoIterator<Item = Value>) -> String {
    let entries: Vec<_> = changes.into_iter().map(|c| json!({ "changes": [c] })).collect();
    json!({ "object": "whatsapp_business_account", "entry": entries }).to_string()
}

pub(crate) fn body(lists: Value) -> String {
    batch([change(NUMBER_ID, lists)])
}

pub(crate) fn messages(messages: impl IntoIterator<Item = Value>) -> String {
    body(json!({ "messages": Vec::from_iter(messages) }))
}

pub(crate) fn statuses(statuses: impl IntoIterator<Item = Value>) -> String {
    body(json!({ "statuses": Vec::from_iter(statuses) }))
}

pub(crate) fn signature(secret: &str, body: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(body);
    format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
}

pub(crate) fn claiming<B>(signature: &str, body: B) -> Request<B> {
    Request::post("/").header("X-Hub-Signature-256", signature).body(body).unwrap()
}

pub(crate) fn signed(body: String) -> Request<String> {
    claiming(&signature(APP_SECRET, &body), body)
}

/// The id of the message `token`, in the chat with `person`.
pub(crate) fn wamid(person: &str, token: &str) -> String {
    let sized = |text: &str| {
        let length = match text.len() {
            short @ ..0x80 => vec![short as u8],
            long => vec![long as u8 | 0x80, (long >> 7) as u8],
        };
        [&length, text.as_bytes()].concat()
    };
    let bytes = [&b"\x1c\x18"[..], &sized(person), b"\x15\x02\0\x11\x18", &sized(token), b"\0"];
    format!("wamid.{}", BASE64_STANDARD.encode(bytes.concat()))
}
