//! What arrives is stored before it is acknowledged, and answered in order.

use futures::FutureExt;
use wa_channel::{
    Address, SessionKeyResolver,
    hooks::{DropReason, NoteCode},
    message::{Content, Location, Quote},
    routing::{ConfigResolver, Origin, Route},
    runtime::Clock,
    sim::StoreFault,
    store::StateStore,
    whatsapp::transport::{Ack, TransportEvent},
};

use crate::rig::{ANA, BEN, HOUR, MINUTE, Rig, THINKING, in_group, message, number};

#[tokio::test]
async fn a_message_and_its_duplicate_wait_for_the_sync() {
    let rig = Rig::new();
    let _running = rig.launch(rig.builder().store(rig.disk.clone())).await;
    let sync = rig.disk.sync.write().await;
    rig.say(ANA, &["one"]).await;
    rig.say(ANA, &["one"]).await;
    assert!(rig.acked().is_empty() && rig.attempts().is_empty());
    drop(sync);
    rig.sim.settle().await;
    assert_eq!(rig.acked(), ["one", "one"]);
    assert_eq!(rig.wire(), ["re one"]);
}

#[tokio::test]
async fn messages_that_arrive_together_share_a_commit() {
    let rig = Rig::new();
    let _running = rig.start().await;
    rig.say(ANA, &["hang"]).await;
    let before = *rig.disk.commits.lock();
    (0..50).for_each(|nth| rig.phone.receive([message(&format!("M{nth}"), ANA, "more")]));
    rig.sim.settle().await;
    assert_eq!(rig.acked().len(), 51);
    assert_eq!(*rig.disk.commits.lock() - before, 1);
}

#[tokio::test]
async fn a_failed_write_is_reported_and_not_acknowledged() {
    for fault in [StoreFault::Writes, StoreFault::WriteAnswers, StoreFault::Everything] {
        let rig = Rig::new();
        let running = rig.start().await;
        rig.sim.fail_store(Some(fault));
        rig.say(ANA, &["one"]).await;
        rig.sim.advance(MINUTE).await;
        assert!(rig.acked().is_empty() && rig.attempts().is_empty(), "{fault:?}");
        assert!(rig.notes(NoteCode::StoreFailed) > 0);
        assert!(running.health()[0].store_error.is_some());

        rig.sim.fail_store(None);
        rig.sim.advance(MINUTE).await;
        assert_eq!(rig.acked(), ["one"]);
        assert_eq!(rig.wire(), ["re one"]);
        assert_eq!(running.health()[0].store_error, None);
    }
}

#[tokio::test]
async fn unfinished_turns_run_again_in_order_without_repeating_replies() {
    for rig in Rig::both() {
        let running = rig.start().await;
        rig.say(ANA, &["done", "then-hang", "next"]).await;
        assert_eq!(rig.acked().len(), 3);
        let _running = rig.crash_and_start(running).await;
        assert_eq!(rig.attempts(), ["done#1", "then-hang#1", "then-hang#2", "next#1"]);
        assert_eq!(rig.wire(), ["re done", "re then-hang", "re next"]);
        let ids = rig.turns.map(|turn| turn.id().to_owned());
        assert!(ids[1] == ids[2] && ids[2] != ids[3]);
    }
}

#[tokio::test]
async fn a_turn_that_fails_after_replying_does_not_reply_again() {
    for rig in Rig::both() {
        let _running = rig.start().await;
        rig.say(ANA, &["then-fail"]).await;
        rig.sim.advance(MINUTE).await;
        assert_eq!(rig.attempts(), ["then-fail#1", "then-fail#2"]);
        assert_eq!(rig.wire(), ["re then-fail"]);
    }
}

#[tokio::test]
async fn a_turn_that_keeps_failing_becomes_a_dead_letter_and_frees_its_session() {
    for poison in ["fail", "panic"] {
        let rig = Rig::new();
        let running = rig.start().await;
        rig.say(ANA, &[poison, "next"]).await;
        rig.sim.advance(MINUTE).await;
        let _running = rig.crash_and_start(running).await;
        assert_eq!(rig.turns.map(|turn| turn.attempt()), [1, 2, 3, 1]);
        assert_eq!((rig.notes(NoteCode::TurnFailed), rig.notes(NoteCode::DeadLetter)), (3, 1));
        assert_eq!(rig.wire(), ["re next"]);
    }
}

