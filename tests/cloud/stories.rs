//! The transport under the whole channel.

use std::{collections::HashMap, path::Path, sync::Arc};

use axum::{Router, extract::Request, response::IntoResponse, routing::any};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use wa_channel::{
    Action, MessageId, SendError, TransportErrorKind, WhatsAppChannel, async_trait,
    cloud::Webhook,
    hooks::LinkState,
    store::SledStore,
    testing::{FarEnd, check_transport},
    whatsapp::transport::{Inbound, InboundMessage},
};

use crate::{
    bodies::*,
    host::{FRIENDS, Host},
    meta::{self, Meta, listen, serve, token_of_call},
};

const ANAS_SESSION: &str = "agent:main:whatsapp:dm:+15550000002";

fn quoting(message: Value, id: &str) -> Value {
    with(message, "context", json!({ "from": "15550100000", "id": id }))
}

async fn nudge(host: &Host) -> MessageId {
    host.job().send("+15550000002", "What did you **ship**?").await.unwrap().ids.remove(0)
}

async fn host_on_sled(meta: &Meta, state: &Path) -> Host {
    let channel = WhatsAppChannel::builder().store(SledStore::open(state).unwrap());
    Host::start_on(meta, FRIENDS, channel, meta::webhook().build().unwrap()).await
}

