//! One person under several names.

use serde_json::json;
use wa_channel::Action;
use wa_channel::whatsapp::transport::TransportEvent;

use crate::harness::{Rig, assert_has, parse};
use crate::wire::*;

#[tokio::test]
async fn a_hidden_id_is_admitted_by_its_phone_number_and_the_pair_is_kept() {
    for field in ["remoteJidAlt", "senderPn"] {
        let mut rig = Rig::new(json!({})).await;
        let turn = rig.turn(dm("900000000000002:3@lid", "hi").key(field, jid(ANA))).await;
        assert_eq!(turn.session_key(), ANA_SESSION);
        turn.reply("hello").await.unwrap();
        assert_eq!(rig.phone.sent()[0].chat.jid(), ANA_LID);
        rig.restart(json!({})).await;
        assert_eq!(rig.session_of(dm(ANA_LID, "again")).await, ANA_SESSION);
    }
}

#[tokio::test]
async fn a_pair_is_learnt_from_a_group_or_from_the_transport() {
    for field in [Some("participantAlt"), Some("participantPn"), None] {
        let rig = Rig::new(json!({})).await;
        match field {
            Some(field) => rig.receive([in_group(ANA_LID, "hi").key(field, jid(ANA))]).await,
            None => {
                rig.phone.emit(TransportEvent::Alias { hidden: parse(ANA_LID), phone: parse(ANA) })
            }
        }
        assert_eq!(rig.session_of(dm(ANA_LID, "hi")).await, ANA_SESSION);
    }
}

#[tokio::test]
async fn hidden_digits_and_display_names_never_match_an_allowlist() {
    let rig = Rig::new(json!({})).await;
    rig.receive([dm("15550000002@lid", "hi").field("pushName", ANA)]).await;
    let dropped = rig.drops.only();
    assert_eq!(dropped.reason.to_string(), "not-allowed");
    assert_has(dropped.detail.unwrap(), "identity unresolved");
}

#[tokio::test]
async fn the_sender_fields_of_our_own_message_do_not_name_the_contact() {
    let rig = Rig::new(json!({"owners": [ME]})).await;
    rig.receive([dm(ANA_LID, "hi").by_us().key("senderPn", jid(ME))]).await;
    assert_eq!(rig.fate(dm(ANA_LID, "hi")).await, "own-message and not-allowed");
}

#[tokio::test]
async fn a_sender_with_no_number_is_answered_at_their_id() {
    for id in [ANA_LID, "US.1555000000000009"] {
        let rig = Rig::new(json!({"dmPolicy": "open", "allowFrom": ["*"]})).await;
        let turn = rig.hold(dm(id, "hi")).await;
        turn.reply("hello").await.unwrap();
        assert_eq!(turn.session_key().as_str(), format!("agent:main:whatsapp:dm:{id}"));
        assert_eq!(rig.phone.sent()[0].chat.jid(), id);
    }
}

#[tokio::test]
async fn one_person_keeps_their_first_session_and_one_queue_under_both_names() {
    for (first, second) in [(ANA, ANA_LID), (ANA_LID, ANA)] {
        let rig = Rig::new(json!({"allowFrom": ["*"]})).await;
        let running = rig.hold(dm(first, "one")).await;
        let session = running.session_key().clone();
        assert_eq!(rig.fate(dm(second, "two").id("M2").alias(first)).await, "");
        assert_eq!(rig.fate(dm(first, "two").id("M2")).await, "duplicate");
        drop(running);
        rig.sim.settle().await;
        assert_eq!(rig.agent.turns.only().session_key(), &session);
    }
}

#[tokio::test]
async fn national_variants_match_and_sends_keep_the_wires_form() {
    for (listed, wire) in [
        ("+55 31 9 9555 0002", "+553195550002"),
        ("+52 55 5550 0002", "+5215555500002"),
        ("+54 11 5550 0002", "+5491155500002"),
    ] {
        let rig = Rig::new(json!({"allowFrom": [listed]})).await;
        let turn = rig.turn(dm(wire, "hi")).await;
        assert_eq!(rig.job(Action::text("hello").to(listed)).await, "sent");
        assert_eq!(rig.phone.sent()[0].chat.to_string(), wire);
        assert_eq!(rig.session_of(dm(listed, "again")).await, turn.session_key().as_str());
    }
}

#[tokio::test]
async fn a_brazilian_landline_is_not_the_mobile_with_a_nine() {
    let rig = Rig::new(json!({"allowFrom": ["+55 31 9 3555 0002"]})).await;
    assert_eq!(rig.fate(dm("+553135550002", "hi")).await, "not-allowed");
}

#[tokio::test]
async fn the_hosted_form_of_a_name_is_the_same_person() {
    for (name, hosted) in [(ANA, "15550000002@hosted"), (ANA_LID, "900000000000002@hosted.lid")] {
        let rig = Rig::new(json!({"allowFrom": ["*"]})).await;
        assert_eq!(rig.session_of(dm(hosted, "a")).await, rig.session_of(dm(name, "b")).await);
    }
}

#[tokio::test]
async fn two_sessions_become_the_first_once_their_names_are_paired() {
    let rig = Rig::new(json!({"allowFrom": ["*"]})).await;
    let first = rig.session_of(dm(ANA_LID, "a")).await;
    assert_eq!(rig.session_of(dm(ANA, "b")).await, ANA_SESSION);
    for message in [dm(ANA, "c").alias(ANA_LID), dm(ANA_LID, "d"), dm(ANA, "e")] {
        assert_eq!(rig.session_of(message).await, first);
    }
}

#[tokio::test]
async fn a_hidden_id_that_moves_to_another_number_leaves_the_old_ones_rights() {
    let rig = Rig::new(json!({})).await;
    assert_eq!(rig.session_of(dm(ANA_LID, "a").alias(OWNER)).await, MAIN_SESSION);
    assert_eq!(rig.fate(dm(ANA_LID, "b").alias(STRANGER)).await, "not-allowed");
}

#[tokio::test]
async fn a_recycled_number_does_not_bring_its_new_holders_rights_to_the_old_one() {
    let rig = Rig::new(json!({})).await;
    rig.turn(dm(ANA_LID, "a").alias(ANA)).await;
    rig.turn(dm("900000000000077@lid", "b").alias(ANA)).await;
    assert_eq!(rig.fate(dm(ANA_LID, "c")).await, "not-allowed");
}
