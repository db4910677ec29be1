//! Each account keeps its link up, or stops and says why.

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;
use wa_channel::{
    AccountId, SendError,
    TransportErrorKind::{Banned, LoggedOut, Replaced, Retryable},
    hooks::{LinkState, NoteCode},
    runtime::Clock,
    whatsapp::transport::TransportEvent,
};

use crate::rig::{ANA, BEN, HOUR, MINUTE, Rig, SECOND, error, job, message, refuse};

/// Drops the connection as soon as it is up, and returns how long the next one took.
async fn flap(rig: &Rig, retry_after: Option<Duration>) -> Duration {
    let (before, mut cause) = (rig.connects(), error(Retryable));
    cause.retry_after = retry_after;
    rig.phone.disconnect(cause);
    rig.sim.settle().await;
    let announced = rig.links().into_iter().rev().find_map(|link| match link {
        LinkState::Reconnecting { retry_in, .. } => retry_in,
        _ => None,
    });
    let wait = announced.unwrap();
    assert_eq!(rig.connects(), before + usize::from(wait.is_zero()));
    rig.sim.advance(wait).await;
    assert_eq!(rig.connects(), before + 1);
    wait
}

#[tokio::test]
async fn backoff_grows_with_jitter_and_resets_only_after_a_stable_period() {
    let rig = Rig::new();
    let _running = rig.start().await;
    let mut waits = BTreeSet::new();
    for longest in [1, 2, 4, 8, 16, 32, 64, 120, 120, 120].map(Duration::from_secs) {
        let wait = flap(&rig, None).await;
        assert!((longest / 2..=longest).contains(&wait), "{wait:?} for {longest:?}");
        waits.insert(wait);
    }
    assert_eq!(waits.len(), 10, "the waits have no jitter");
    rig.sim.advance(MINUTE).await;
    assert!(flap(&rig, None).await <= SECOND);
}

#[tokio::test]
async fn a_restart_request_is_obeyed_at_once_but_not_for_ever() {
    for earlier_failures in [0, 5] {
        let rig = Rig::new();
        let _running = rig.start().await;
        for _ in 0..earlier_failures {
            flap(&rig, None).await;
        }
        for _ in 0..3 {
            assert_eq!(flap(&rig, Some(Duration::ZERO)).await, Duration::ZERO);
        }
        assert!(flap(&rig, Some(Duration::ZERO)).await >= SECOND);
    }
}

#[tokio::test]
async fn a_logout_ban_or_replacement_stops_the_account_until_it_is_started_again() {
    for kind in [LoggedOut, Banned, Replaced] {
        let rig = Rig::new();
        let running = rig.start().await;
        rig.say(ANA, &["slow"]).await;
        rig.phone.disconnect(error(kind));
        rig.sim.advance(5 * MINUTE).await;
        let stopped = LinkState::Stopped(Some(error(kind)));
        assert_eq!(rig.links(), [LinkState::Connected, stopped.clone()]);
        assert_eq!((rig.connects(), &running.health()[0].link), (1, &stopped));
        assert_eq!(rig.send(&job(&running), ANA, "hello").await, Err(SendError::NotRunning));

        running.start_account(&AccountId::default()).await.unwrap();
        rig.sim.advance(MINUTE).await;
        assert_eq!(rig.wire(), ["re slow"]);
    }
}

#[tokio::test]
async fn an_account_that_a_send_found_replaced_does_not_reconnect() {
    let rig = Rig::new();
    let running = rig.start().await;
    rig.say(BEN, &["hang"]).await;
    rig.phone.fail_sends([refuse(Replaced)]);
    rig.send(&job(&running), ANA, "hello").await.unwrap_err();
    rig.phone.disconnect(error(Retryable));
    rig.sim.advance(HOUR).await;
    assert_eq!(running.health()[0].link, LinkState::Stopped(Some(error(Replaced))));
    assert_eq!(rig.connects(), 1);
}

#[tokio::test]
async fn linking_codes_reach_the_host_and_sends_wait_for_the_link() {
    let rig = Rig::new();
    let running = rig.start().await;
    let steps = [
        LinkState::QrCode("qr".into()),
        LinkState::PairingCode("code".into()),
        LinkState::Connected,
    ];
    for state in &steps {
        assert!(rig.wire().is_empty());
        rig.phone.emit(TransportEvent::Link(state.clone()));
        rig.sim.settle().await;
        rig.begin_send(&job(&running), ANA, "hello").await;
        assert_eq!(running.health()[0].link, *state);
    }
    assert_eq!(rig.links()[1..], steps);
    assert_eq!(rig.wire().len(), 3);
}

