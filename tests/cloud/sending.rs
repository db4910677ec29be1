//! What we post, and what each answer means.

use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::TcpSocket};
use wa_channel::{
    Action, TransportError,
    TransportErrorKind::*,
    WhatsAppTransport,
    actions::ActionKind,
    cloud::CloudTransport,
    whatsapp::transport::{MessageRef, Outgoing, Payload, Signal},
};

use crate::meta::{self, Meta, listen, number_at};

pub(crate) fn to_ana(payload: Payload) -> Outgoing {
    Outgoing::new("+15550000002".parse().unwrap(), payload)
}

pub(crate) fn hello(to: &str) -> Outgoing {
    Outgoing::new(to.parse().unwrap(), Payload::Text("hello".into()))
}

pub(crate) fn their_message() -> MessageRef {
    MessageRef::new(&"wamid.1".parse().unwrap(), false, None)
}

pub(crate) fn template(components: Vec<Value>) -> Outgoing {
    let ActionKind::Template(template) = Action::template("reminder", "en_US", components).kind
    else {
        panic!("it is a template")
    };
    to_ana(Payload::Template(template))
}

pub(crate) fn signals() -> [Signal; 3] {
    let (chat, message) = (hello("+15550000002").chat, their_message());
    [
        Signal::Typing { chat: chat.clone(), answering: message.id.clone() },
        Signal::StoppedTyping { chat: chat.clone() },
        Signal::Read { chat, message },
    ]
}

async fn failure(transport: &CloudTransport) -> TransportError {
    transport.send(hello("+15550000002")).await.unwrap_err()
}

fn transport_at(origin: &str) -> CloudTransport {
    number_at(origin, &meta::webhook().build().unwrap()).build().unwrap()
}

#[tokio::test]
async fn a_reply_names_what_it_quotes() {
    let meta = Meta::start().await;
    let mut reply = hello("+15550000002");
    reply.quote = Some(their_message());
    meta.transport().send(reply).await.unwrap();
    let expected = json!({
        "messaging_product": "whatsapp", "recipient_type": "individual", "to": "+15550000002",
        "type": "text", "text": { "body": "hello" }, "context": { "message_id": "wamid.1" },
    });
    assert_eq!(meta.last_body(), expected);
}

#[tokio::test]
async fn a_reaction_is_removed_with_an_empty_emoji() {
    let meta = Meta::start().await;
    let removal = Payload::Reaction { target: their_message(), emoji: String::new() };
    meta.transport().send(to_ana(removal)).await.unwrap();
    assert_eq!(meta.last_body()["reaction"], json!({ "message_id": "wamid.1", "emoji": "" }));
}

#[tokio::test]
async fn a_template_carries_its_components() {
    let meta = Meta::start().await;
    let body = json!({ "type": "body", "parameters": [{ "type": "text", "text": "Ana" }] });
    meta.transport().send(template(vec![body.clone()])).await.unwrap();
    let language = json!({ "policy": "deterministic", "code": "en_US" });
    let expected = json!({ "name": "reminder", "language": language, "components": [body] });
    assert_eq!(meta.last_body()["template"], expected);
}

#[tokio::test]
async fn typing_is_a_read_receipt_with_an_indicator() {
    let meta = Meta::start().await;
    let transport = meta.transport();
    for signal in signals() {
        transport.signal(signal).await.unwrap();
    }
    let read =
        json!({ "messaging_product": "whatsapp", "status": "read", "message_id": "wamid.1" });
    let typing = crate::bodies::with(read.clone(), "typing_indicator", json!({ "type": "text" }));
    assert_eq!(meta.calls().into_iter().map(|call| call.body).collect::<Vec<_>>(), [typing, read]);
    assert!(transport.capabilities().typing_marks_read);
}

#[tokio::test]
async fn a_send_form_replaces_every_spelling_of_one_number_and_no_other() {
    let meta = Meta::start().await;
    let registered: wa_channel::Address = "+52 55 5550 0002".parse().unwrap();
    let number = meta.number(&meta::webhook().build().unwrap());
    let transport = number.send_form(&registered, registered.clone()).build().unwrap();
    for (wire, sent) in [("+5215555500002", "+525555500002"), ("+5215555500003", "+5215555500003")]
    {
        transport.send(hello(wire)).await.unwrap();
        assert_eq!(meta.last_body()["to"], sent);
    }
}

