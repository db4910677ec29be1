//! From a webhook body to events, and from an id to its token.

use std::sync::LazyLock;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};
use wa_channel::{
    TransportErrorKind, WhatsAppTransport,
    cloud::{Change, CloudTransport, read_webhook},
    message::Content,
    whatsapp::transport::{Inbound, InboundMessage, TransportEvent},
};

use crate::{bodies::*, meta};

fn events(body: &str) -> Vec<TransportEvent> {
    let changes = read_webhook(body.as_bytes()).unwrap().into_iter();
    changes
        .flat_map(|c| if let Change::Events { events, .. } = c { events } else { vec![] })
        .collect()
}

fn arrivals(body: &str) -> Vec<InboundMessage> {
    let events = events(body).into_iter();
    events.flat_map(|e| if let TransportEvent::Messages(all) = e { all } else { vec![] }).collect()
}

fn message(kind: &str, part: Value) -> Value {
    json!({ "from": ANA, "id": "wamid.1", "type": kind, kind: part })
}

fn payload(message: Value) -> Inbound {
    arrivals(&messages([message])).remove(0).payload
}

fn content(message: Value) -> Content {
    let Inbound::Content(content) = payload(message) else { panic!("it is not content") };
    content
}

fn token(id: &str) -> Option<String> {
    static NEVER_CONNECTED: LazyLock<CloudTransport> = LazyLock::new(|| {
        meta::number_at("http://[::1]", &meta::webhook().build().unwrap()).build().unwrap()
    });
    NEVER_CONNECTED.id_token(&id.parse().unwrap()).map(|token| token.to_string())
}

#[test]
fn each_kind_of_message_has_a_body() {
    let reply = |kind: &str, part: Value| json!({ "type": kind, kind: part });
    let tea = json!([{ "product_retailer_id": "tea", "quantity": 2 }]);
    for (kind, part, body) in [
        ("sticker", json!({ "id": "1" }), "<media:sticker>"),
        ("video", json!({ "id": "1", "caption": "Look" }), "Look"),
        ("button", json!({ "text": " ", "payload": "yes-1" }), "yes-1"),
        ("interactive", reply("list_reply", json!({ "id": "2", "title": "Two" })), "Two"),
        ("interactive", reply("nfm_reply", json!({ "response_json": "{}", "body": "Sent" })), "{}"),
        ("location", json!({ "latitude": 1.5, "longitude": "2", "name": "X" }), "<location:1.5,2>"),
        ("contacts", json!([{}]), "<contact>"),
        ("order", json!({ "text": "Soon", "product_items": tea }), "Soon\n2 × tea"),
        ("system", json!({ "body": "Ana changed her number" }), ""),
        ("hologram", json!({ "caption": "Look" }), ""),
    ] {
        assert_eq!(content(message(kind, part)).body(), body, "{kind}");
    }
}

#[test]
fn edits_deletions_and_removed_reactions_name_their_target() {
    let target = || "wamid.0".parse().unwrap();
    let about = json!({ "original_message_id": "wamid.0", "message": text(ANA, "", "new") });
    let edit = Inbound::Edit { target: target(), body: "new".into() };
    assert_eq!(payload(message("edit", about.clone())), edit);
    assert_eq!(payload(message("revoke", about)), Inbound::Delete { target: target() });
    let removal = Inbound::Reaction { target: target(), emoji: String::new() };
    assert_eq!(payload(message("reaction", json!({ "message_id": "wamid.0" }))), removal);
}

#[test]
fn a_forward_or_a_product_question_quotes_nothing() {
    let in_context = |context| content(with(text(ANA, "wamid.1", "hm"), "context", context));
    let forward = in_context(json!({ "frequently_forwarded": true }));
    assert_eq!((forward.forwarded, forward.quote), (true, None));
    assert_eq!(in_context(json!({ "id": "wamid.0", "referred_product": {} })).quote, None);
}

#[test]
fn a_contact_card_cannot_add_a_line_to_its_vcard() {
    let card =
        json!([{ "name": { "formatted_name": "A;\r\nTEL:1" }, "phones": [{ "phone": "2" }] }]);
    let vcard = content(message("contacts", card)).contacts.remove(0).vcard;
    assert_eq!(vcard, "BEGIN:VCARD\nVERSION:3.0\nFN:A\\;\\nTEL:1\nTEL:2\nEND:VCARD");
}

