//! A stop finishes the work in hand, keeps the rest, and holds to its deadline.

use std::time::Duration;

use serde_json::json;
use wa_channel::{
    AccountId, SendError,
    hooks::{LinkState, NoteCode},
    sim::StoreFault,
};

use crate::rig::{ANA, HOUR, MINUTE, Rig, SECOND, THINKING, job};

#[tokio::test]
async fn a_stop_finishes_the_running_turn_and_keeps_the_waiting_ones() {
    for rig in Rig::both() {
        let running = rig.start().await;
        rig.say(ANA, &["slow", "next"]).await;
        assert_eq!(rig.time(running.stop()).await, THINKING);
        assert_eq!(rig.wire(), ["re slow"]);
        assert_eq!(rig.links().last(), Some(&LinkState::Stopped(None)));
        let _running = rig.start().await;
        assert_eq!(rig.attempts(), ["slow#1", "next#1"]);
    }
}

#[tokio::test]
async fn an_idle_channel_stops_at_once_and_takes_no_more_sends() {
    let rig = Rig::new();
    let running = rig.start().await;
    let session = job(&running);
    assert_eq!(rig.time(running.stop()).await, Duration::ZERO);
    assert_eq!(session.send(ANA, "hello").await, Err(SendError::NotRunning));
}

#[tokio::test]
async fn a_turn_that_outlasts_the_deadline_runs_again_at_the_next_start() {
    for rig in Rig::both() {
        let running = rig.start().await;
        rig.say(ANA, &["then-hang"]).await;
        assert_eq!(rig.time(running.stop_within(5 * SECOND)).await, 5 * SECOND);
        let _running = rig.start().await;
        assert_eq!(rig.attempts(), ["then-hang#1", "then-hang#2"]);
        assert_eq!(rig.wire(), ["re then-hang"]);
    }
}

#[tokio::test]
async fn a_stop_drains_the_outbox() {
    for rig in Rig::both_with(json!({ "pacing": { "perChatPerMinute": 1 } })) {
        let running = rig.start().await;
        for text in ["one", "two"] {
            rig.begin_send(&job(&running), ANA, text).await;
        }
        assert_eq!(rig.time(running.stop_within(HOUR)).await, MINUTE);
        assert_eq!(rig.wire(), ["one", "two"]);
    }
}

#[tokio::test]
async fn a_send_that_a_stop_strands_leaves_at_the_next_start() {
    for rig in Rig::both() {
        let running = rig.start().await;
        rig.disconnect_for(HOUR).await;
        let outcome = rig.begin_send(&job(&running), ANA, "hello").await;
        assert_eq!(rig.time(running.stop()).await, Duration::ZERO);
        let _running = rig.start().await;
        assert_eq!(outcome.all(), [Err(SendError::StillQueued)]);
        assert_eq!(rig.wire(), ["hello"]);
    }
}

#[tokio::test]
async fn a_send_during_the_close_is_not_said_to_be_queued() {
    let rig = Rig::new();
    let running = rig.start().await;
    *rig.line.latency.lock() = 2 * SECOND;
    let account = AccountId::default();
    let mut stopping = Box::pin(running.stop_account(&account));
    assert!(futures::poll!(stopping.as_mut()).is_pending());
    rig.sim.advance(SECOND).await;
    assert_eq!(rig.send(&job(&running), ANA, "hello").await, Err(SendError::NotRunning));
}

#[tokio::test]
async fn a_stop_ends_though_the_store_is_failing() {
    let rig = Rig::new();
    let running = rig.start().await;
    rig.sim.fail_store(Some(StoreFault::Everything));
    rig.say(ANA, &["one"]).await;
    assert!(rig.time(running.stop_within(SECOND)).await <= 31 * SECOND);
    assert!(rig.acked().is_empty());
    rig.sim.fail_store(None);
    let _running = rig.start().await;
    assert_eq!(rig.wire(), ["re one"]);
}

#[tokio::test]
async fn a_turn_whose_end_was_not_stored_does_not_swallow_later_messages() {
    let rig = Rig::with(json!({ "debounceMs": 1000 }));
    let running = rig.start().await;
    rig.say(ANA, &["slow"]).await;
    rig.sim.advance(SECOND).await;
    rig.say(ANA, &["next"]).await;
    // The turn ends while the store fails, and the stop comes before the write is tried again.
    rig.sim.advance(THINKING - SECOND).await;
    rig.sim.fail_store(Some(StoreFault::Writes));
    rig.sim.advance(SECOND).await;
    assert!(rig.notes(NoteCode::StoreFailed) > 0);
    rig.sim.fail_store(None);
    rig.run(running.stop_within(Duration::ZERO)).await;
    let _running = rig.start().await;
    rig.sim.advance(MINUTE).await;
    assert_eq!(rig.attempts(), ["slow#1", "slow#2", "next#1"]);
}
