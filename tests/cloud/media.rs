//! Uploads and downloads.

use futures::TryStreamExt;
use http::StatusCode;
use serde_json::json;
use wa_channel::{
    TransportError,
    TransportErrorKind::*,
    WhatsAppTransport,
    message::MediaKind,
    whatsapp::transport::{Outgoing, OutgoingMedia, Payload},
};

use crate::{
    meta::{FILE, Meta},
    sending::to_ana,
};

pub(crate) fn file(kind: MediaKind, mime_type: &str, caption: &str) -> Outgoing {
    let mut media = OutgoingMedia::new(kind, mime_type, *b"contents");
    media.file_name = Some("plan é.pdf".into());
    media.caption = caption.into();
    to_ana(Payload::Media(media))
}

pub(crate) async fn download(meta: &Meta, id: &str) -> Result<Vec<u8>, TransportError> {
    meta.transport().download(id).await?.try_concat().await
}

#[tokio::test]
async fn a_file_is_uploaded_and_then_sent_by_id() {
    let meta = Meta::start().await;
    let transport = meta.transport();
    transport.send(file(MediaKind::Document, "application/pdf", "The plan")).await.unwrap();
    let upload = meta.calls().remove(0);
    let form =
        json!({ "messaging_product": "whatsapp", "type": "application/pdf", "file": "contents" });
    assert_eq!(upload.body, form);
    assert_eq!(upload.file, Some(("plan é.pdf".into(), "application/pdf".into())));
    let document = json!({ "id": "4001", "caption": "The plan", "filename": "plan é.pdf" });
    assert_eq!(meta.last_body()["document"], document);

    transport.send(file(MediaKind::Audio, "audio/ogg; codecs=opus", "")).await.unwrap();
    assert_eq!(meta.last_body()["audio"], json!({ "id": "4001" }));
}

#[tokio::test]
async fn a_failed_upload_leaves_no_doubt_about_the_message() {
    let meta = Meta::start().await;
    let transport = meta.transport();
    meta.answer(StatusCode::BAD_GATEWAY);
    meta.refuse(400, 131053);
    for kind in [Retryable, Permanent] {
        assert_eq!(
            transport.send(file(MediaKind::Image, "image/png", "")).await.unwrap_err().kind,
            kind
        );
    }
    assert!(meta.calls().iter().all(|call| call.uri.ends_with("/media")));
}

#[tokio::test]
async fn a_download_asks_for_a_fresh_url() {
    let meta = Meta::start().await;
    assert_eq!(download(&meta, "4002").await.unwrap(), FILE.as_bytes());
    assert_eq!(download(&meta, "4003").await.unwrap_err().kind, Permanent);
    meta.answer(StatusCode::BAD_GATEWAY);
    assert_eq!(download(&meta, "4002").await.unwrap_err().kind, Retryable);
}

#[tokio::test]
async fn a_media_id_cannot_name_another_path() {
    let meta = Meta::start().await;
    for id in ["", "..", "7/messages", "4002?fields=x", "%2e%2e", "4002#"] {
        assert_eq!(download(&meta, id).await.unwrap_err().kind, Permanent, "{id}");
    }
    assert!(meta.calls().is_empty());
}
