//! The owner steps into a chat from the phone.

use serde_json::json;
use wa_channel::hooks::MessageSent;

use crate::harness::{HOUR, SECOND, epoch, record, verdict};
use crate::stage::{Exit, Mood, Stage, reaction};
use crate::wire::{ANA, ANA_LID, BEN, OWNER, dm};

async fn stage() -> Stage {
    Stage::new(json!({ "takeoverMinutes": 60 })).await
}

#[tokio::test]
async fn stepping_in_stops_the_reply_under_way_and_keeps_both_sides_as_context() {
    for (writes_as, answered_as) in [(ANA, ANA_LID), (ANA_LID, ANA)] {
        let mut stage = stage().await;
        let outcomes = record::<MessageSent>(&stage.hooks);
        stage.set_mood(Mood::Hangs).await;
        stage.receive([dm(writes_as, "hi").alias(answered_as)]).await;
        stage.receive([dm(answered_as, "It's me").by_us()]).await;
        stage.set_mood(Mood::Helpful).await;
        assert_eq!(verdict(outcomes.only().result), "paused");

        stage.restart(Exit::Abrupt).await;
        stage.sim.advance(HOUR - SECOND).await;
        assert_eq!(stage.fate(dm(writes_as, "Oh, hello")).await, "paused");
        assert!(stage.phone.sent().is_empty());
        assert_eq!(stage.fate(dm(BEN, "hi")).await, "turn");

        stage.sim.advance(SECOND).await;
        let turn = stage.turn(dm(writes_as, "Still there?")).await;
        let history: Vec<_> = turn.history().iter().map(|message| message.body()).collect();
        assert_eq!(history, ["It's me", "Oh, hello"]);
    }
}

#[tokio::test]
async fn echoes_reactions_and_old_messages_pause_nothing() {
    let stage = stage().await;
    stage.say(ANA, "hi").await;
    let echo = dm(ANA, "re: hi").id(&stage.last_id(ANA));
    let old = dm(ANA, "yesterday").at(epoch() - HOUR);
    for own in [echo, reaction(ANA, "M1", "👍"), old] {
        assert_eq!(stage.fate(own.by_us()).await, "own-message");
        assert_eq!(stage.fate(dm(ANA, "hi")).await, "turn");
    }
}

#[tokio::test]
async fn zero_minutes_never_pauses() {
    let stage = Stage::new(json!({ "takeoverMinutes": 0 })).await;
    stage.receive([dm(ANA, "It's me").by_us()]).await;
    assert_eq!(stage.fate(dm(ANA, "hi")).await, "turn");
}

#[tokio::test]
async fn a_resume_ends_it_and_a_redelivery_does_not_bring_it_back() {
    let stage = stage().await;
    let typed = dm(ANA, "It's me").by_us();
    stage.receive([typed.clone(), dm(OWNER, "/resume +15550000002"), typed]).await;
    assert_eq!(stage.fate(dm(ANA, "hi")).await, "turn");
}

#[tokio::test]
async fn the_longer_pause_holds_when_two_names_turn_out_to_be_one_person() {
    for (paused, typed_to) in [(ANA, ANA_LID), (ANA_LID, ANA)] {
        let stage = stage().await;
        stage.say(OWNER, &format!("/pause {paused}")).await;
        stage.receive([dm(typed_to, "It's me").by_us(), dm(ANA_LID, "hi").alias(ANA)]).await;
        stage.receive([dm(typed_to, "Me again").by_us()]).await;
        stage.sim.advance(HOUR * 2).await;
        assert_eq!(stage.fate(dm(ANA, "hi")).await, "paused");
    }
}

#[tokio::test]
async fn a_conversation_that_the_owner_had_during_an_outage_is_not_answered_afterwards() {
    let stage = stage().await;
    stage.sim.advance(HOUR * 5).await;
    let at = |minutes: u32| epoch() + SECOND * 60 * minutes;
    stage
        .receive([
            dm(ANA, "Dinner?").at(at(0)),
            dm(ANA, "At eight").at(at(5)).by_us(),
            dm(ANA, "Great").at(at(10)),
            dm(ANA, "Where are you?").at(at(240)),
        ])
        .await;
    assert_eq!(stage.texts(ANA), ["re: Where are you?"]);
    let last = stage.model.turns.take().pop().unwrap();
    let history: Vec<_> = last.history().iter().map(|message| message.body()).collect();
    assert_eq!(history, ["At eight", "Great"]);
}

#[tokio::test]
async fn after_a_resume_even_a_late_message_is_answered() {
    let stage = stage().await;
    stage.receive([dm(ANA, "It's me").by_us()]).await;
    stage.admin().resume(&Default::default(), &ANA.parse().unwrap()).await.unwrap();
    stage.sim.advance(HOUR * 2).await;
    stage.receive([dm(ANA, "hi").at(epoch() + SECOND)]).await;
    assert_eq!(stage.texts(ANA), ["re: hi"]);
}