#[tokio::test]
async fn a_quiet_link_is_left_alone_and_a_dead_one_is_replaced() {
    let rig = Rig::new();
    let running = rig.start().await;
    let evening = rig.sim.clock().now();
    rig.say(ANA, &["good night"]).await;
    rig.sim.advance(12 * HOUR).await;
    let health = running.health().remove(0);
    assert_eq!((health.link, health.last_inbound), (LinkState::Connected, Some(evening)));
    assert_eq!(rig.connects(), 1);
    assert!(flap(&rig, None).await <= SECOND);
}

#[tokio::test]
async fn what_an_old_socket_says_after_its_end_is_ignored() {
    let rig = Rig::new();
    let running = rig.start().await;
    rig.phone.emit(TransportEvent::Link(LinkState::Stopped(Some(error(Retryable)))));
    rig.phone.emit(TransportEvent::Link(LinkState::Stopped(Some(error(LoggedOut)))));
    rig.sim.advance(MINUTE).await;
    assert_eq!((rig.connects(), &running.health()[0].link), (2, &LinkState::Connected));
}

#[tokio::test]
async fn a_first_connect_that_fails_keeps_trying() {
    let rig = Rig::new();
    rig.phone.fail_connects(vec![error(Retryable); 3]);
    let running = rig.start().await;
    rig.say(ANA, &["one"]).await;
    assert!(matches!(running.health()[0].link, LinkState::Reconnecting { .. }));
    rig.sim.advance(MINUTE).await;
    assert_eq!(rig.wire(), ["re one"]);
}

#[tokio::test]
async fn the_failure_of_one_account_leaves_the_others_running() {
    let rig = Rig::with(json!({ "accounts": { "default": {}, "home": {}, "work": {} } }));
    let [home, work] = ["home", "work"].map(|id| rig.sim.transport(&id.parse().unwrap()));
    home.fail_connects([error(LoggedOut)]);
    let running = rig.start().await;
    work.disconnect(error(Banned));
    rig.say(ANA, &["one"]).await;
    assert_eq!(rig.wire(), ["re one"]);
    assert_eq!(rig.notes(NoteCode::AccountFailed), 1);
    let health = running.health();
    let stopped = health.iter().map(|health| matches!(health.link, LinkState::Stopped(Some(_))));
    assert_eq!(stopped.collect::<Vec<_>>(), [false, true, true]);
}

#[tokio::test]
async fn accounts_share_neither_message_ids_nor_idempotency_keys() {
    let rig = Rig::with(json!({ "accounts": { "default": {}, "work": {} } }));
    let work: AccountId = "work".parse().unwrap();
    let running = rig.start().await;
    for account in [AccountId::default(), work] {
        let phone = rig.sim.transport(&account);
        phone.receive([message("M1", ANA, "one")]);
        rig.sim.settle().await;
        rig.send(&job(&running).on_account(account).once("key"), ANA, "hello").await.unwrap();
        assert_eq!(phone.sent().len(), 2);
    }
}

#[tokio::test]
async fn a_session_that_names_no_account_uses_the_only_one_and_never_guesses() {
    let off = json!({ "enabled": false });
    for (accounts, expected) in [
        (json!({ "work": {} }), "sent"),
        (json!({ "work": {}, "home": {} }), "invalid-target: there are several accounts"),
        (json!({ "work": {}, "home": off }), "invalid-target: there are several accounts"),
        (json!({ "work": {}, "default": off }), "the account is not running"),
    ] {
        let rig = Rig::new();
        let config = crate::rig::config(&json!({ "accounts": accounts }));
        let running = rig.launch(rig.sim.channel(rig.disk.clone()).config(config)).await;
        let outcome = rig.send(&job(&running), ANA, "hello").await;
        let outcome = outcome.map_or_else(|error| error.to_string(), |_| "sent".into());
        assert!(outcome.starts_with(expected), "{accounts}: {outcome}");
        let sent = rig.sim.transport(&"work".parse().unwrap()).sent();
        assert_eq!(sent.len(), usize::from(expected == "sent"));
    }
}
