//! Two machines that answer each other.

use serde_json::{Value, json};

use crate::harness::assert_has;
use crate::stage::{Exit, MINUTE, Stage};
use crate::wire::{ANA, ANA_LID, BEN, GROUP, OWNER, Wire, dm, in_group};

async fn guarded(guard: Value) -> Stage {
    let groups = json!({ GROUP: { "requireMention": false } });
    Stage::new(json!({ "loopGuard": guard, "groups": groups })).await
}

async fn assert_fates(stage: &Stage, message: impl Fn() -> Wire, fates: &[&str]) {
    for fate in fates {
        assert_eq!(stage.fate(message()).await, *fate);
    }
}

#[tokio::test]
async fn an_auto_responder_is_paused_in_silence_and_the_owner_is_told_once() {
    let mut stage = guarded(json!({ "perMinute": 3 })).await;
    assert_fates(&stage, || dm(ANA, "I am away"), &["turn"; 3]).await;
    assert_fates(&stage, || dm(ANA_LID, "I am away").alias(ANA), &["loop"; 2]).await;
    stage.restart(Exit::Abrupt).await;
    assert_eq!(stage.fate(dm(ANA, "I am away")).await, "loop");
    assert_eq!((stage.texts(ANA).len(), stage.texts(OWNER).len()), (3, 1));
    stage.assert_untouched(ANA_LID);
    assert_eq!(stage.note_codes(), ["loop.paused"]);
    assert_eq!(stage.fate(dm(BEN, "hi")).await, "turn");
    stage.sim.advance(MINUTE * 10).await;
    assert_eq!(stage.turn(dm(ANA, "I am back")).await.history().len(), 3);
}

#[tokio::test]
async fn a_slow_loop_meets_the_hourly_limit() {
    let stage = guarded(json!({ "perMinute": 2, "perHour": 3 })).await;
    for fate in ["turn", "turn", "turn", "loop"] {
        assert_eq!(stage.fate(dm(ANA, "hi")).await, fate);
        stage.sim.advance(MINUTE * 2).await;
    }
}

#[tokio::test]
async fn a_turn_counts_once_however_much_it_sends() {
    let stage = guarded(json!({ "perMinute": 2 })).await;
    stage.turn(dm(ANA, "hi")).await.reply("and also").await.unwrap();
    assert_fates(&stage, || dm(ANA, "hi"), &["turn", "loop"]).await;
}

#[tokio::test]
async fn the_command_in_the_notice_ends_the_pause_of_any_chat() {
    let chats: [fn() -> Wire; 3] = [|| dm(ANA, "hi"), || in_group(ANA, "hi"), || dm(OWNER, "hi")];
    for message in chats {
        let stage = guarded(json!({ "perMinute": 1 })).await;
        assert_fates(&stage, message, &["turn", "loop"]).await;
        let notice = stage.last_text(OWNER);
        stage.say(OWNER, &notice[notice.find("/resume").unwrap()..]).await;
        assert_has(stage.last_text(OWNER), "Resumed");
        assert_fates(&stage, message, &["turn"]).await;
    }
}

#[tokio::test]
async fn a_burst_tells_the_owner_once_even_if_the_pause_has_no_length() {
    let stage = guarded(json!({ "perMinute": 1, "pauseMinutes": 0 })).await;
    stage.say(ANA, "hi").await;
    stage.receive(["a", "b", "c"].map(|text| dm(ANA, text))).await;
    assert_eq!(stage.texts(OWNER).len(), 1);
}
