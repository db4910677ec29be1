//! Attachments, encrypted in both directions.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::TryStreamExt;
use wa_channel::{
    TransportError,
    TransportErrorKind::{Permanent, Retryable},
    WhatsAppTransport,
    whatsapp::transport::{Outgoing, Payload},
};
use web_mock::patiently;
use whatsapp_rust::prelude::wa;

use crate::support::{Device, World, ana};

const BYTES: &[u8] = b"the bytes of a file";

/// Sends a file, and returns the message as Ana got it.
async fn send(world: &World, device: &Device, kind: &str, bytes: &[u8]) -> wa::Message {
    let file = serde_json::json!({
        "kind": kind, "mime_type": "test/file", "file_name": "a.bin", "caption": "here",
        "bytes": BASE64_STANDARD.encode(bytes),
    });
    let message = Outgoing::new(ana(), Payload::Media(serde_json::from_value(file).unwrap()));
    world.server.message(device.send(message).await.unwrap().as_str()).await
}

/// Ana passes `message` back. Returns the handle of its file, as the channel would store it.
async fn handle(world: &World, device: &mut Device, message: wa::Message) -> String {
    world.server.ana_says(device.transport.new_message_id().unwrap().as_str(), message).await;
    let media = serde_json::to_value(device.content().await.media).unwrap();
    media["handle"].as_str().unwrap().into()
}

async fn download(device: &Device, handle: &str) -> Result<Vec<u8>, TransportError> {
    patiently(device.transport.download(handle)).await?.try_concat().await
}

#[tokio::test]
async fn every_kind_makes_the_round_trip_and_is_encrypted_on_the_server() {
    let (world, mut device) = World::connected().await;
    for kind in ["image", "video", "audio", "document", "sticker"] {
        let sent = send(&world, &device, kind, BYTES).await;
        world.server.ana_says(&format!("ECHO{kind}"), sent.clone()).await;
        let content = device.content().await;
        let media = content.media.unwrap();
        assert_eq!(media.kind.to_string(), kind);
        assert_eq!(media.mime_type.as_deref(), Some("test/file"));
        assert_eq!(media.claimed_name.is_some(), kind == "document");
        assert_eq!(content.text == "here", !["audio", "sticker"].contains(&kind));
        let handle = handle(&world, &mut device, sent).await;
        assert_eq!(download(&device, &handle).await.unwrap(), BYTES);
    }
    let stored: Vec<u8> =
        world.server.read(|state| state.files.values().flatten().copied().collect());
    assert!(!stored.windows(BYTES.len()).any(|window| window == BYTES));
}

#[tokio::test]
async fn a_download_after_a_restart_waits_for_the_link() {
    let (world, mut device) = World::connected().await;
    let sent = send(&world, &device, "image", BYTES).await;
    let handle = handle(&world, &mut device, sent).await;
    device.ack().await.fire();
    world.server.until(|state| state.queued.is_empty()).await;
    device.close().await;
    let device = world.connect(wa_channel::web::Linking::qr_code()).await;
    assert_eq!(download(&device, &handle).await.unwrap(), BYTES);
}

#[tokio::test]
async fn a_damaged_missing_or_misaddressed_file_is_an_error() {
    let (world, mut device) = World::connected().await;
    let mut sent = send(&world, &device, "image", BYTES).await;
    let genuine = handle(&world, &mut device, sent.clone()).await;
    world.server.change(|state| state.files.values_mut().for_each(|file| file[0] ^= 1));
    assert_eq!(download(&device, &genuine).await.unwrap_err().kind, Retryable);
    world.server.change(|state| state.files.clear());
    assert_eq!(download(&device, &genuine).await.unwrap_err().kind, Permanent);

    sent.image_message.get_or_insert_default().direct_path = Some(".other.invalid/file".into());
    let misaddressed = handle(&world, &mut device, sent).await;
    let refused = download(&device, &misaddressed).await.unwrap_err();
    assert!(refused.detail.contains("does not say where"), "{refused}");
}

#[tokio::test]
async fn a_file_far_larger_than_claimed_is_cut_off() {
    let (world, mut device) = World::connected().await;
    let sent = send(&world, &device, "document", BYTES).await;
    let handle = handle(&world, &mut device, sent).await;
    world.server.change(|state| state.files.values_mut().for_each(|file| file.resize(17 << 20, 0)));
    let refused = download(&device, &handle).await.unwrap_err();
    assert!(refused.kind == Permanent && refused.detail.contains("larger"), "{refused}");
}
