//! What comes back about our own messages: receipts, late failures and echoes.

use serde_json::json;
use wa_channel::{
    Address, MessageId,
    TransportErrorKind::WindowClosed,
    hooks::{
        DeliveryStatus::{self, Delivered, Failed, Read, Sent},
        DropReason,
    },
    whatsapp::transport::{Receipt, TransportEvent},
};

use crate::rig::{ANA, JOB, Rig, SECOND, error, job, message};

async fn report(rig: &Rig, id: &MessageId, statuses: &[DeliveryStatus]) {
    for status in statuses {
        rig.phone.emit(TransportEvent::Receipt(match status {
            Failed => Receipt::failed(id.clone(), error(WindowClosed)),
            _ => Receipt::new(id.clone(), *status),
        }));
    }
    rig.sim.settle().await;
}

fn heard_by_job(rig: &Rig) -> Vec<DeliveryStatus> {
    rig.statuses.map(|event| {
        assert_eq!(event.context.session, Some(JOB.parse().unwrap()));
        event.status
    })
}

#[tokio::test]
async fn receipts_only_move_forward_even_across_a_restart() {
    for rig in Rig::both() {
        let running = rig.start().await;
        let id = rig.send(&job(&running), ANA, "hello").await.unwrap().ids.remove(0);
        report(&rig, &id, &[Delivered, Sent, Delivered]).await;
        let _running = rig.crash_and_start(running).await;
        report(&rig, &id, &[Sent, Delivered, Read, Failed, Delivered]).await;
        assert_eq!(heard_by_job(&rig), [Delivered, Read]);
    }
}

#[tokio::test]
async fn a_late_failure_reaches_the_session_and_is_not_erased() {
    for rig in Rig::both() {
        let running = rig.start().await;
        let id = rig.send(&job(&running), ANA, "hello").await.unwrap().ids.remove(0);
        report(&rig, &"NOT-OURS".parse().unwrap(), &[Read]).await;
        report(&rig, &id, &[Failed, Sent, Failed]).await;
        assert_eq!(heard_by_job(&rig), [Failed]);
        assert_eq!(rig.statuses.all()[0].error, Some(error(WindowClosed)));
    }
}

#[tokio::test]
async fn a_receipt_that_overtakes_the_answer_is_kept() {
    for rig in Rig::both() {
        let running = rig.start().await;
        *rig.line.latency.lock() = SECOND;
        let outcome = rig.begin_send(&job(&running), ANA, "hello").await;
        let id = rig.wire_ids().remove(0);
        report(&rig, &id, &[Read, Delivered]).await;
        assert!(outcome.all().is_empty());
        rig.sim.advance(SECOND).await;
        report(&rig, &id, &[Sent, Delivered]).await;
        assert_eq!(heard_by_job(&rig), [Read]);
    }
}

#[tokio::test]
async fn an_echo_starts_no_turn_before_the_answer_or_after_a_restart() {
    let typed_by_us = |id: &str| {
        let mut message = message(id, ANA, "done");
        message.from_me = true;
        [message]
    };
    for rig in Rig::both_with(json!({ "selfChatMode": true })) {
        rig.phone.link_as(ANA.parse::<Address>().unwrap());
        let running = rig.start().await;
        *rig.line.latency.lock() = SECOND;
        let outcome = rig.begin_send(&job(&running), ANA, "done").await;
        let id = rig.wire_ids().remove(0);
        rig.receive(typed_by_us(id.as_str())).await;
        assert!(outcome.all().is_empty());
        rig.sim.advance(SECOND).await;
        let _running = rig.crash_and_start(running).await;
        rig.receive(typed_by_us(id.as_str())).await;
        assert_eq!(rig.drops(), [DropReason::OwnMessage; 2]);
        rig.receive(typed_by_us("FROM-THE-PHONE")).await;
        assert_eq!(rig.attempts(), ["done#1"]);
    }
}