#[tokio::test]
async fn a_turn_that_keeps_taking_the_process_down_becomes_a_dead_letter() {
    let rig = Rig::new();
    let mut running = rig.start().await;
    rig.say(ANA, &["hang", "next"]).await;
    for _ in 0..3 {
        running = rig.crash_and_start(running).await;
    }
    assert_eq!(rig.attempts(), ["hang#1", "hang#2", "hang#3", "next#1"]);
    assert_eq!(rig.notes(NoteCode::DeadLetter), 1);
}

#[tokio::test]
async fn backlog_is_answered_after_a_cold_start_and_after_a_reconnect() {
    for rig in Rig::both() {
        let sent_now = |id: &str| {
            let mut message = message(id, ANA, id);
            message.timestamp = Some(rig.sim.clock().now());
            [message]
        };
        rig.receive(sent_now("cold")).await;
        rig.sim.advance(10 * MINUTE).await;
        let _running = rig.start().await;
        rig.disconnect_for(10 * MINUTE).await;
        rig.receive(sent_now("warm")).await;
        rig.sim.advance(HOUR).await;
        assert_eq!(rig.wire(), ["re cold", "re warm"]);
    }
}

#[tokio::test]
async fn imports_and_over_age_backlog_are_stale() {
    let rig = Rig::new();
    let _running = rig.start().await;
    let (mut imported, mut old) = (message("M1", ANA, "imported"), message("M2", ANA, "old"));
    imported.imported = true;
    old.timestamp = Some(rig.sim.clock().now() - 25 * HOUR);
    rig.receive([imported, old]).await;
    assert_eq!(rig.drops(), [DropReason::Stale; 2]);
    assert_eq!(rig.acked().len(), 2);
    assert!(rig.attempts().is_empty());
}

#[tokio::test]
async fn a_duplicate_starts_no_turn_even_days_after_a_restart() {
    let rig = Rig::new();
    let running = rig.start().await;
    rig.say(ANA, &["one", "one"]).await;
    let _running = rig.crash_and_start(running).await;
    rig.sim.advance(167 * HOUR).await;
    rig.say(ANA, &["one"]).await;
    assert_eq!(rig.attempts(), ["one#1"]);
    assert_eq!(rig.drops(), [DropReason::Duplicate; 2]);
    assert_eq!(rig.acked().len(), 3);
}

#[tokio::test]
async fn one_id_from_two_senders_or_in_two_chats_is_not_a_duplicate() {
    let rig = Rig::new();
    let _running = rig.start().await;
    rig.receive([in_group("AAA1", ANA, "ana"), in_group("AAA1", BEN, "ben")]).await;
    rig.receive([message("AAA1", ANA, "direct")]).await;
    assert_eq!(rig.attempts(), ["ana#1", "ben#1", "direct#1"]);
}

#[tokio::test]
async fn a_stub_is_reported_and_leaves_its_id_for_the_content() {
    let rig = Rig::new();
    let _running = rig.start().await;
    rig.receive([message("AAA2", ANA, "")]).await;
    assert_eq!(rig.drops(), [DropReason::NoContent]);
    rig.receive([message("AAA2", ANA, "decrypted")]).await;
    assert_eq!(rig.attempts(), ["decrypted#1"]);
}

#[tokio::test]
async fn a_session_takes_its_turns_one_by_one_while_another_proceeds() {
    let rig = Rig::new();
    let _running = rig.start().await;
    rig.say(ANA, &["slow one"]).await;
    rig.say(ANA, &["slow two", "three"]).await;
    rig.say(BEN, &["other"]).await;
    assert_eq!(rig.attempts(), ["slow one#1", "other#1"]);
    rig.sim.advance(THINKING).await;
    assert_eq!(rig.attempts()[2..], ["slow two#1"]);
    rig.sim.advance(THINKING).await;
    assert_eq!(rig.wire(), ["re other", "re slow one", "re slow two", "re three"]);
}

#[tokio::test]
async fn a_running_turn_sees_a_follow_up_in_its_own_session_only() {
    let rig = Rig::new();
    let _running = rig.start().await;
    rig.say(ANA, &["hang"]).await;
    rig.say(BEN, &["other"]).await;
    let turn = rig.turns.all().remove(0);
    assert!(!turn.has_follow_up() && turn.follow_up().now_or_never().is_none());
    rig.say(ANA, &["stop that"]).await;
    assert!(turn.has_follow_up() && turn.follow_up().now_or_never().is_some());
}

