//! What one webhook message says. A field of the wrong type is as good as absent.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    Address, MessageId,
    message::{ContactCard, Content, Location, Media, MediaKind, Quote},
    whatsapp::transport::Inbound,
};

/// `None` for a reaction, an edit or a deletion that names no target.
pub(super) fn read(message: &Value) -> Option<Inbound> {
    let (kind, part) = kind_and_part(message);
    Some(match kind {
        "reaction" => Inbound::Reaction {
            target: message_id(&part["message_id"])?,
            emoji: filled(&part["emoji"]).unwrap_or_default(),
        },
        "edit" => Inbound::Edit {
            target: message_id(&part["original_message_id"])?,
            body: content(&part["message"]).body().into_owned(),
        },
        "revoke" => Inbound::Delete { target: message_id(&part["original_message_id"])? },
        _ => Inbound::Content(content(message)),
    })
}

pub(super) fn message_id(id: &Value) -> Option<MessageId> {
    id.as_str()?.parse().ok()
}

/// The text, unless it is blank.
pub(super) fn filled(text: &Value) -> Option<String> {
    text.as_str().filter(|text| !text.trim().is_empty()).map(String::from)
}

/// An object's `type` names the field that holds the rest.
fn kind_and_part(object: &Value) -> (&str, &Value) {
    let kind = object["type"].as_str().unwrap_or_default();
    (kind, &object[kind])
}

/// A kind that we do not know gives empty content, which the channel drops as `no-content`.
fn content(message: &Value) -> Content {
    let ((kind, part), context) = (kind_and_part(message), &message["context"]);
    let media = MediaKind::deserialize(&message["type"]).ok().map(|kind| media(kind, part));
    let text = match kind {
        "text" => filled(&part["body"]),
        "button" => first(part, ["text", "payload"]),
        "interactive" => first(kind_and_part(part).1, ["title", "id", "response_json", "body"]),
        "order" => Some(order(part)),
        _ => filled(&part["caption"]).filter(|_| media.is_some()),
    };
    Content {
        text: text.unwrap_or_default(),
        media,
        quote: quote(context),
        location: location(&message["location"]).map(Box::new),
        contacts: list(&message["contacts"]).map(contact_card).collect(),
        forwarded: context["forwarded"] == true || context["frequently_forwarded"] == true,
        ..Content::default()
    }
}

fn quote(context: &Value) -> Option<Quote> {
    // A question about a product has a context too, but quotes no message.
    let id = message_id(&context["id"]).filter(|_| context["referred_product"].is_null())?;
    let author = context["from"].as_str().and_then(|from| Address::parse_international(from).ok());
    Some(Quote { author, ..Quote::new(id) })
}

fn media(kind: MediaKind, part: &Value) -> Media {
    let mut media = Media::new(kind);
    (media.mime_type, media.claimed_name) = (filled(&part["mime_type"]), filled(&part["filename"]));
    // The id lasts for days. A URL beside it lasts for minutes.
    filled(&part["id"]).into_iter().fold(media, Media::with_handle)
}

fn location(place: &Value) -> Option<Location> {
    let degrees = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    Some(Location {
        latitude: degrees(&place["latitude"])?,
        longitude: degrees(&place["longitude"])?,
        labels: [&place["name"], &place["address"]].into_iter().filter_map(filled).collect(),
    })
}

/// The customer's note, then a line for each product.
fn order(order: &Value) -> String {
    let products = list(&order["product_items"]).filter_map(|item| {
        let quantity =
            item["quantity"].as_u64().or_else(|| item["quantity"].as_str()?.parse().ok());
        Some(format!("{} × {}", quantity.unwrap_or(1), item["product_retailer_id"].as_str()?))
    });
    filled(&order["text"]).into_iter().chain(products).collect::<Vec<_>>().join("\n")
}

fn contact_card(contact: &Value) -> ContactCard {
    let name = &contact["name"]["formatted_name"];
    let properties = [("FN", name), ("ORG", &contact["org"]["company"])]
        .into_iter()
        .chain(list(&contact["phones"]).map(|phone| ("TEL", &phone["phone"])))
        .chain(list(&contact["emails"]).map(|email| ("EMAIL", &email["email"])))
        .chain(list(&contact["urls"]).map(|url| ("URL", &url["url"])));
    let lines: String = properties
        .filter_map(|(key, value)| Some(format!("{key}:{}\n", vcard_text(value.as_str()?))))
        .collect();
    let vcard = format!("BEGIN:VCARD\nVERSION:3.0\n{lines}END:VCARD");
    ContactCard { name: filled(name).unwrap_or_default(), vcard }
}

fn vcard_text(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace(',', "\\,").replace(';', "\\;");
    escaped.replace('\r', "").replace('\n', "\\n")
}

fn first<const N: usize>(object: &Value, fields: [&str; N]) -> Option<String> {
    fields.into_iter().find_map(|field| filled(&object[field]))
}

fn list(items: &Value) -> impl Iterator<Item = &Value> {
    items.as_array().into_iter().flatten()
}
