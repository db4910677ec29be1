//! Reading Baileys' JSON.

use serde_json::{Value, json};
use wa_channel::message::Content;
use wa_channel::whatsapp::baileys::{MAX_JSON_BYTES, parse, parse_message};
use wa_channel::whatsapp::transport::Inbound;

use crate::harness::assert_has;
use crate::wire::{ANA, BEN, dm, jid, with_content};

fn content(message: Value) -> Content {
    match with_content(ANA, message).parsed().payload {
        Inbound::Content(content) => content,
        other => panic!("not content: {other:?}"),
    }
}

fn wrap(message: Value, wrapper: &str) -> Value {
    json!({ wrapper: { "message": message } })
}

#[test]
fn each_kind_of_message_gives_its_body() {
    let options = json!([{ "optionName": "Yes" }, { "optionName": "No" }]);
    for (message, body) in [
        (json!({"conversation": "  hi\n", "imageMessage": null}), "hi"),
        (json!({"imageMessage": {"caption": " look "}}), "look"),
        (json!({"imageMessage": {"caption": " "}}), "<media:image>"),
        (json!({"videoMessage": {}}), "<media:video>"),
        (json!({"audioMessage": {"ptt": true}}), "<media:audio>"),
        (json!({"documentMessage": {"fileName": "a.pdf"}}), "<media:document>"),
        (json!({"stickerMessage": {}}), "<media:sticker>"),
        (
            json!({"buttonsResponseMessage": {"selectedDisplayText": "Yes", "selectedButtonId": "y"}}),
            "Yes",
        ),
        (json!({"templateButtonReplyMessage": {"selectedId": "y"}}), "y"),
        (
            json!({"listResponseMessage": {"title": "Tea", "singleSelectReply": {"selectedRowId": "1"}}}),
            "Tea",
        ),
        (json!({"listResponseMessage": {"singleSelectReply": {"selectedRowId": "1"}}}), "1"),
        (json!({"buttonsMessage": {"contentText": "Pick"}}), "Pick"),
        (json!({"templateMessage": {"hydratedTemplate": {"hydratedContentText": "Sale"}}}), "Sale"),
        (json!({"pollCreationMessageV3": {"name": "Go?", "options": options}}), "Go?\n- Yes\n- No"),
        (
            json!({"locationMessage": {"degreesLatitude": 1.5, "degreesLongitude": -2, "name": "Pub"}}),
            "<location:1.5,-2>",
        ),
        (json!({"contactMessage": {"displayName": "Ben", "vcard": "BEGIN:VCARD"}}), "<contact>"),
        (json!({"senderKeyDistributionMessage": {"groupId": "x"}}), ""),
    ] {
        assert_eq!(content(message).body(), body);
    }
}

#[test]
fn wrappers_are_opened_for_text_media_and_quote_alike() {
    let wrappers = "ephemeralMessage viewOnceMessage viewOnceMessageV2 viewOnceMessageV2Extension \
        botInvokeMessage documentWithCaptionMessage associatedChildMessage pollCreationMessageV4";
    for wrapper in wrappers.split_whitespace() {
        let context = json!({ "stanzaId": "Q", "quotedMessage": wrap(json!({"conversation": "old"}), wrapper) });
        let image = json!({ "imageMessage": { "caption": "look", "contextInfo": context } });
        let found = content(wrap(wrap(image, wrapper), "ephemeralMessage"));
        assert_eq!((found.text.as_str(), found.media.is_some()), ("look", true), "{wrapper}");
        assert_eq!(found.view_once, wrapper.starts_with("viewOnce"));
        assert_eq!(found.quote.unwrap().body.as_deref(), Some("old"));
    }
}

#[test]
fn a_timestamp_is_a_number_a_string_or_a_long() {
    let long = json!({ "low": -2_094_967_296, "high": 0, "unsigned": true });
    for spelling in [json!(2_200_000_000_u32), json!(2.2e9), json!("2200000000"), long] {
        let message = dm(ANA, "hi").field("messageTimestamp", spelling).parsed();
        assert_eq!(message.timestamp.unwrap().timestamp(), 2_200_000_000);
    }
}

#[test]
fn media_keys_may_be_bytes_in_any_form() {
    for key in [json!("AQI="), json!({"type": "Buffer", "data": [1, 2]}), json!({"0": 1, "1": 2})] {
        let image = json!({ "imageMessage": { "mediaKey": key, "fileLength": "12" } });
        assert_eq!(content(image).media.unwrap().size, Some(12));
    }
}

#[test]
fn empty_quotes_and_empty_or_repeated_mentions_are_removed() {
    let mentions = json!([jid(BEN), "", null, "15550000003:4@s.whatsapp.net"]);
    let message = dm(ANA, "hi").quoting("").context("mentionedJid", mentions);
    let found = content(message.0["message"].clone());
    assert_eq!((found.quote, found.mentions), (None, vec![BEN.parse().unwrap()]));
}

#[test]
fn one_bad_message_does_not_spoil_its_batch() {
    let batch = json!([dm(ANA, "one").0, { "key": 7 }, dm(ANA, "two").0]);
    for value in [json!({ "type": "notify", "messages": batch }), batch] {
        let read: Vec<_> = parse(&value.to_string()).iter().map(Result::is_ok).collect();
        assert_eq!(read, [true, false, true]);
    }
}

#[test]
fn only_notify_and_append_upserts_are_news() {
    for (kind, imported) in [("notify", false), ("append", false), ("history", true)] {
        let upsert = json!({ "type": kind, "messages": [dm(ANA, "hi").0] });
        assert_eq!(parse(&upsert.to_string()).remove(0).unwrap().imported, imported);
    }
}

#[test]
fn an_error_names_the_limit_that_was_passed() {
    let nested = |depth| {
        (0..depth).fold(json!({"conversation": "hi"}), |inner, _| wrap(inner, "ephemeralMessage"))
    };
    let error = |message: Value| parse_message(&message.to_string()).unwrap_err();
    assert_eq!(content(nested(16)).body(), "hi");
    assert_has(error(with_content(ANA, nested(17)).0), "16 wrappers");
    assert_has(error(dm(ANA, "hi").id(&"x".repeat(513)).0), "512 bytes");
    assert_has(parse_message(&" ".repeat(MAX_JSON_BYTES + 1)).unwrap_err(), "16 MiB");
}

#[test]
fn only_a_batch_may_have_a_great_many_values() {
    let padded = |count: usize| dm(ANA, "hi").field("padding", vec![0; count]).0;
    let error = |value: Value| parse(&value.to_string()).remove(0).unwrap_err();
    assert_has(error(padded(250_000)), "250,000 values");
    assert_has(error(json!(vec![0; 250_001])), "250,000 messages");

    let punctuated = dm(ANA, &"\\\",[{".repeat(100_000)).0;
    let batch = [padded(200_000), padded(250_000), punctuated];
    let read = parse(&json!({ "type": "history", "messages": batch }).to_string());
    let imported: Vec<_> = read.into_iter().map(|read| read.ok().map(|m| m.imported)).collect();
    assert_eq!(imported, [Some(true), None, Some(true)]);
}

#[test]
fn a_timestamp_in_milliseconds_is_not_taken_for_the_far_future() {
    let message = dm(ANA, "hi").field("messageTimestamp", 1_799_053_200_000_i64);
    let read = parse_message(&message.0.to_string()).ok().and_then(|message| message.timestamp);
    assert!(read.is_none_or(|time| time.timestamp() == 1_799_053_200), "{read:?}");
}
