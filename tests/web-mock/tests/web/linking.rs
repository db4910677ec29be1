//! Linking, logging out, and the credentials in between.

use std::path::{Path, PathBuf};

use wa_channel::{
    TransportErrorKind::{LoggedOut, Permanent, Retryable},
    hooks::LinkState,
    web::Linking,
    whatsapp::transport::TransportEvent,
};
use web_mock::{attr, eventually, node, patiently};

use crate::support::{World, ana, text};

fn by_phone_code() -> Linking {
    Linking::phone_code("+15550000001".parse().unwrap())
}

fn pairing_code(state: LinkState) -> Option<String> {
    assert!(!matches!(state, LinkState::QrCode(_)), "a QR code was not asked for");
    if let LinkState::PairingCode(code) = state { Some(code) } else { None }
}

#[tokio::test]
async fn a_scanned_code_links_through_the_servers_restart_and_lasts() {
    let world = World::unlinked().await;
    let mut device = world.connect(Linking::qr_code()).await;
    world.server.scan(&device.qr_code().await);
    let me = device.find(|e| if let TransportEvent::LinkedAs(me) = e { Some(me) } else { None });
    let names: Vec<_> = me.await.names().map(ToString::to_string).collect();
    assert_eq!(names, ["+15550000001", "900000000000001@lid"]);
    world.server.until(|state| state.has_device_keys()).await;
    assert_eq!(world.server.read(|state| state.attempts.len()), 2);
    // The client waits ten seconds for keys to the chat list, which this phone does not share.
    eventually(device.connected()).await;
    device.close().await;

    assert!(world.reconnect().await.send(text(ana(), "still linked")).await.is_ok());
}

#[tokio::test]
async fn a_phone_code_is_requested_for_the_given_number() {
    let world = World::unlinked().await;
    let code = world.connect(by_phone_code()).await.state(pairing_code).await;
    assert_eq!(code.len(), 8);
    let numbers: Vec<_> = world.server.read(|state| {
        let requests = state.with_tag("iq");
        let requests = requests.filter_map(|iq| iq.get_optional_child("link_code_companion_reg"));
        requests.map(|request| attr(request, "jid")).collect()
    });
    assert_eq!(numbers, ["15550000001@s.whatsapp.net"]);
}

#[tokio::test]
async fn a_refused_phone_code_stops_the_account() {
    let world = World::unlinked().await;
    world.server.change(|state| state.refused_queries.insert("link_code_companion_reg", "400"));
    assert_eq!(world.connect(by_phone_code()).await.end().await.kind, Permanent);
}

#[tokio::test]
async fn the_phone_is_not_rung_with_codes_for_ever() {
    let world = World::unlinked().await;
    let mut device = world.connect(by_phone_code()).await;
    for round in 1..=3 {
        if round > 1 {
            eventually(world.server.until(|state| state.attempts.len() >= round)).await;
        }
        device.state(pairing_code).await;
        world.server.hang_up();
    }
    assert!(device.end().await.detail.contains("not linked in time"));
}

#[tokio::test]
async fn codes_that_nobody_scans_stop_the_account() {
    let world = World::unlinked().await;
    let mut device = world.connect(Linking::qr_code()).await;
    device.qr_code().await;
    let end = eventually(device.end()).await;
    assert!(end.kind == Permanent && end.detail.contains("not linked in time"), "{end}");
}

#[tokio::test]
async fn logging_out_tells_the_server_and_the_next_start_links_afresh() {
    let world = World::linked().await;
    patiently(world.open(Linking::qr_code()).await.log_out()).await.unwrap();
    assert!(!world.server.read(|state| state.is_linked));
    assert!(!world.dir.path().join("linked-device/keys.db").exists());

    let attempts = world.server.read(|state| state.attempts.len());
    world.open(Linking::qr_code()).await.log_out().await.unwrap();
    assert_eq!(world.server.read(|state| state.attempts.len()), attempts);
    assert!(world.connect(Linking::qr_code()).await.qr_code().await.starts_with("first,"));
}

#[tokio::test]
async fn a_refused_logout_keeps_the_credentials() {
    let world = World::linked().await;
    world.server.change(|state| state.refused_queries.insert("remove-companion-device", "500"));
    let refused = patiently(world.open(Linking::qr_code()).await.log_out()).await.unwrap_err();
    assert_eq!(refused.kind, Retryable);
    assert!(world.reconnect().await.send(text(ana(), "still linked")).await.is_ok());
}

#[tokio::test]
async fn a_device_that_the_phone_removes_stops_and_can_be_linked_again() {
    let (world, mut device) = World::connected().await;
    let removed = node!("conflict", "type" => "device_removed").build();
    world.server.push(node!("stream:error", "code" => "401").children([removed]));
    assert_eq!(device.end().await.kind, LoggedOut);
    assert_eq!(device.send(text(ana(), "hello")).await.unwrap_err().kind, LoggedOut);
    device.close().await;

    let mut device = world.connect(Linking::qr_code()).await;
    let logins = world.server.read(|state| state.logins);
    world.server.scan(&device.qr_code().await);
    world.server.until(|state| state.logins > logins).await;
}

#[tokio::test]
async fn damaged_credentials_are_an_error_and_are_left_alone() {
    let world = World::unlinked().await;
    let keys = world.dir.path().join("linked-device/keys.db");
    std::fs::create_dir(keys.parent().unwrap()).unwrap();
    std::fs::write(&keys, [7; 4096]).unwrap();
    let device = world.open(Linking::qr_code()).await;
    let refused = patiently(wa_channel::WhatsAppTransport::connect(&device)).await.unwrap_err();
    assert_eq!(refused.kind, Permanent);
    assert_eq!(std::fs::read(keys).unwrap(), [7; 4096]);
}

#[tokio::test]
async fn dropping_the_device_ends_its_connection() {
    let (_world, device) = World::connected().await;
    let mut events = device.connection.events;
    drop(device.transport);
    let last = patiently(futures::StreamExt::next(&mut events)).await;
    assert!(matches!(last, Some(Err(_))), "{last:?}");
}

#[cfg(unix)]
#[tokio::test]
async fn every_file_is_private() {
    use std::os::unix::fs::PermissionsExt;

    fn under(dir: &Path) -> Vec<PathBuf> {
        let entries = dir.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
        entries.flat_map(|path| under(&path).into_iter().chain([path])).collect()
    }

    let (world, device) = World::connected().await;
    device.send(crate::polls::lunch()).await.unwrap();
    let paths = under(world.dir.path());
    assert!(paths.iter().any(|path| path.ends_with("keys.db-wal")));
    for path in paths {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
    }
}
