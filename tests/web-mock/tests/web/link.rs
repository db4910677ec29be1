//! A link that drops, is refused or goes quiet, and what the phone sees of it.

use std::time::{Duration, Instant};

use wa_channel::{
    TransportErrorKind::{Banned, LoggedOut, Permanent, Replaced, Retryable},
    WhatsAppTransport,
    web::Linking,
    whatsapp::transport::Signal,
};
use web_mock::{Server, State, attr, eventually, node, skip};

use crate::support::{World, ana, text};

/// Waits until the account has been announced `times` times, and each was taken back.
async fn offline_after(server: &Server, times: usize) {
    let taken_back = |state: &State| {
        let shown: Vec<_> = state.with_tag("presence").map(|node| attr(node, "type")).collect();
        shown.iter().filter(|shown| *shown == "available").count() == times
            && shown.last().is_some_and(|last| last == "unavailable")
    };
    server.until(taken_back).await;
}

#[tokio::test]
async fn the_account_is_never_left_online() {
    let (world, mut device) = World::connected().await;
    offline_after(&world.server, 1).await;

    world.server.push(node!("stream:error", "code" => "515"));
    device.connected().await;
    offline_after(&world.server, 2).await;

    // Once the retractions for the logins are out, only a new one can follow the renaming.
    skip(Duration::from_secs(1)).await;
    device.send(text(ana(), "a round trip")).await.unwrap();
    let renamed = node!("notification", "type" => "account_sync", "id" => "N1");
    world.server.push(renamed.attr("from", "s.whatsapp.net").attr("pushname", "New name"));
    offline_after(&world.server, 3).await;
}

#[tokio::test]
async fn a_lost_link_comes_back_on_the_same_stream_with_growing_waits() {
    let (world, mut device) = World::connected().await;
    world.server.change(|state| (state.is_down, state.attempts) = (true, Vec::new()));
    world.server.hang_up();
    device.reconnecting().await;
    assert_eq!(device.send(text(ana(), "too early")).await.unwrap_err().kind, Retryable);

    eventually(world.server.until(|state| state.attempts.len() >= 8)).await;
    let times = world.server.read(|state| state.attempts.clone());
    assert!(times[7] - times[6] > Duration::from_secs(15), "{times:?}");
    world.server.change(|state| state.is_down = false);
    eventually(world.server.until(|state| state.logins >= 3)).await;
    device.connected().await;
    assert!(device.send(text(ana(), "back")).await.is_ok());
}

#[tokio::test]
async fn a_quiet_link_is_left_alone_and_a_dead_one_is_replaced() {
    let (world, mut device) = World::connected().await;
    let pings =
        |state: &State| state.with_tag("iq").filter(|iq| attr(iq, "xmlns") == "w:p").count();
    eventually(world.server.until(|state| pings(state) >= 10)).await;
    assert_eq!(world.server.read(|state| state.logins), 2);

    world.server.change(|state| state.is_deaf = true);
    eventually(world.server.until(|state| state.logins >= 3)).await;
    device.connected().await;
    assert!(device.send(text(ana(), "back")).await.is_ok());
}

#[tokio::test]
async fn a_replaced_device_stops_and_keeps_its_credentials() {
    let world = World::linked().await;
    for (kind, logins) in [("replaced", 2), ("of_a_new_kind", 3)] {
        let mut device = world.reconnect().await;
        let conflict = node!("conflict", "type" => kind).build();
        world.server.push(node!("stream:error").children([conflict]));
        assert_eq!(device.end().await.kind, Replaced, "{kind}");
        assert_eq!(world.server.read(|state| state.logins), logins);
        device.close().await;
    }
    assert!(world.reconnect().await.send(text(ana(), "still linked")).await.is_ok());
}

#[tokio::test]
async fn a_refused_login_says_what_to_do_next() {
    let world = World::linked().await;
    let failure = |reason| node!("failure", "reason" => reason);
    let hour = Some(Duration::from_secs(3600));
    // The credentials are used again each time, until the last refusal deletes them.
    for (refusal, kind, retry_after) in [
        (failure("402").attr("code", "101").attr("expire", "3600"), Banned, hour),
        (failure("402"), Banned, None),
        (failure("403"), Banned, None),
        (failure("405"), Permanent, None),
        (failure("409"), Permanent, None),
        (failure("401"), LoggedOut, None),
    ] {
        world.server.change(|state| state.refuses_logins_with = Some(refusal.build()));
        let end = world.connect(Linking::qr_code()).await.end().await;
        assert_eq!((end.kind, end.retry_after), (kind, retry_after), "{end}");
    }
}

#[tokio::test]
async fn a_server_error_at_login_is_retried_with_the_same_credentials() {
    let world = World::linked().await;
    let failure = node!("failure", "reason" => "500").build();
    world.server.change(|state| state.refuses_logins_with = Some(failure));
    let mut device = world.connect(Linking::qr_code()).await;
    device.reconnecting().await;
    world.server.change(|state| state.refuses_logins_with = None);
    eventually(world.server.until(|state| state.logins >= 2)).await;
    device.connected().await;
    assert!(device.send(text(ana(), "back")).await.is_ok());
}

#[tokio::test]
async fn a_send_does_not_wait_for_tcp_to_acknowledge_the_signal_before_it() {
    let (world, device) = World::connected().await;
    world.server.change(|state| state.leaves_messages_sealed = true);
    let mut times = Vec::new();
    for _ in 0..60 {
        device.transport.signal(Signal::StoppedTyping { chat: ana() }).await.unwrap();
        let start = Instant::now();
        device.send(text(ana(), "soon")).await.unwrap();
        times.push(start.elapsed());
    }
    // Linux delays such an acknowledgement by 40 ms, once a connection has settled.
    let prompt = times[20..].iter().filter(|time| **time < Duration::from_millis(35));
    assert!(prompt.count() >= 10, "{times:?}");
}