async fn post_over_http(webhook: Webhook, body: String) -> StatusCode {
    let (listener, origin) = listen().await;
    let handler = async move |request: Request| webhook.handle(request).await;
    serve(listener, Router::new().route("/", any(handler)));
    let request = reqwest::Client::builder().no_proxy().build().unwrap().post(origin);
    let request = request.header("X-Hub-Signature-256", signature(APP_SECRET, &body));
    request.body(body).send().await.unwrap().status()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quoted_reply_reaches_the_job_after_a_restart() {
    let (meta, state) = (Meta::start().await, tempfile::tempdir().unwrap());
    let host = host_on_sled(&meta, state.path()).await;
    let id = nudge(&host).await;
    assert_eq!(meta.last_body()["text"]["body"], "What did you *ship*?");
    host.running.stop().await;

    let reply = messages([quoting(text(ANA, "wamid.1", "The parser"), id.as_str())]);
    assert_eq!(post_over_http(host.webhook, reply.clone()).await, StatusCode::SERVICE_UNAVAILABLE);
    let mut host = host_on_sled(&meta, state.path()).await;
    assert_eq!(post_over_http(host.webhook.clone(), reply).await, StatusCode::OK);
    host.expect(&["The parser in session:standup"]).await;

    host.deliver(messages([text(ANA, "wamid.2", "ping")])).await;
    host.expect(&[&format!("ping in {ANAS_SESSION}")]).await;
    assert_eq!(meta.last_body()["text"]["body"], "pong");
    host.running.stop().await;
}

struct Caller {
    meta: Meta,
    webhook: Webhook,
    answers: Arc<Mutex<HashMap<MessageId, StatusCode>>>,
}

#[async_trait]
impl FarEnd for Caller {
    async fn deliver(&self, InboundMessage { id, chat, payload, .. }: InboundMessage) {
        let Inbound::Content(content) = payload else { panic!("the suite delivers text") };
        let mut message = text(chat.user(), id.as_str(), &content.text);
        if let Some(quote) = content.quote {
            message = quoting(message, quote.id.as_str());
        }
        let (webhook, answers) = (self.webhook.clone(), Arc::clone(&self.answers));
        tokio::spawn(async move {
            let answer = webhook.handle(signed(messages([message]))).await;
            answers.lock().insert(id, answer.status());
        });
    }

    async fn text_of(&self, id: &MessageId) -> Option<String> {
        let call = self.meta.calls().into_iter().find(|c| c.id.as_deref() == Some(id.as_str()))?;
        call.body["text"]["body"].as_str().map(String::from)
    }

    async fn is_acknowledged(&self, id: &MessageId) -> Option<bool> {
        Some(self.answers.lock().get(id) == Some(&StatusCode::OK))
    }
}

#[tokio::test]
async fn it_passes_the_transport_suite() {
    let (meta, webhook) = (Meta::start().await, meta::webhook().build().unwrap());
    let transport = meta.number(&webhook).build().unwrap();
    check_transport(&transport, &Caller { meta, webhook, answers: Arc::default() }).await;
}

#[tokio::test]
async fn a_quote_or_a_reaction_finds_a_message_under_its_other_id() {
    let mut host = Host::start(&Meta::start().await, FRIENDS).await;
    let (id, other_id) = (nudge(&host).await, wamid(ANA_USER_ID, &token_of_call(0)));
    assert_ne!(id, *other_id);
    // Only this status says whose user id it is.
    host.deliver(statuses([with(status(id.as_str(), "sent"), "recipient_user_id", ANA_USER_ID)]))
        .await;
    host.expect(&["sent for session:standup"]).await;

    let reaction = json!({ "message_id": other_id, "emoji": "👍" });
    let from_ana = |id| json!({ "from_user_id": ANA_USER_ID, "id": id });
    host.deliver(messages([
        with(with(from_ana("wamid.1"), "type", "reaction"), "reaction", reaction),
        quoting(text(ANA_USER_ID, "wamid.2", "The parser"), &other_id),
    ]))
    .await;
    host.expect(&[&format!("👍 on {id}"), "The parser in session:standup"]).await;
}

#[tokio::test]
async fn a_token_from_another_chat_an_ambiguous_one_and_an_undecodable_id_are_misses() {
    let meta = Meta::start().await;
    let mut host = Host::start(&meta, FRIENDS).await;
    nudge(&host).await;
    for person in [ANA, "US.1"] {
        meta.answer(json!({ "messages": [{ "id": wamid(person, "AA") }] }).to_string());
        nudge(&host).await;
    }
    let misses = [
        (BEN, wamid(BEN, &token_of_call(0))),
        (ANA, wamid(ANA_USER_ID, "AA")),
        (ANA, "wamid.!!".into()),
    ];
    for (at, (from, quoted)) in misses.into_iter().enumerate() {
        host.deliver(messages([quoting(text(from, &format!("wamid.{at}"), "hm"), &quoted)])).await;
        let turn = format!("hm in agent:main:whatsapp:dm:+{from}");
        host.expect(&["thread-binding.unknown", &turn]).await;
    }
}

#[tokio::test]
async fn statuses_that_come_early_or_out_of_order_end_at_read() {
    let meta = Meta::start().await;
    let mut host = Host::start(&meta, FRIENDS).await;
    let webhook = host.webhook.clone();
    meta.answer_after(async move {
        let early = webhook.handle(signed(statuses([status("wamid.A", "read")]))).await;
        (early.status(), json!({ "messages": [{ "id": "wamid.A" }] }).to_string()).into_response()
    });
    nudge(&host).await;
    host.deliver(statuses(["delivered", "sent", "delivered"].map(|s| status("wamid.A", s)))).await;
    host.expect(&["read for session:standup"]).await;
    host.expect_no_more();
}

#[tokio::test]
async fn a_late_failure_reaches_the_sending_session_and_is_not_erased() {
    let mut host = Host::start(&Meta::start().await, FRIENDS).await;
    let id = nudge(&host).await;
    let failed = with(status(id.as_str(), "failed"), "errors", json!([{ "code": 131047 }]));
    host.deliver(statuses([failed, status(id.as_str(), "sent")])).await;
    host.expect(&["failed (WindowClosed) for session:standup"]).await;
    host.expect_no_more();
}

#[tokio::test]
async fn a_closed_window_is_a_typed_error_and_a_template_gets_through() {
    let meta = Meta::start().await;
    let mut host = Host::start(&meta, FRIENDS).await;
    meta.refuse(400, 131047);
    let Err(SendError::Failed(error)) = host.job().send("+15550000002", "Reminder").await else {
        panic!("the send should fail")
    };
    assert_eq!((error.kind, meta.calls().len()), (TransportErrorKind::WindowClosed, 1));

    let template = Action::template("reminder", "en_US", Vec::new()).to("+15550000002");
    let id = host.job().perform(template).await.unwrap().ids.remove(0);
    let tap = json!({ "from": ANA, "id": "wamid.1", "type": "button", "button": { "text": "OK" } });
    host.deliver(messages([quoting(tap, id.as_str())])).await;
    host.expect(&["OK in session:standup"]).await;
}

#[tokio::test]
async fn a_send_in_doubt_is_not_repeated() {
    let meta = Meta::start().await;
    let host = Host::start(&meta, FRIENDS).await;
    meta.answer(StatusCode::BAD_GATEWAY);
    let outcome = host.job().send("+15550000002", "Once").await;
    assert!(matches!(outcome, Err(SendError::Unknown { .. })), "{outcome:?}");
    assert_eq!(meta.calls().len(), 1);
}

#[tokio::test]
async fn an_expired_token_stops_the_account() {
    let meta = Meta::start().await;
    let host = Host::start(&meta, FRIENDS).await;
    meta.refuse(401, 190);
    host.job().send("+15550000002", "Hello").await.unwrap_err();
    let link = host.running.health().remove(0).link;
    let LinkState::Stopped(Some(cause)) = link else { panic!("it is {link:?}") };
    assert_eq!(cause.kind, TransportErrorKind::LoggedOut);
}

#[tokio::test]
async fn a_sender_with_no_phone_number_is_answered_at_their_user_id() {
    let meta = Meta::start().await;
    let ping = json!({ "from_user_id": "US.9aB", "id": "wamid.1", "type": "text",
        "text": { "body": "ping" } });
    let open = r#"dmPolicy: "open", allowFrom: ["*"], sendReadReceipts: false"#;
    let mut host = Host::start(&meta, open).await;
    host.deliver(messages([ping.clone()])).await;
    host.expect(&["ping in agent:main:whatsapp:dm:US.9aB"]).await;
    let reply = meta.last_body();
    assert_eq!((&reply["recipient"], &reply["to"]), (&json!("US.9aB"), &Value::Null));

    let mut closed = Host::start(&meta, FRIENDS).await;
    closed.deliver(messages([ping])).await;
    closed.expect(&["wamid.1 dropped: not-allowed"]).await;
}

#[tokio::test]
async fn phone_echoes_and_group_messages_start_no_turn() {
    let mut host = Host::start(&Meta::start().await, FRIENDS).await;
    let echo = with(text("15550100000", "wamid.1", "ping"), "to", ANA);
    let echoes = change(NUMBER_ID, json!({ "message_echoes": [echo] }));
    host.deliver(batch([with(echoes, "field", "smb_message_echoes")])).await;
    host.deliver(messages([with(text(ANA, "wamid.2", "ping"), "group_id", "Y2FwaQ==")])).await;
    host.expect(&["wamid.1 dropped: own-message", "wamid.2 dropped: ignored-chat"]).await;
}

#[tokio::test]
async fn the_agent_can_download_a_photo() {
    let mut host = Host::start(&Meta::start().await, FRIENDS).await;
    let photo = json!({ "from": ANA, "id": "wamid.1", "type": "image", "image": { "id": "4002" } });
    host.deliver(messages([photo])).await;
    host.expect(&[&format!("{} in {ANAS_SESSION}", meta::FILE)]).await;
}
