//! What is sent leaves in order, once, and is reported as it went.

use serde_json::json;
use wa_channel::{
    SendError,
    TransportErrorKind::{LoggedOut, Permanent, Retryable},
    actions::RefusalReason,
    sim::{SendFault, StoreFault},
};

use crate::{
    doubles::Ids,
    rig::{ANA, BEN, HOUR, MINUTE, Rig, SECOND, error, job, refuse},
};

const CHUNKS: [&str; 3] = ["first part", "second part", "third part"];
const LONG: &str = "first part\n\nsecond part\n\nthird part";

/// Rigs on which [`LONG`] leaves as [`CHUNKS`], and the second of them meets `fault`.
fn failing_second_chunk(fault: SendFault) -> impl Iterator<Item = Rig> {
    Rig::both_with(json!({ "textChunkLimit": 16 }))
        .inspect(move |rig| rig.phone.fail_sends([SendFault::None, fault.clone()]))
}

#[tokio::test]
async fn a_send_resumes_at_the_chunk_that_failed() {
    for rig in failing_second_chunk(refuse(Retryable)) {
        let running = rig.start().await;
        let sent = rig.send(&job(&running), ANA, LONG).await.unwrap();
        assert_eq!(rig.wire(), CHUNKS);
        assert_eq!(sent.ids, rig.wire_ids());
        rig.assert_bound_to_job(&sent.ids).await;
    }
}

#[tokio::test]
async fn a_send_resumes_at_the_chunk_that_failed_after_a_crash() {
    for rig in failing_second_chunk(refuse(Retryable)) {
        let running = rig.start().await;
        rig.begin_send(&job(&running), ANA, LONG).await;
        let _running = rig.crash_and_start(running).await;
        assert_eq!(rig.wire(), CHUNKS);
        assert_eq!(rig.reports.map(|report| report.result.clone()), [Ok(rig.wire_ids().into())]);
    }
}

#[tokio::test]
async fn a_partial_send_lists_and_binds_what_was_accepted() {
    for rig in failing_second_chunk(refuse(Permanent)) {
        let running = rig.start().await;
        let outcome = rig.send(&job(&running), ANA, LONG).await;
        let Err(SendError::Partial { sent, cause }) = outcome else { panic!("{outcome:?}") };
        assert_eq!((&sent, cause.kind), (&rig.wire_ids(), Permanent));
        assert_eq!(rig.wire(), CHUNKS[..1]);
        rig.assert_bound_to_job(&sent).await;
    }
}