#[tokio::test]
async fn a_flood_is_stored_at_once_and_answered_within_the_limit_on_turns() {
    let rig = Rig::new();
    let _running = rig.launch(rig.builder().concurrent_turns(100)).await;
    rig.receive((0..300).map(|nth| message(&format!("M{nth}"), &number(nth), "slow"))).await;
    assert_eq!((rig.acked().len(), rig.attempts().len()), (300, 100));
    rig.sim.advance(3 * THINKING).await;
    assert_eq!(rig.wire().len(), 300);
}

#[tokio::test]
async fn a_turn_that_waits_for_its_place_uses_up_no_attempts() {
    let rig = Rig::new();
    let start = async || rig.launch(rig.builder().concurrent_turns(1)).await;
    let mut running = start().await;
    rig.say(ANA, &["hang"]).await;
    rig.say(BEN, &["innocent"]).await;
    for _ in 0..3 {
        rig.crash(running).await;
        running = start().await;
    }
    assert_eq!(rig.wire(), ["re innocent"]);
}

struct Panicking;

impl SessionKeyResolver for Panicking {
    fn resolve(&self, origin: &Origin<'_>) -> Route {
        assert!(!origin.sender.is(&ANA.parse().unwrap()), "the resolver has a bug");
        ConfigResolver::new(&Default::default()).resolve(origin)
    }
}

#[tokio::test]
async fn a_message_that_a_panic_kept_from_the_store_is_not_acknowledged() {
    let rig = Rig::new();
    let _running = rig.launch(rig.builder().resolver(Panicking)).await;
    let (fired, mut acknowledged) = futures::channel::oneshot::channel();
    let ack = Ack::new(move || fired.send(()).unwrap());
    let burst =
        [message("M0", BEN, "before"), message("M1", ANA, "one"), message("M2", BEN, "after")];
    for event in [TransportEvent::Messages(burst.into()), TransportEvent::Ack(ack)] {
        rig.phone.emit(event);
        rig.sim.settle().await;
    }
    assert_eq!(rig.notes(NoteCode::TaskPanicked), 1);
    assert_ne!(acknowledged.try_recv(), Ok(Some(())));
    assert_eq!(rig.wire(), ["re before", "re after"]);
}

#[tokio::test]
async fn content_that_would_not_read_back_does_not_stall_its_session() {
    let rig = Rig::new();
    let _running = rig.start().await;
    let bot = Address::from_wire("15550000009@bot").unwrap();
    let mut quote = Quote::new("M0".parse().unwrap());
    quote.author = Some(bot.clone());
    let mut content = Content::from("one");
    (content.mentions, content.quote) = (vec![bot], Some(quote));
    content.location = Some(Location::new(f64::NAN, f64::INFINITY).into());
    rig.receive([message("M1", ANA, content), message("M2", ANA, "two")]).await;
    assert_eq!(rig.notes(NoteCode::StoreFailed), 0);
    assert_eq!(rig.wire(), ["re one", "re two"]);
}

#[tokio::test]
async fn kept_messages_leave_the_disk_after_a_week_or_when_they_disappear() {
    let rig = Rig::with(serde_json::json!({ "groups": { "*": {} }, "mentionPatterns": ["bot"] }));
    let _running = rig.start().await;
    let kept = async || rig.disk.scan("kept", None, 10).await.unwrap().len();
    rig.receive([in_group("G1", ANA, "old")]).await;
    rig.sim.advance(6 * 24 * HOUR).await;
    let mut fleeting = Content::from("fleeting");
    fleeting.disappears_after = Some(3600);
    rig.receive([in_group("G2", ANA, "recent"), in_group("G3", ANA, fleeting)]).await;
    rig.sim.advance(25 * HOUR).await;
    assert_eq!(kept().await, 2, "one message and the index");
    rig.receive([in_group("G4", ANA, "bot"), in_group("G5", ANA, "unanswered")]).await;
    let history =
        rig.turns.map(|turn| turn.history().iter().map(|it| it.body()).collect::<String>());
    assert_eq!(history, ["recent"]);
    rig.sim.advance(7 * 24 * HOUR + HOUR).await;
    assert_eq!(kept().await, 0);
}
