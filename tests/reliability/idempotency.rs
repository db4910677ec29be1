//! A host's idempotency key makes a repeated send harmless.

use serde_json::json;
use wa_channel::{
    SendError,
    TransportErrorKind::Permanent,
    sim::{SendFault, StoreFault},
};

use crate::{
    doubles::Ids,
    rig::{ANA, HOUR, MINUTE, Rig, SECOND, job, refuse},
};

#[tokio::test]
async fn concurrent_sends_under_one_key_leave_once_and_share_the_result() {
    for rig in Rig::both() {
        let running = rig.start().await;
        let once = job(&running).once("key");
        let sends = futures::future::join_all((0..5).map(|_| once.send(ANA, "hello")));
        let outcomes = rig.run(sends).await;
        assert_eq!(rig.wire(), ["hello"]);
        assert_eq!(outcomes, vec![Ok(rig.wire_ids().into()); 5]);
    }
}

#[tokio::test]
async fn a_key_outlasts_restarts_and_is_forgotten_after_thirty_days() {
    for rig in Rig::both() {
        let running = rig.start().await;
        let first = rig.send(&job(&running).once("key"), ANA, "one").await;
        let running = rig.crash_and_start(running).await;
        rig.sim.advance(719 * HOUR).await;
        assert_eq!(rig.send(&job(&running).once("key"), ANA, "two").await, first);
        rig.sim.advance(HOUR).await;
        rig.send(&job(&running).once("key"), ANA, "three").await.unwrap();
        assert_eq!(rig.wire(), ["one", "three"]);
    }
}

#[tokio::test]
async fn a_repeat_joins_the_send_that_an_earlier_run_queued() {
    for rig in Rig::both() {
        let running = rig.start().await;
        rig.disconnect_for(MINUTE).await;
        rig.begin_send(&job(&running).once("key"), ANA, "one").await;
        *rig.line.latency.lock() = SECOND;
        let running = rig.crash_and_start(running).await;
        let repeat = rig.send(&job(&running).once("key"), ANA, "two").await;
        assert_eq!(rig.wire(), ["one"]);
        assert_eq!(repeat, Ok(rig.wire_ids().into()));
    }
}

#[tokio::test]
async fn a_certain_failure_frees_the_key_and_an_unknown_outcome_keeps_it() {
    let rig = Rig::on(Ids::Servers, &json!({}));
    let running = rig.start().await;
    let once = job(&running).once("key");
    rig.phone.fail_sends([refuse(Permanent), SendFault::LoseAnswer]);
    assert!(matches!(rig.send(&once, ANA, "one").await, Err(SendError::Failed(_))));
    for text in ["two", "three"] {
        assert!(matches!(rig.send(&once, ANA, text).await, Err(SendError::Unknown { .. })));
    }
    assert_eq!(rig.wire(), ["two"]);
}

#[tokio::test]
async fn a_repeat_after_a_store_error_leaves_once() {
    for fault in [StoreFault::Writes, StoreFault::WriteAnswers] {
        for rig in Rig::both() {
            let running = rig.start().await;
            let once = job(&running).once("key");
            rig.sim.fail_store(Some(fault));
            assert!(matches!(rig.send(&once, ANA, "hello").await, Err(SendError::Store(_))));
            rig.sim.fail_store(None);
            rig.send(&once, ANA, "hello").await.unwrap();
            rig.sim.advance(MINUTE).await;
            assert_eq!(rig.wire(), ["hello"]);
        }
    }
}

#[tokio::test]
async fn a_failed_send_does_not_free_the_key_of_its_successor() {
    let rig = Rig::new();
    let running = rig.start().await;
    let once = job(&running).once("key");
    *rig.line.latency.lock() = SECOND;
    rig.phone.fail_sends([refuse(Permanent)]);
    rig.begin_send(&once, ANA, "hello").await;
    // The key is freed, but the channel does not hear so and will try again.
    rig.sim.fail_store(Some(StoreFault::WriteAnswers));
    rig.sim.advance(SECOND).await;
    rig.sim.fail_store(None);
    rig.begin_send(&once, ANA, "hello").await;
    rig.sim.advance(SECOND).await;
    rig.send(&once, ANA, "hello").await.unwrap();
    assert_eq!(rig.wire(), ["hello"]);
}

#[tokio::test]
async fn a_dead_letter_repeats_no_reply_however_late_it_is_retried() {
    let rig = Rig::new();
    let running = rig.launch(rig.builder().turn_attempts(1)).await;
    rig.say(ANA, &["then-fail"]).await;
    rig.sim.advance(40 * 24 * crate::rig::HOUR).await;
    let id = running.admin().status().await.unwrap().remove(0).dead_letters.remove(0).id;
    running.admin().retry_dead_letter(&Default::default(), &id).await.unwrap();
    rig.sim.settle().await;
    assert_eq!(rig.attempts(), ["then-fail#1", "then-fail#2"]);
    assert_eq!(rig.wire(), ["re then-fail"]);
}
