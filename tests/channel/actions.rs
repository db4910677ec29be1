//! Actions as a model's JSON.

use serde_json::{Value, json};
use wa_channel::actions::{Attachment, PollAction, ReactAction, SendAction};
use wa_channel::{Action, MessageAction};

use crate::harness::{assert_has, parse};
use crate::wire::ANA;

fn poll(options: impl Into<Value>) -> Value {
    json!({ "question": "Go?", "options": options.into() })
}

fn react(emoji: &str) -> Value {
    json!({ "messageId": "M1", "emoji": emoji })
}

#[test]
fn json_that_fits_the_schema_becomes_the_typed_action() {
    let media = json!({"mimeType": "image/png", "data": "AQI="});
    let cases: [(&dyn MessageAction, _, _); 5] = [
        (
            &SendAction,
            json!({"to": ANA, "text": "hi", "replyTo": "M1"}),
            Action::text("hi").to(ANA).quoting(parse("M1")),
        ),
        (
            &SendAction,
            json!({"media": media}),
            Action::media(Attachment::bytes("image/png", [1, 2]), ""),
        ),
        (&ReactAction, react("👍🏽"), Action::react(parse("M1"), "👍🏽")),
        (&ReactAction, react(""), Action::react(parse("M1"), "")),
        (&PollAction, poll(["a", "b"]), Action::poll("Go?", ["a", "b"])),
    ];
    for (action, params, expected) in cases {
        assert_eq!(action.parse(&params), Ok(expected));
        let schema = action.schema();
        assert!(
            params.as_object().unwrap().keys().all(|key| schema["properties"][key].is_object())
        );
        for required in schema["required"].as_array().unwrap() {
            let mut without = params.clone();
            without.as_object_mut().unwrap().remove(required.as_str().unwrap()).unwrap();
            assert!(action.parse(&without).is_err());
        }
    }
}

#[test]
fn bad_json_is_refused_in_words_that_a_model_can_act_on() {
    let cases: [(&dyn MessageAction, _, _); 9] = [
        (&SendAction, json!({}), "`text`"),
        (&SendAction, json!("hi"), "object"),
        (&SendAction, json!({"too": ANA, "text": "hi"}), "`too`"),
        (&SendAction, json!({"text": "x".repeat((1 << 20) + 1)}), "1 MiB"),
        (&ReactAction, react("👍👍"), "one emoji"),
        (&ReactAction, react("1"), "one emoji"),
        (&PollAction, poll(["a"]), "2 to 12"),
        (&PollAction, poll(Vec::from_iter(('a'..='m').map(String::from))), "2 to 12"),
        (&PollAction, poll(["a", " a"]), "differ"),
    ];
    for (action, params, hint) in cases {
        let refusal = action.parse(&params).unwrap_err();
        assert_eq!(refusal.reason.to_string(), "invalid-action");
        assert_has(refusal, hint);
    }
}
