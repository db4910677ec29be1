//! `debounceMs` joins one sender's messages to one session, and nothing else.

use serde_json::json;
use wa_channel::message::{ContactCard, Content, Quote};

use crate::rig::{ANA, BEN, JOB, MINUTE, Rig, SECOND, in_group, job, message};

fn debouncing() -> Rig {
    Rig::with(json!({ "debounceMs": 2000 }))
}

#[tokio::test]
async fn a_batch_closes_after_a_pause() {
    let rig = debouncing();
    let _running = rig.start().await;
    for body in ["one", "two", "three"] {
        rig.say(ANA, &[body]).await;
        rig.sim.advance(SECOND).await;
    }
    assert_eq!((rig.acked().len(), rig.attempts().len()), (3, 0));
    rig.sim.advance(SECOND).await;
    assert_eq!(rig.attempts(), ["one\ntwo\nthree#1"]);
}

#[tokio::test]
async fn a_sender_who_never_pauses_is_still_answered() {
    let rig = debouncing();
    let _running = rig.start().await;
    for nth in 0..20 {
        rig.say(ANA, &[&nth.to_string()]).await;
        rig.sim.advance(SECOND).await;
    }
    assert_eq!(rig.turns.map(|turn| turn.messages().len()), [20]);
}

#[tokio::test]
async fn an_interruption_splits_a_batch_and_every_part_is_kept() {
    let rig = debouncing();
    let _running = rig.start().await;
    let (mut card, mut shared) = (ContactCard::default(), Content::default());
    card.vcard = "BEGIN:VCARD".into();
    shared.contacts.push(card);
    rig.receive([in_group("M1", ANA, shared.clone()), in_group("M2", ANA, "call her")]).await;
    rig.receive([in_group("M3", BEN, "who?"), in_group("M4", ANA, "her")]).await;
    rig.sim.advance(MINUTE).await;
    assert_eq!(rig.attempts(), ["<contact>\ncall her#1", "who?#1", "her#1"]);
    assert_eq!(rig.turns.all()[0].messages()[0].content, shared);
}

#[tokio::test]
async fn messages_for_different_sessions_are_not_merged() {
    let rig = debouncing();
    let running = rig.start().await;
    let nudge = rig.send(&job(&running), ANA, "nudge").await.unwrap().ids.remove(0);
    let mut quoting = Content::from("quoted");
    quoting.quote = Some(Quote::new(nudge));
    rig.receive([message("M1", ANA, "plain"), message("M2", ANA, quoting)]).await;
    rig.sim.advance(MINUTE).await;
    let mut turns = rig.turns.map(|turn| (turn.body(), turn.session_key().as_str() == JOB));
    turns.sort();
    assert_eq!(turns, [("plain".into(), false), ("quoted".into(), true)]);
}

#[tokio::test]
async fn a_batch_that_runs_again_keeps_its_own_messages() {
    let rig = debouncing();
    let running = rig.start().await;
    rig.say(ANA, &["then-hang", "two"]).await;
    rig.sim.advance(MINUTE).await;
    rig.say(ANA, &["three"]).await;
    let _running = rig.crash_and_start(running).await;
    rig.sim.advance(MINUTE).await;
    assert_eq!(rig.attempts(), ["then-hang\ntwo#1", "then-hang\ntwo#2", "three#1"]);
    assert_eq!(rig.wire(), ["re then-hang\ntwo", "re three"]);
}
