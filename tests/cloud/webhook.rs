//! What the endpoint answers, and when.

use std::{convert::Infallible, pin::pin, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, poll, stream};
use http::{Request, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::json;
use wa_channel::{
    TransportErrorKind, WhatsAppTransport,
    cloud::{CloudTransport, SetupError, Webhook},
    runtime::Clock,
    sim::{ManualClock, Simulation, StoreFault},
    store::MemoryStore,
    whatsapp::transport::{Connection, TransportEvent},
};

use crate::{
    bodies::*,
    host::{FRIENDS, Host},
    meta::{self, Meta, TOKEN},
};

const IN_ANAS_SESSION: &str = "in agent:main:whatsapp:dm:+15550000002";

async fn connect(meta: &Meta, webhook: &Webhook, number_id: &str) -> Connection {
    let number = CloudTransport::builder(webhook, number_id, TOKEN).api_url(&meta.origin);
    number.build().unwrap().connect().await.unwrap()
}

/// Acknowledges what has arrived, and returns the ids of its messages.
fn store(connection: &mut Connection) -> Vec<String> {
    let mut ids = Vec::new();
    while let Some(Some(event)) = connection.events.next().now_or_never() {
        match event.unwrap() {
            TransportEvent::Messages(all) => ids.extend(all.iter().map(|m| m.id.to_string())),
            TransportEvent::Ack(ack) => ack.fire(),
            other => panic!("unexpected: {other:?}"),
        }
    }
    ids
}

fn hello_to(number_id: &str) -> serde_json::Value {
    change(number_id, json!({ "messages": [text(ANA, &format!("for-{number_id}"), "hello")] }))
}

#[test]
fn it_will_not_start_without_its_secrets() {
    assert_eq!(Webhook::builder("", "token").build().unwrap_err(), SetupError::AppSecret);
    assert_eq!(Webhook::builder(" \n", "token").build().unwrap_err(), SetupError::AppSecret);
    assert_eq!(Webhook::builder("secret", "").build().unwrap_err(), SetupError::VerifyToken);
}

#[tokio::test]
async fn the_challenge_is_answered_only_with_the_verify_token() {
    let webhook = meta::webhook().build().unwrap();
    let ask = async |query: &str| {
        let request = Request::get(format!("/?hub.challenge=1158&{query}")).body(String::new());
        let answer = webhook.handle(request.unwrap()).await;
        (answer.status().as_u16(), answer.into_body())
    };
    let right = "hub.verify_token=open+sesame%26more";
    assert_eq!(ask(&format!("hub.mode=subscribe&{right}")).await, (200, "1158".into()));
    for query in [right, "hub.mode=subscribe", "hub.mode=subscribe&hub.verify_token=open"] {
        assert_eq!(ask(query).await, (403, String::new()), "{query}");
    }
    let put = Request::put("/").body(String::new()).unwrap();
    assert_eq!(webhook.handle(put).await.status(), StatusCode::METHOD_NOT_ALLOWED);
}

#[tokio::test]
async fn a_missing_or_wrong_signature_delivers_nothing() {
    let webhook = meta::webhook().build().unwrap();
    let mut connection = connect(&Meta::start().await, &webhook, NUMBER_ID).await;
    let body = messages([text(ANA, "wamid.1", "hello")]);
    let right = signature(APP_SECRET, &body);
    let requests = [
        Request::post("/").body(body.clone()).unwrap(),
        claiming(&signature("another secret", &body), body.clone()),
        claiming(&right, format!("{body} ")),
        claiming(&right[..right.len() - 2], body.clone()),
        claiming(&right.replace("sha256", "sha1"), body.clone()),
        claiming("sha256=", body),
    ];
    for request in requests {
        assert_eq!(webhook.handle(request).await.status(), StatusCode::UNAUTHORIZED);
    }
    assert_eq!(store(&mut connection), [""; 0]);
}

#[tokio::test]
async fn the_signature_is_checked_over_the_bytes_as_they_came() {
    let mut host = Host::start(&Meta::start().await, FRIENDS).await;
    let body = concat!(
        r#"{"object":"whatsapp_business_account","entry":[{"changes":[{"field":"messages","#,
        r#""value":{"metadata":{"phone_number_id":"7"},"messages":[{"from":"15550000002","#,
        r#""id":"wamid.1","type":"text","text":{"body":"caf\u00e9 \ud83d\ude00 a\/b"}}]}}]}]}"#,
    );
    // From `openssl dgst -sha256 -hmac app-secret`.
    let signature = "sha256=2e5feb41d123c4e4844be6843848c3ce1c6bf8967db9d11e3109a35e0d003aac";
    assert_eq!(host.webhook.handle(claiming(signature, body.to_owned())).await.status(), 200);
    host.expect(&[&format!("café 😀 a/b {IN_ANAS_SESSION}")]).await;
}

#[tokio::test]
async fn a_body_that_is_endless_stalled_or_no_webhook_is_refused() {
    let clock = ManualClock::at(chrono::Utc::now());
    let webhook = meta::webhook().max_body_bytes(100).clock(clock.clone()).build().unwrap();
    let signature = signature(APP_SECRET, "");
    let chunks = || stream::repeat_with(|| Ok::<_, Infallible>(Frame::data(Bytes::from("{"))));
    let endless = claiming(&signature, StreamBody::new(chunks()));
    assert_eq!(webhook.handle(endless).await.status(), StatusCode::PAYLOAD_TOO_LARGE);

    let stalled = StreamBody::new(chunks().take(1).chain(stream::pending()));
    let mut answer = pin!(webhook.handle(claiming(&signature, stalled)));
    assert!(poll!(&mut answer).is_pending());
    clock.advance(Duration::from_secs(10));
    assert_eq!(answer.await.status(), StatusCode::REQUEST_TIMEOUT);

    let page = json!({ "object": "page", "entry": [] }).to_string();
    assert_eq!(webhook.handle(signed(page)).await.status(), StatusCode::BAD_REQUEST);
}

#[tokio::test]
async fn a_batch_is_answered_without_the_agent_and_is_a_duplicate_days_later() {
    let (meta, sim) = (Meta::start().await, Simulation::new().unwrap());
    let (channel, webhook) = (sim.channel(MemoryStore::new()), meta::webhook().build().unwrap());
    let mut host = Host::start_on(&meta, FRIENDS, channel, webhook).await;
    let unknown = json!({ "from": ANA, "id": "wamid.2", "type": "hologram" });
    let body = batch([
        change(NUMBER_ID, json!({ "messages": [text(ANA, "wamid.1", "one"), unknown, 5] })),
        json!({ "field": "account_update", "value": {} }),
        change(NUMBER_ID, json!({ "messages": [text(ANA, "wamid.3", "hang")] })),
    ]);
    let (malformed, no_content) = ("message.malformed", "wamid.2 dropped: no-content");
    host.deliver(body.clone()).await;
    let [one, hang] = ["one", "hang"].map(|said| format!("{said} {IN_ANAS_SESSION}"));
    host.expect(&[malformed, no_content, &one, &hang]).await;

    sim.clock().advance(Duration::from_secs(7 * 86_400 - 60));
    sim.settle().await;
    host.deliver(body).await;
    let [first, third] = [1, 3].map(|n| format!("wamid.{n} dropped: duplicate"));
    host.expect(&[malformed, &first, no_content, &third]).await;
}

#[tokio::test]
async fn a_failing_store_is_a_503_and_the_retry_gives_one_turn() {
    let (meta, sim) = (Meta::start().await, Simulation::new().unwrap());
    let deadline_clock = ManualClock::at(sim.clock().now());
    let webhook = meta::webhook().clock(deadline_clock.clone()).build().unwrap();
    let channel = sim.channel(MemoryStore::new());
    let mut host = Host::start_on(&meta, FRIENDS, channel, webhook.clone()).await;
    sim.settle().await;
    sim.fail_store(Some(StoreFault::Writes));
    let body = messages([text(ANA, "wamid.1", "hello")]);
    let mut answer = pin!(webhook.handle(signed(body.clone())));
    assert!(poll!(&mut answer).is_pending());
    host.expect(&["store.failed"]).await;
    assert!(poll!(&mut answer).is_pending());
    deadline_clock.advance(Duration::from_secs(10));
    assert_eq!(answer.await.status(), StatusCode::SERVICE_UNAVAILABLE);

    sim.fail_store(None);
    sim.advance(Duration::from_secs(60)).await;
    host.deliver(body).await;
    host.expect(&[&format!("hello {IN_ANAS_SESSION}"), "wamid.1 dropped: duplicate"]).await;
}

#[tokio::test]
async fn one_request_feeds_several_numbers_and_waits_for_all() {
    let (meta, webhook) = (Meta::start().await, meta::webhook().build().unwrap());
    let mut sales = connect(&meta, &webhook, "7").await;
    let mut support = connect(&meta, &webhook, "8").await;
    let mut answer = pin!(webhook.handle(signed(batch(["7", "8"].map(hello_to)))));
    assert!(poll!(&mut answer).is_pending());
    assert_eq!(store(&mut support), ["for-8"]);
    assert!(poll!(&mut answer).is_pending());
    assert_eq!(store(&mut sales), ["for-7"]);
    assert_eq!(answer.await.status(), StatusCode::OK);
}

#[tokio::test]
async fn a_number_with_no_account_is_a_503_unless_it_is_ignored() {
    let webhook = meta::webhook().ignore_number("9").build().unwrap();
    let mut sales = connect(&Meta::start().await, &webhook, "7").await;
    for (other, expected) in [("6", StatusCode::SERVICE_UNAVAILABLE), ("9", StatusCode::OK)] {
        let mut answer = pin!(webhook.handle(signed(batch([other, "7"].map(hello_to)))));
        assert!(poll!(&mut answer).is_pending());
        assert_eq!(store(&mut sales), ["for-7"]);
        assert_eq!(answer.await.status(), expected);
    }
}

#[tokio::test]
async fn a_full_queue_and_a_dropped_connection_are_a_503_at_once() {
    let webhook = meta::webhook().clock(ManualClock::at(chrono::Utc::now())).build().unwrap();
    let connection = connect(&Meta::start().await, &webhook, "7").await;
    let post = || Box::pin(webhook.handle(signed(batch([hello_to("7")]))));
    let mut waiting: Vec<_> = (0..256).map(|_| post()).collect();
    assert!(waiting.iter_mut().all(|answer| answer.now_or_never().is_none()));
    assert_eq!(post().now_or_never().unwrap().status(), StatusCode::SERVICE_UNAVAILABLE);
    drop(connection);
    for answer in waiting {
        assert_eq!(answer.await.status(), StatusCode::SERVICE_UNAVAILABLE);
    }
}

#[tokio::test]
async fn a_number_has_one_connection_at_a_time() {
    let (meta, webhook) = (Meta::start().await, meta::webhook().build().unwrap());
    let first = connect(&meta, &webhook, NUMBER_ID).await;
    let second = meta.number(&webhook).build().unwrap();
    assert_eq!(second.connect().await.unwrap_err().kind, TransportErrorKind::Retryable);
    drop(first);
    assert!(second.connect().await.is_ok());
}

#[test]
fn connecting_outside_tokio_is_an_error() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let transport = runtime.block_on(Meta::start()).transport();
    let error = futures::executor::block_on(transport.connect()).unwrap_err();
    assert_eq!(error.kind, TransportErrorKind::Permanent);
}
