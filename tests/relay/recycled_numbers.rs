//! A phone number passes to another person.

use serde_json::json;
use wa_channel::whatsapp::transport::TransportEvent;

use crate::harness::{assert_has, parse};
use crate::pairing::{code_of, pairing};
use crate::stage::{Exit, OTHER_STRANGER, STRANGER_LID, Stage, relayed};
use crate::wire::{ANA, ANA_LID, ANA_SESSION, MAIN_SESSION, OWNER, STRANGER, Wire, dm};

const NEW_LID: &str = "900000000000077@lid";
const NEW_SESSION: &str = "agent:main:whatsapp:dm:900000000000077@lid";
const OWNER_LID: &str = "900000000000001@lid";

async fn session_of(stage: &Stage, message: Wire) -> String {
    stage.turn(message).await.session_key().to_string()
}

#[tokio::test]
async fn the_next_holder_gets_neither_the_session_nor_the_kept_messages() {
    let mut stage = Stage::new(json!({ "takeoverMinutes": 60 })).await;
    assert_eq!(session_of(&stage, dm(ANA_LID, "a").alias(ANA)).await, ANA_SESSION);
    stage.receive([dm(ANA, "a secret").by_us()]).await;
    stage.admin().resume(&Default::default(), &parse(ANA)).await.unwrap();
    let turn = stage.turn(dm(NEW_LID, "b").alias(ANA)).await;
    assert_eq!((turn.session_key().as_str(), turn.history().len()), (NEW_SESSION, 0));
    assert_eq!(stage.note_codes(), ["contact.number_moved"]);
    stage.restart(Exit::Abrupt).await;
    assert_eq!(session_of(&stage, dm(ANA, "c")).await, NEW_SESSION);
}

#[tokio::test]
async fn a_number_that_its_holder_has_left_is_not_theirs_when_it_comes_back_into_use() {
    let stage = Stage::new(json!({ "allowFrom": ["*"] })).await;
    stage.turn(dm(ANA_LID, "a").alias(ANA)).await;
    stage.admin().pause(&Default::default(), &parse(ANA)).await.unwrap();
    assert_eq!(stage.fate(dm(ANA_LID, "b").alias(OTHER_STRANGER)).await, "paused");
    stage.admin().resume(&Default::default(), &parse(ANA)).await.unwrap();
    assert_eq!(session_of(&stage, dm(NEW_LID, "c").alias(ANA)).await, NEW_SESSION);
}

#[tokio::test]
async fn the_next_holder_must_be_approved_afresh() {
    let stage = pairing().await;
    let code = code_of(&stage, STRANGER).await;
    stage.say(OWNER, &format!("/approve {code}")).await;
    assert_eq!(stage.fate(dm(STRANGER_LID, "a").alias(STRANGER)).await, "turn");
    assert_eq!(stage.fate(dm(NEW_LID, "b").alias(STRANGER)).await, "pairing");
    stage.admin().approve(&Default::default(), &parse(STRANGER)).await.unwrap();
    assert_eq!(session_of(&stage, dm(STRANGER, "c")).await, NEW_SESSION);
}

#[tokio::test]
async fn the_next_holder_of_an_owners_number_is_no_owner_unless_listed() {
    for (owners, is_owner) in [(json!([OWNER]), false), (json!([OWNER, NEW_LID]), true)] {
        let stage = Stage::new(relayed(json!({ "owners": owners }))).await;
        assert_eq!(session_of(&stage, dm(OWNER_LID, "a").alias(OWNER)).await, MAIN_SESSION);
        assert_eq!(stage.turn(dm(NEW_LID, "b").alias(OWNER)).await.is_trusted(), is_owner);
        stage.say(STRANGER, "for the owner only").await;
        assert_eq!(stage.texts(OWNER).concat().contains("for the owner only"), is_owner);
    }
}

#[tokio::test]
async fn the_next_holder_of_the_only_listed_number_does_not_get_main() {
    let stage = Stage::new(json!({ "owners": null, "allowFrom": [ANA] })).await;
    assert_eq!(session_of(&stage, dm(ANA_LID, "a").alias(ANA)).await, MAIN_SESSION);
    assert_eq!(session_of(&stage, dm(NEW_LID, "b").alias(ANA)).await, NEW_SESSION);
}

#[tokio::test]
async fn a_reply_to_the_last_holder_is_not_sent_to_the_next() {
    let stage = Stage::relay().await;
    stage.receive([dm(STRANGER, "Is the bike for sale?").alias(STRANGER_LID)]).await;
    let old_card = stage.last_id(OWNER);
    stage.receive([dm(STRANGER, "Who is this?").alias(NEW_LID)]).await;
    let new_card = stage.last_id(OWNER);
    assert_has(stage.answer(&old_card, "/send").await, "closed");
    stage.answer(&new_card, "/send").await;
    assert_eq!(stage.texts(STRANGER), ["draft 2"]);
}

#[tokio::test]
async fn neither_an_import_nor_another_kind_of_id_is_a_change_of_hands() {
    let stage = Stage::new(json!({})).await;
    stage.turn(dm(ANA_LID, "a").alias(ANA)).await;
    let mut imported = dm(NEW_LID, "last year").alias(ANA).parsed();
    imported.imported = true;
    stage.phone.receive([imported]);
    stage.sim.settle().await;
    assert_eq!(stage.fate(dm(NEW_LID, "b")).await, "not-allowed");
    stage.phone.emit(TransportEvent::Alias { hidden: parse("US.1555000002"), phone: parse(ANA) });
    assert_eq!(session_of(&stage, dm(ANA, "c")).await, ANA_SESSION);
    assert_eq!(stage.note_codes(), [""; 0]);
}
