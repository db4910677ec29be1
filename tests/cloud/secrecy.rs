//! Where the token goes, and what a log holds.

use std::fmt::{Debug, Write};

use http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;
use tracing::{Event, Metadata, Subscriber, field::Field, span};
use wa_channel::{
    TransportErrorKind::Permanent,
    WhatsAppTransport,
    cloud::{CloudTransport, SetupError},
};

use crate::{
    bodies::*,
    host::{FRIENDS, Host},
    media::download,
    meta::{self, Meta, TOKEN, VERIFY_TOKEN},
    sending::hello,
};

#[test]
fn unsafe_or_malformed_settings_are_refused() {
    let webhook = meta::webhook().build().unwrap();
    let build = |id, token, url| CloudTransport::builder(&webhook, id, token).api_url(url).build();
    let urls = ["http://api.example", "https://u:p@api.example", "https://api.example/?a", "v23.0"];
    for url in urls {
        assert_eq!(build("7", TOKEN, url).unwrap_err(), SetupError::ApiUrl, "{url}");
    }
    for id in ["", "+15550100000", "7/../8"] {
        assert_eq!(build(id, TOKEN, "http://[::1]").unwrap_err(), SetupError::PhoneNumberId);
    }
    for token in ["", "two\r\nlines"] {
        assert_eq!(build("7", token, "http://[::1]").unwrap_err(), SetupError::AccessToken);
    }
    assert!(build("7", "read-from-a-file\n", "http://[::1]").is_ok());
}

#[tokio::test]
async fn the_token_follows_no_foreign_media_url_and_no_redirect() {
    let (meta, elsewhere) = (Meta::start().await, Meta::start().await);
    let url_on = |host: &Meta| format!("{}/v23.0/attachment", host.origin);
    let redirect = |to| (StatusCode::TEMPORARY_REDIRECT, [("location", url_on(to))]);
    meta.answer(json!({ "url": url_on(&elsewhere) }).to_string());
    assert_eq!(download(&meta, "4002").await.unwrap_err().kind, Permanent);

    meta.answer(json!({ "url": url_on(&meta) }).to_string());
    meta.answer(redirect(&elsewhere));
    assert_eq!(download(&meta, "4002").await.unwrap_err().kind, Permanent);

    meta.answer(redirect(&elsewhere));
    assert_eq!(meta.transport().send(hello("+15550000002")).await.unwrap_err().kind, Permanent);
    assert!(elsewhere.calls().is_empty());
}

#[tokio::test]
async fn errors_and_debug_output_hold_no_secret() {
    let (meta, webhook) = (Meta::start().await, meta::webhook().build().unwrap());
    let quoting =
        json!({ "error": { "code": 190, "message": format!("Malformed token {TOKEN}") } });
    meta.answer((StatusCode::UNAUTHORIZED, quoting.to_string()));
    let error = meta.transport().send(hello("+15550000002")).await.unwrap_err();
    assert!(error.detail.contains("Malformed token"));
    let builders = (meta::webhook(), meta.number(&webhook));
    let shown = format!("{error:?} {webhook:?} {builders:?} {:?}", meta.transport());
    for secret in [TOKEN, APP_SECRET, VERIFY_TOKEN] {
        assert!(!shown.contains(secret), "{shown}");
    }
}

/// Every field of every event, at every level, from any crate.
static LOG: Mutex<String> = Mutex::new(String::new());

struct Recorder;

impl Subscriber for Recorder {
    fn event(&self, event: &Event<'_>) {
        event.record(&mut |field: &Field, value: &dyn Debug| {
            writeln!(LOG.lock(), "{field}={value:?}").unwrap();
        });
    }
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[tokio::test]
async fn logs_hold_no_secrets_bodies_numbers_or_message_ids() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    let meta = Meta::start().await;
    let mut host = Host::start(&meta, FRIENDS).await;
    let lists = json!({ "messages": [text(ANA, "wamid.1", "confidential"), { "from": ANA }] });
    host.post(batch([change("7", lists.clone()), change("106540352242922", lists), json!(ANA)]))
        .await;
    let turn = format!("confidential in agent:main:whatsapp:dm:+{ANA}");
    host.expect(&["message.malformed", &turn]).await;
    let refusal = json!({ "error": { "message": format!("{TOKEN} {ANA} confidential") } });
    meta.answer((StatusCode::BAD_REQUEST, refusal.to_string()));
    host.job().send("+15550000002", "confidential").await.unwrap_err();

    let log = LOG.lock().clone();
    for line in ["a webhook was not stored", "skipped a webhook change", "the Cloud API said no"] {
        assert!(log.contains(line), "{line} is missing from {log}");
    }
    for private in [TOKEN, APP_SECRET, ANA, "106540352242922", "wamid", "confidential"] {
        assert!(!log.contains(private), "{private} is in {log}");
    }
}