#[tokio::test]
async fn addresses_that_the_api_lacks_are_refused_without_a_request() {
    let meta = Meta::start().await;
    let transport = meta.transport();
    for (to, kind) in [("9002@lid", Permanent), ("12@g.us", Unsupported)] {
        assert_eq!(transport.send(hello(to)).await.unwrap_err().kind, kind);
    }
    assert!(meta.calls().is_empty());
}

#[tokio::test]
async fn error_codes_are_grouped_by_what_to_do_next() {
    let meta = Meta::start().await;
    let transport = meta.transport();
    let groups: [(_, _, &[u32]); 8] = [
        (400, Retryable, &[131056, 131057]),
        (503, Retryable, &[131016]),
        (500, OutcomeUnknown, &[1, 2, 131000, 999_999]),
        (401, LoggedOut, &[0, 3, 10, 190, 200, 299, 131005]),
        (403, Banned, &[368, 131031]),
        (400, Restricted, &[131042, 131048, 131064]),
        (400, WindowClosed, &[131047]),
        (400, Permanent, &[100, 130497, 131026, 131030, 131053, 132001, 999_999]),
    ];
    for (status, kind, codes) in groups {
        for code in codes {
            meta.refuse(status, *code);
            let error = failure(&transport).await;
            assert_eq!(error.kind, kind, "{error}");
            assert!(error.detail.contains(&format!("code {code}:")), "{error}");
        }
    }
}

#[tokio::test]
async fn an_answer_that_proves_nothing_is_an_unknown_outcome() {
    let meta = Meta::start().await;
    let transport = meta.transport();
    let oversized = json!({ "messages": [{ "id": "wamid.A" }], "pad": "x".repeat(2 << 20) });
    let answers = [(200, "<html>"), (200, "{}"), (408, ""), (500, ""), (503, ""), (504, "<html>")];
    for (status, body) in answers.into_iter().chain([(200, oversized.to_string().as_str())]) {
        meta.answer((StatusCode::from_u16(status).unwrap(), body.to_owned()));
        assert_eq!(failure(&transport).await.kind, OutcomeUnknown, "{status}");
    }
    assert_eq!(meta.calls().len(), answers.len() + 1, "a request was repeated");
}

#[tokio::test]
async fn a_connection_that_never_opened_is_retryable_and_one_that_broke_is_not() {
    let deaf = TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let refused = transport_at(&format!("http://{}", deaf.local_addr().unwrap()));
    assert_eq!(failure(&refused).await.kind, Retryable);

    for (scheme, kind) in [("http", OutcomeUnknown), ("https", Retryable)] {
        let (listener, origin) = listen().await;
        tokio::spawn(async move { listener.accept().await?.0.read_u8().await });
        let hung_up_on = transport_at(&origin.replace("http", scheme));
        assert_eq!(failure(&hung_up_on).await.kind, kind, "{scheme}");
    }
}

#[tokio::test]
async fn a_throttled_chat_waits_alone_and_a_throttled_number_waits_as_a_whole() {
    let meta = Meta::start().await;
    let transport = meta.transport();
    meta.refuse(400, 131056);
    assert_eq!(failure(&transport).await.retry_after, Some(Duration::from_secs(6)));
    transport.send(hello("+15550000003")).await.unwrap();

    let throttled = json!({ "error": { "code": 130429 } }).to_string();
    meta.answer((StatusCode::BAD_REQUEST, [("retry-after", "900")], throttled));
    let error = failure(&transport).await;
    assert_eq!((error.kind, error.retry_after), (Retryable, Some(Duration::from_secs(900))));
    let held = transport.send(hello("+15550000003")).await.unwrap_err();
    assert_eq!((held.kind, meta.calls().len()), (Retryable, 3));
    assert!(held.retry_after > Some(Duration::from_secs(800)));
}