/// After doubt about the second chunk, it is repeated under our id or else reported as unknown.
fn assert_doubt_resolved(rig: &Rig) {
    let (ids, reports) = (rig.wire_ids(), rig.reports.map(|report| report.result.clone()));
    match (rig.ids, &reports[..]) {
        (Ids::Ours, [Ok(sent)]) => {
            assert_eq!(ids, [0, 1, 1, 2].map(|part| sent.ids[part].clone()));
        }
        (Ids::Servers, [Err(SendError::Unknown { sent, .. })]) => {
            assert_eq!(rig.wire(), CHUNKS[..2]);
            assert_eq!(sent[..], ids[..1]);
        }
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_lost_answer_is_retried_under_the_same_id_or_reported_as_unknown() {
    for rig in [SendFault::LoseAnswer, SendFault::Hang].into_iter().flat_map(failing_second_chunk) {
        let running = rig.start().await;
        let outcome = rig.send(&job(&running), ANA, LONG).await;
        let _running = rig.crash_and_start(running).await;
        assert_doubt_resolved(&rig);
        assert_eq!(outcome, rig.reports.all()[0].result);
    }
}

#[tokio::test]
async fn a_crash_during_a_send_is_treated_as_a_lost_answer() {
    for rig in failing_second_chunk(SendFault::Hang) {
        let running = rig.start().await;
        rig.begin_send(&job(&running), ANA, LONG).await;
        let _running = rig.crash_and_start(running).await;
        assert_doubt_resolved(&rig);
    }
}

#[tokio::test]
async fn a_reply_of_unknown_outcome_is_not_sent_by_the_next_attempt() {
    let rig = Rig::on(Ids::Servers, &json!({}));
    let _running = rig.start().await;
    rig.phone.fail_sends([SendFault::LoseAnswer]);
    rig.say(ANA, &["one", "two"]).await;
    rig.sim.advance(HOUR).await;
    assert_eq!(rig.wire(), ["re one", "re two"]);
}

#[tokio::test]
async fn a_failure_on_the_wire_is_told_apart_from_a_refusal() {
    for rig in Rig::both_with(json!({ "sendTo": [ANA] })) {
        let running = rig.start().await;
        rig.phone.fail_sends([refuse(Permanent)]);
        let failed = rig.send(&job(&running), ANA, "hello").await;
        assert!(matches!(failed, Err(SendError::Failed(cause)) if cause.kind == Permanent));
        let refused = rig.send(&job(&running), BEN, "hello").await.unwrap_err();
        assert_eq!(refused.refusal(), Some(RefusalReason::TargetNotAllowed));
        assert!(rig.wire().is_empty());
    }
}

#[tokio::test]
async fn a_retry_holds_up_its_own_chat_only() {
    for rig in Rig::both() {
        let running = rig.start().await;
        rig.phone.fail_sends([refuse(Retryable)]);
        for (to, text) in [(ANA, "one"), (ANA, "two"), (BEN, "other")] {
            rig.begin_send(&job(&running), to, text).await;
        }
        assert_eq!(rig.wire(), ["other"]);
        rig.sim.advance(MINUTE).await;
        assert_eq!(rig.wire(), ["other", "one", "two"]);
    }
}

#[tokio::test]
async fn sends_wait_out_a_reconnect_in_order_until_their_deadline() {
    for rig in Rig::both() {
        let running = rig.launch(rig.builder().send_deadline(2 * MINUTE)).await;
        rig.disconnect_for(3 * MINUTE).await;
        let expired = rig.begin_send(&job(&running), ANA, "too early").await;
        rig.sim.advance(2 * MINUTE).await;
        assert!(matches!(expired.all()[..], [Err(SendError::Failed(_))]));
        for text in CHUNKS {
            rig.begin_send(&job(&running), ANA, text).await;
        }
        assert_eq!((rig.wire().len(), running.health()[0].busy_chats), (0, 1));
        rig.sim.advance(MINUTE).await;
        assert_eq!(rig.wire(), CHUNKS);
    }
}

#[tokio::test]
async fn a_send_that_expires_while_the_host_is_down_is_reported_and_not_sent() {
    for rig in Rig::both() {
        let running = rig.start().await;
        rig.disconnect_for(MINUTE).await;
        rig.begin_send(&job(&running), ANA, "good morning").await;
        rig.crash(running).await;
        rig.sim.advance(HOUR).await;
        let _running = rig.start().await;
        assert!(matches!(rig.reports.all()[0].result, Err(SendError::Failed(_))));
        assert!(rig.wire().is_empty());
    }
}

#[tokio::test]
async fn a_send_is_reported_only_once_it_is_bound() {
    for rig in Rig::both() {
        let running = rig.start().await;
        rig.sim.fail_store(Some(StoreFault::Bindings));
        let outcome = rig.begin_send(&job(&running), ANA, "hello").await;
        rig.sim.advance(MINUTE).await;
        assert!(outcome.all().is_empty() && rig.reports.all().is_empty());
        rig.sim.fail_store(None);
        let _running = rig.crash_and_start(running).await;
        assert_eq!(rig.wire(), ["hello"]);
        assert_eq!(rig.reports.all()[0].result, Ok(rig.wire_ids().into()));
        rig.assert_bound_to_job(&rig.wire_ids()).await;
    }
}

#[tokio::test]
async fn a_send_that_cannot_be_stored_fails_and_does_not_block_its_chat() {
    let rig = Rig::new();
    let running = rig.start().await;
    rig.sim.fail_store(Some(StoreFault::Writes));
    assert!(matches!(rig.send(&job(&running), ANA, "one").await, Err(SendError::Store(_))));
    rig.sim.fail_store(None);
    rig.send(&job(&running), ANA, "two").await.unwrap();
    assert_eq!(rig.wire(), ["two"]);
}

#[tokio::test]
async fn a_caller_that_gives_up_neither_withdraws_its_send_nor_blocks_the_chat() {
    for (polls, rig) in (1..4).flat_map(|polls| Rig::both().map(move |rig| (polls, rig))) {
        let running = rig.start().await;
        let session = job(&running);
        *rig.line.latency.lock() = SECOND;
        let mut abandoned = Box::pin(session.send(ANA, "abandoned"));
        for poll in 0..polls {
            if poll > 0 {
                rig.sim.settle().await;
            }
            assert!(futures::poll!(abandoned.as_mut()).is_pending());
        }
        drop(abandoned);
        rig.send(&session, ANA, "next").await.unwrap();
        assert_eq!(rig.wire(), ["abandoned", "next"]);
        assert_eq!(rig.reports.map(|report| report.result.is_ok()), [true, true]);
    }
}

#[tokio::test]
async fn a_first_contact_whose_lookup_was_retried_is_bound() {
    for rig in Rig::both() {
        let running = rig.start().await;
        *rig.line.lookup_fault.lock() = Some(error(Retryable));
        let sent = rig.send(&job(&running), ANA, "hello").await.unwrap();
        rig.assert_bound_to_job(&sent.ids).await;
    }
}

#[tokio::test]
async fn a_send_that_finds_the_account_logged_out_leaves_once_it_is_linked_again() {
    for rig in Rig::both() {
        let running = rig.start().await;
        rig.phone.fail_sends([refuse(LoggedOut)]);
        let outcome = rig.begin_send(&job(&running), ANA, "hello").await;
        assert_eq!(outcome.all(), [Err(SendError::StillQueued)]);
        rig.run(running.start_account(&Default::default())).await.unwrap();
        rig.sim.settle().await;
        assert_eq!(rig.wire(), ["hello"]);
    }
}
