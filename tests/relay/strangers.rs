//! Who is relayed, and how little a relayed stranger can see or do.

use serde_json::json;
use wa_channel::hooks::{Reacted, Relayed};

use crate::harness::{HOUR, assert_has, epoch, file, record, verdict};
use crate::stage::{OTHER_STRANGER, RELAY_SESSION, STRANGER_LID, Stage, reaction, relayed};
use crate::wire::{
    ANA, ANA_SESSION, JOB_SESSION, MAIN_SESSION, ME, OWNER, STRANGER, dm, with_content,
};

#[test]
fn the_relay_needs_an_owner() {
    let config = file(relayed(json!({ "owners": [] }))).to_string().parse::<wa_channel::Config>();
    assert_has(config.unwrap_err(), "owners");
}

#[tokio::test]
async fn a_stranger_notices_nothing_under_any_policy() {
    for policy in ["allowlist", "pairing", "open"] {
        let ack = json!({ "emoji": "👀", "direct": true });
        let keys = json!({ "dmPolicy": policy, "allowFrom": ["*"], "ackReaction": ack });
        let stage = Stage::new(relayed(keys)).await;
        let relayed = record::<Relayed>(&stage.hooks);
        stage.card().await;
        assert_eq!(relayed.only().context.session.unwrap().as_str(), RELAY_SESSION);
        assert_eq!(stage.texts(OWNER).len(), 1);
        stage.assert_untouched(STRANGER);
    }
}

#[tokio::test]
async fn nobody_is_relayed_while_direct_messages_are_disabled() {
    let stage = Stage::new(relayed(json!({ "dmPolicy": "disabled" }))).await;
    assert_eq!(stage.fate(dm(STRANGER, "hi")).await, "disabled");
    assert!(stage.phone.sent().is_empty());
}

#[tokio::test]
async fn owners_and_direct_numbers_bypass_the_relay() {
    let stage = Stage::relay().await;
    for (name, session) in [(OWNER, MAIN_SESSION), (ANA, ANA_SESSION)] {
        assert_eq!(stage.turn(dm(name, "hi")).await.session_key().as_str(), session);
        assert_eq!(stage.texts(name), ["re: hi"]);
    }
    assert!(stage.cards().await.is_empty());
}

#[tokio::test]
async fn a_strangers_reactions_edits_and_deletions_are_dropped() {
    let stage = Stage::relay().await;
    let reactions = record::<Reacted>(&stage.hooks);
    let card = stage.card().await;
    assert_eq!(stage.fate(reaction(STRANGER, &card, "👍")).await, "not-allowed");
    let edit = json!({ "conversation": "changed" });
    for mut change in [json!({ "type": 0 }), json!({ "type": 14, "editedMessage": edit })] {
        change["key"] = json!({ "id": "M1" });
        let message = with_content(STRANGER, json!({ "protocolMessage": change }));
        assert_eq!(stage.fate(message).await, "not-allowed");
    }
    assert!(reactions.take().is_empty());
    stage.assert_untouched(STRANGER);
}

#[tokio::test]
async fn neither_the_owners_turn_nor_host_code_may_write_to_a_stranger() {
    let stage = Stage::relay().await;
    stage.card().await;
    let turn = stage.turn(dm(OWNER, "tell them yes")).await;
    let action = wa_channel::Action::text("yes").to(STRANGER);
    assert_eq!(verdict(turn.perform(action.clone()).await), "target-not-allowed");
    assert_eq!(verdict(stage.session(JOB_SESSION).perform(action).await), "target-not-allowed");
}

#[tokio::test]
async fn a_stranger_never_follows_a_binding() {
    let keys = json!({ "sendTo": ["*"], "threadBindings": { "enabled": true } });
    let stage = Stage::new(relayed(keys)).await;
    stage.session(JOB_SESSION).send(STRANGER, "Your parcel is here").await.unwrap();
    let turn = stage.turn(dm(STRANGER, "thanks").quoting(&stage.last_id(STRANGER))).await;
    assert_eq!(turn.session_key().as_str(), MAIN_SESSION);
    assert_eq!(stage.texts(STRANGER).len(), 1);
}

#[tokio::test]
async fn the_reply_goes_to_the_name_that_the_stranger_wrote_under() {
    let stage = Stage::relay().await;
    stage.receive([dm(STRANGER_LID, "hi").alias(STRANGER)]).await;
    assert_has(stage.last_text(OWNER), STRANGER);
    stage.answer(&stage.last_id(OWNER), "/send").await;
    assert_eq!(stage.texts(STRANGER_LID), ["draft 1"]);
    stage.assert_untouched(STRANGER);
}

#[tokio::test]
async fn a_stranger_with_no_number_is_relayed() {
    let stage = Stage::relay().await;
    stage.say(STRANGER_LID, "hi").await;
    assert_has(stage.answer(&stage.last_id(OWNER), "/send").await, STRANGER_LID);
    assert_eq!(stage.texts(STRANGER_LID), ["draft 1"]);
}

#[tokio::test]
async fn linking_a_personal_number_writes_to_none_of_those_who_were_waiting() {
    let friends: Vec<_> = (10..31).map(|n| format!("+155500001{n}")).collect();
    for keys in [json!({}), json!({ "dmPolicy": "pairing" })] {
        let stage = Stage::new(keys).await;
        let ages = [HOUR, HOUR * 72].into_iter().cycle();
        let backlog = friends.iter().zip(ages).map(|(name, age)| dm(name, "hi").at(epoch() - age));
        stage.receive(backlog).await;
        friends.iter().for_each(|name| stage.assert_untouched(name));
        assert!(stage.phone.sent().is_empty());
        assert_eq!(stage.drops.take().len(), friends.len());
        let status = stage.admin().status().await.unwrap().remove(0);
        assert!(status.recent_drops.iter().any(|drop| drop.from == friends[20]));
    }
}

#[tokio::test]
async fn an_owner_on_their_own_number_answers_cards_in_the_self_chat() {
    let stage = Stage::new(relayed(json!({ "owners": [ME] }))).await;
    stage.say(STRANGER, "hi").await;
    let first = stage.last_id(ME);
    let echo = dm(ME, &stage.last_text(ME)).id(&first).by_us();
    assert_eq!(stage.fate(echo).await, "own-message");
    stage.say(OTHER_STRANGER, "hi").await;
    let second = stage.last_id(ME);
    stage.receive([dm(ME, "/send Yes").quoting(&first).by_us()]).await;
    stage.receive([reaction(ME, &second, "👍").by_us()]).await;
    assert_eq!(stage.texts(STRANGER), ["Yes"]);
    assert_eq!(stage.texts(OTHER_STRANGER), ["draft 2"]);
}
