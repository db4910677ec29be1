//! Sends keep to the declared and the configured rates, and first contacts to their cap.

use serde_json::json;
use wa_channel::{
    Running, SendError,
    TransportErrorKind::{Restricted, Retryable},
    actions::RefusalReason,
    hooks::NoteCode,
    runtime::Clock,
    sim::SendFault,
    whatsapp::transport::{Capabilities, Pacing, Rate},
};

use crate::rig::{ANA, BEN, HOUR, MINUTE, Rig, SECOND, error, job, number};

async fn write_to_new_numbers(rig: &Rig, running: &Running, count: usize) {
    for nth in 0..count {
        rig.begin_send(&job(running), &number(nth), "hello").await;
    }
}

async fn assert_held(rig: &Rig, running: &Running, to: &str) {
    let refusal = rig.send(&job(running), to, "hello").await.unwrap_err().refusal();
    assert_eq!(refusal, Some(RefusalReason::FirstContactLimit));
}

#[tokio::test]
async fn a_chat_keeps_to_the_declared_rate_and_holds_up_no_other() {
    for rig in Rig::both() {
        let mut pacing = Pacing::NONE;
        pacing.per_chat = Some(Rate { messages: 2, per: 10 * SECOND });
        rig.phone.set_capabilities(Capabilities::builder().pacing(pacing).build());
        let _running = rig.start().await;
        rig.say(ANA, &["1", "2", "3", "4"]).await;
        rig.say(BEN, &["other"]).await;
        assert_eq!(rig.wire(), ["re 1", "re 2", "re other"]);
        for sent in [4, 5] {
            rig.sim.advance(4 * SECOND).await;
            assert_eq!(rig.wire().len(), sent - 1);
            rig.sim.advance(SECOND).await;
            assert_eq!(rig.wire().len(), sent);
        }
    }
}

#[tokio::test]
async fn an_account_keeps_to_the_configured_rate_over_all_chats() {
    for rig in Rig::both_with(json!({ "pacing": { "perAccountPerMinute": 2 } })) {
        let running = rig.start().await;
        write_to_new_numbers(&rig, &running, 6).await;
        for sent in [2, 4, 6] {
            assert_eq!(rig.wire().len(), sent);
            rig.sim.advance(MINUTE).await;
        }
    }
}

#[tokio::test]
async fn first_contacts_are_capped_for_a_day_and_known_chats_are_not() {
    for rig in Rig::both() {
        rig.phone.set_capabilities(Capabilities::default());
        let running = rig.start().await;
        write_to_new_numbers(&rig, &running, 50).await;
        assert_eq!(rig.wire().len(), 20);
        let running = rig.crash_and_start(running).await;
        assert_held(&rig, &running, BEN).await;
        rig.say(ANA, &["hello"]).await;
        for known in [ANA, &number(0)] {
            rig.send(&job(&running), known, "again").await.unwrap();
        }
        rig.sim.advance(24 * HOUR).await;
        rig.send(&job(&running), BEN, "hello").await.unwrap();
    }
}

#[tokio::test]
async fn a_restriction_is_not_retried_and_holds_first_contacts_until_its_end() {
    for rig in Rig::both() {
        let running = rig.start().await;
        let (cause, end) = (error(Restricted).retry_after(HOUR), rig.sim.clock().now() + HOUR);
        rig.say(ANA, &["hello"]).await;
        rig.phone.fail_sends(vec![SendFault::Refuse(cause.clone()); 2]);
        for to in [&number(0), ANA] {
            let outcome = rig.send(&job(&running), to, "hello").await;
            assert_eq!(outcome, Err(SendError::Failed(cause.clone())));
        }
        let running = rig.crash_and_start(running).await;
        assert_eq!(running.health()[0].first_contacts_held_until, Some(end));
        assert_held(&rig, &running, BEN).await;
        rig.send(&job(&running), ANA, "known").await.unwrap();
        rig.sim.advance(HOUR).await;
        rig.send(&job(&running), BEN, "new").await.unwrap();
        assert_eq!(rig.wire(), ["re hello", "known", "new"]);
        assert_eq!(rig.notes(NoteCode::Restricted), 1);
    }
}

#[tokio::test]
async fn a_new_number_is_looked_up_before_it_is_written_to() {
    let rig = Rig::with(json!({ "pacing": { "firstContactsPerDay": 1 } }));
    let running = rig.start().await;
    *rig.line.lookup_fault.lock() = Some(error(Retryable));
    rig.phone.register_number(ANA.parse().unwrap(), None);
    assert!(matches!(rig.send(&job(&running), ANA, "nobody").await, Err(SendError::Failed(_))));
    rig.send(&job(&running), BEN, "somebody").await.unwrap();
    assert_held(&rig, &running, &number(0)).await;
    assert_eq!(rig.wire(), ["somebody"]);
}

#[tokio::test]
async fn a_restriction_holds_the_first_contacts_that_wait_and_the_one_that_met_it() {
    for rig in Rig::both_with(json!({ "pacing": { "perAccountPerMinute": 1 } })) {
        let running = rig.start().await;
        write_to_new_numbers(&rig, &running, 5).await;
        rig.phone.fail_sends([SendFault::Refuse(error(Restricted))]);
        rig.sim.advance(HOUR).await;
        assert_eq!(rig.wire().len(), 1);
        for nth in 1..5 {
            assert_held(&rig, &running, &number(nth)).await;
        }
    }
}

#[tokio::test]
async fn sends_that_waited_out_a_reconnect_still_keep_to_the_rate() {
    for rig in Rig::both_with(json!({ "pacing": { "perAccountPerMinute": 1 } })) {
        let running = rig.start().await;
        write_to_new_numbers(&rig, &running, 4).await;
        rig.disconnect_for(5 * MINUTE).await;
        rig.sim.advance(5 * MINUTE).await;
        for sent in [2, 3, 4] {
            assert_eq!(rig.wire().len(), sent);
            rig.sim.advance(MINUTE).await;
        }
    }
}
