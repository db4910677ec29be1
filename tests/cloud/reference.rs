//! Checks against reference data that is not part of this repository. `.ci/cloud` runs them.

use std::{collections::BTreeMap, env, fs};

use serde_json::{Value, json};
use wa_channel::{
    WhatsAppTransport,
    cloud::{Change, read_webhook},
    message::MediaKind,
    whatsapp::transport::{Inbound, InboundMessage, Payload, TransportEvent},
};

use crate::{
    bodies::{ANA, ANA_USER_ID},
    media::{download, file},
    meta::Meta,
    sending::{hello, signals, template, their_message, to_ana},
};

#[tokio::test]
#[ignore = "writes to the file that CLOUD_REQUESTS names, for the spec validator"]
async fn every_kind_of_request_is_accepted_and_recorded() {
    let meta = Meta::start().await;
    let transport = meta.transport();
    let mut reply = hello("+15550000002");
    reply.quote = Some(their_message());
    let name = json!({ "type": "body", "parameters": [{ "type": "text", "text": "Ana" }] });
    for message in [
        reply,
        hello(ANA_USER_ID),
        file(MediaKind::Image, "image/png", "A caption"),
        file(MediaKind::Video, "video/mp4", "A caption"),
        file(MediaKind::Document, "application/pdf", "A caption"),
        file(MediaKind::Audio, "audio/ogg", ""),
        file(MediaKind::Sticker, "image/webp", ""),
        to_ana(Payload::Reaction { target: their_message(), emoji: "👍".into() }),
        template(Vec::new()),
        template(vec![name]),
    ] {
        transport.send(message).await.unwrap();
    }
    for signal in signals() {
        transport.signal(signal).await.unwrap();
    }
    download(&meta, "4002").await.unwrap();
    fs::write(env::var("CLOUD_REQUESTS").unwrap(), json!(meta.calls()).to_string()).unwrap();
}

#[test]
#[ignore = "reads the directory that CLOUD_SAMPLES names"]
fn every_sample_gives_the_expected_event_or_a_named_drop() {
    let mut checked = 0;
    for path in fs::read_dir(env::var("CLOUD_SAMPLES").unwrap()).unwrap() {
        let path = path.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let topic = path.file_stem().unwrap().to_str().unwrap();
        let samples: BTreeMap<String, Value> =
            serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        for (name, sample) in samples {
            let (as_given, expected) = (sample.to_string(), expected(topic, &name));
            let filled_in = as_given.replace("<WHATSAPP_USER_PHONE_NUMBER>", ANA);
            assert_eq!(summary(&filled_in), expected, "{topic}/{name}");
            if filled_in != as_given {
                assert_eq!(summary(&as_given), "malformed", "{topic}/{name} with a placeholder");
            }
            checked += 1;
        }
    }
    assert!(checked >= 60, "only {checked} samples were found");
}

fn expected(topic: &str, name: &str) -> &'static str {
    match (topic, name) {
        ("account_update", _) => "ignored account_update",
        ("callback_button", "quick_reply_without_context") => "text",
        ("callback_button" | "callback_selection" | "flow_completion", _) => "text quote",
        ("deleted_message", _) => "delete",
        ("edited_message", _) => "edit",
        ("message", "text" | "order" | "referral") => "text",
        ("message", "reply") => "text quote",
        ("message", "forwarded" | "forwarded_many_times") => "text forwarded",
        ("message", "image" | "media_with_url") => "image",
        ("message", "video") => "text video forwarded",
        ("message", "document") => "text document forwarded",
        ("message", "audio") => "audio forwarded",
        ("message", "voice") => "audio",
        ("message", "static_sticker" | "animated_sticker") => "sticker",
        ("message", "reaction") => "reaction",
        ("message", "unreaction_empty" | "unreaction_no_emoji") => "reaction removed",
        ("message", "current_location" | "chosen_location") => "location forwarded",
        ("message", "contacts") => "contacts",
        ("message", "unsupported" | "unsupported_with_type") | ("system", _) => "no-content",
        ("message", "interactive_message_with_err") => "malformed, no-content",
        ("message_status", "sent" | "with_tracker") => "alias, sent",
        ("message_status", "delivered") => "alias, delivered",
        ("message_status", "read" | "played") => "alias, read",
        ("message_status", "failed") => "alias, failed",
        ("message_status", "group") => "read",
        ("outgoing_message", "text") => "own text",
        ("outgoing_message", "delete") => "own delete",
        ("outgoing_message", "edit") => "own edit",
        _ => panic!("nothing is expected of {topic}/{name}"),
    }
}

fn summary(body: &str) -> String {
    let mut parts = Vec::new();
    for change in read_webhook(body.as_bytes()).unwrap() {
        match change {
            Change::Events { events, .. } => parts.extend(events.iter().map(event_summary)),
            Change::Ignored { field, .. } => parts.push(format!("ignored {field}")),
            other => parts.push(format!("{other:?}")),
        }
    }
    parts.join(", ")
}

fn event_summary(event: &TransportEvent) -> String {
    match event {
        TransportEvent::Messages(messages) => messages.iter().map(message_summary).collect(),
        TransportEvent::Receipt(receipt) => receipt.status.to_string(),
        TransportEvent::Alias { .. } => "alias".into(),
        TransportEvent::Malformed(_) => "malformed".into(),
        other => format!("{other:?}"),
    }
}

fn message_summary(message: &InboundMessage) -> String {
    assert!(message.timestamp.is_some() && message.chat.is_person(), "{message:?}");
    let what = match &message.payload {
        Inbound::Content(content) if content.body().is_empty() => "no-content".into(),
        Inbound::Content(content) => {
            let media = content.media.as_ref().map(|media| media.kind.to_string());
            let parts = [
                (!content.text.is_empty()).then_some("text"),
                media.as_deref(),
                content.location.as_ref().map(|_| "location"),
                content.contacts.first().map(|_| "contacts"),
                content.quote.as_ref().map(|_| "quote"),
                content.forwarded.then_some("forwarded"),
            ];
            parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
        }
        Inbound::Reaction { emoji, .. } if emoji.is_empty() => "reaction removed".into(),
        Inbound::Reaction { .. } => "reaction".into(),
        Inbound::Edit { body, .. } if !body.is_empty() => "edit".into(),
        Inbound::Delete { .. } => "delete".into(),
        other => format!("{other:?}"),
    };
    if message.from_me { format!("own {what}") } else { what }
}