#[test]
fn a_sender_gets_only_their_own_contact_entry() {
    let contacts = json!([{ "wa_id": ANA, "user_id": ANA_USER_ID, "profile": { "name": "Ana" } }]);
    let by_user_id = json!({ "from_user_id": ANA_USER_ID, "id": "2", "timestamp": "1799053200" });
    let both = json!({ "contacts": contacts, "messages": [text(BEN, "1", "hi"), by_user_id] });
    let [ben, ana] = &arrivals(&body(both))[..] else { panic!("there are two messages") };
    assert_eq!((ben.chat.user(), &ben.alt, &ben.sender_name), (BEN, &None, &None));
    assert_eq!((ana.chat.user(), ana.alt.as_ref().unwrap().user()), (ANA, ANA_USER_ID));
    assert_eq!(ana.sender_name.as_deref(), Some("Ana"));
    assert_eq!(ana.timestamp.unwrap().timestamp(), 1_799_053_200);
}

#[test]
fn each_bad_item_is_reported_and_the_good_one_is_kept() {
    let (deep, good) = ("[".repeat(500) + &"]".repeat(500), text(ANA, "wamid.2", "good"));
    let bad = [
        json!("DEEP"),
        text(ANA, "wamid.1", "HALF"),
        text("nobody", "wamid.1", "hm"),
        text("12@g.us", "wamid.1", "hm"),
        text(ANA, &"x".repeat(513), "hm"),
        message("reaction", json!({})),
    ];
    let body = messages(bad.clone().into_iter().chain([good]));
    let events = events(&body.replace("\"DEEP\"", &deep).replace("HALF", "\\ud83d"));
    let [problems @ .., TransportEvent::Messages(kept)] = &events[..] else { panic!("{events:?}") };
    assert!(problems.iter().all(|event| matches!(event, TransportEvent::Malformed(_))));
    assert_eq!((problems.len(), kept.len(), kept[0].id.as_str()), (bad.len(), 1, "wamid.2"));
}

#[test]
fn a_failed_status_is_never_an_unknown_outcome() {
    for (errors, kind) in [
        (json!([{ "code": 131000 }]), TransportErrorKind::Retryable),
        (json!([{ "code": 131026 }]), TransportErrorKind::Permanent),
        (Value::Null, TransportErrorKind::Permanent),
    ] {
        let events = events(&statuses([with(status("wamid.1", "failed"), "errors", errors)]));
        let [TransportEvent::Receipt(receipt)] = &events[..] else { panic!("{events:?}") };
        assert_eq!(receipt.error.as_ref().unwrap().kind, kind);
    }
}

#[test]
fn a_fixed_word_or_another_layout_is_no_token() {
    for id in [&wamid(ANA, "product_inquiry"), &wamid(ANA, ""), "wamid.", "wamid.AAAA", "3EB0AA"] {
        assert_eq!(token(id), None, "{id}");
    }
}

/// JSON of any shape, from the words that the reader looks for.
fn plausible_json() -> impl Strategy<Value = Value> {
    let words = "id type text body from from_user_id to context image reaction edit message \
        message_id original_message_id interactive location latitude contacts order timestamp \
        status failed errors code group_id wa_id user_id product_items 15550000003 US.1";
    let word = select(words.split(' ').collect::<Vec<_>>());
    let leaf = prop_oneof![
        4 => word.clone().prop_map(Value::from),
        1 => ".{0,8}".prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 40, 8, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((word.clone(), inner), 0..8).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_item_is_lost_in_silence_or_costs_its_neighbour(
        noise in plausible_json(),
        kind in select(vec!["text", "image", "reaction", "edit", "interactive", "order", "contacts"]),
    ) {
        let items = [noise.clone(), message(kind, noise.clone()), text(BEN, "last", "good")];
        let lists = json!({ "messages": items, "statuses": [noise], "contacts": noise });
        let body = batch([noise, change(NUMBER_ID, lists)]);
        let outcomes = events(&body).into_iter().map(|event| match event {
            TransportEvent::Messages(messages) => messages.len(),
            TransportEvent::Alias { .. } => 0,
            _ => 1,
        });
        prop_assert_eq!(outcomes.sum::<usize>(), 4);
        prop_assert_eq!(arrivals(&body).pop().unwrap().payload, Inbound::from("good"));
    }

    #[test]
    fn a_body_that_is_cut_short_is_no_webhook(said in ".*", cut in any::<prop::sample::Index>()) {
        let body = messages([text(ANA, "wamid.1", &said)]).into_bytes();
        prop_assert!(read_webhook(&body[..cut.index(body.len())]).is_err());
    }

    #[test]
    fn an_id_gives_its_token_whoever_it_names_and_none_if_it_is_cut(
        person in "[0-9]{7,15}|US\\.[a-zA-Z0-9]{110,128}",
        inner in "[0-9A-F]{16,32}",
        cut in any::<prop::sample::Index>(),
    ) {
        let id = wamid(&person, &inner);
        let unpadded = id.trim_end_matches('=');
        prop_assert_eq!(token(&id), Some(inner.clone()));
        prop_assert_eq!(token(unpadded), Some(inner));
        prop_assert_eq!(token(&unpadded[..1 + cut.index(unpadded.len() - 1)]), None);
    }
}
