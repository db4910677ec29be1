//! The hourly limits on relay turns.

use serde_json::json;
use wa_channel::relay::CardState;

use crate::harness::{HOUR, assert_has};
use crate::stage::{EXITS, Exit, MINUTE, STRANGER_LID, Stage, relayed};
use crate::wire::{OWNER, STRANGER, dm};

#[tokio::test]
async fn a_sender_gets_five_turns_an_hour_and_the_rest_is_folded_into_a_later_card() {
    let mut stage = Stage::relay().await;
    stage.receive((1..=5).map(|n| dm(STRANGER, &format!("m{n}")))).await;
    stage.restart(Exit::Abrupt).await;
    stage.sim.advance(MINUTE).await;
    stage.receive([dm(STRANGER_LID, "m6").alias(STRANGER), dm(STRANGER, "m7")]).await;
    assert_eq!((stage.model.turns.take().len(), stage.texts(OWNER).len()), (5, 5));
    let cards = stage.cards().await;
    let held = cards.iter().find(|listed| listed.card.state == CardState::Held).unwrap();
    assert_eq!(held.messages.iter().map(|m| m.body()).collect::<Vec<_>>(), ["m6", "m7"]);

    stage.sim.advance(HOUR - MINUTE).await;
    assert_eq!(stage.turn(dm(STRANGER, "m8")).await.body(), "m6\nm7\nm8");
    assert_has(stage.last_text(OWNER), "> m6\n> m7\n> m8");
    assert!(stage.cards().await.iter().all(|listed| listed.card.state == CardState::Open));
    stage.sim.advance(HOUR * 2).await;
    assert_eq!(stage.texts(OWNER).len(), 6);
}

#[tokio::test]
async fn held_messages_get_their_card_though_the_sender_never_writes_again() {
    for exit in EXITS {
        let mut stage = Stage::relay().await;
        stage.receive((1..=7).map(|n| dm(STRANGER, &format!("m{n}")))).await;
        for _ in 0..4 {
            stage.restart(exit).await;
        }
        stage.sim.advance(HOUR - MINUTE).await;
        assert_eq!((stage.texts(OWNER).len(), stage.busy_sessions()), (5, 0));
        stage.sim.advance(MINUTE).await;
        assert_has(stage.last_text(OWNER), "> m6\n> m7\n\n*Suggested reply:*\n> draft 6");
        stage.answer(&stage.last_id(OWNER), "/send").await;
        assert_eq!(stage.texts(STRANGER), ["draft 6"]);
    }
}

#[tokio::test]
async fn a_flood_of_senders_is_worked_off_at_sixty_an_hour() {
    let stage = Stage::relay().await;
    stage.receive((100..230).map(|n| dm(&format!("+15550000{n}"), "hi"))).await;
    for shown in [60, 120, 130, 130] {
        assert_eq!(stage.texts(OWNER).len(), shown);
        stage.sim.advance(HOUR).await;
    }
    assert_eq!(stage.admin().status().await.unwrap()[0].inbox, 0);
}

#[tokio::test]
async fn held_messages_that_the_owner_has_answered_get_no_card() {
    let stage = Stage::relay().await;
    stage.receive((1..=6).map(|n| dm(STRANGER, &format!("m{n}")))).await;
    stage.receive([dm(STRANGER, "Got them").by_us()]).await;
    stage.sim.advance(HOUR * 2).await;
    assert_eq!(stage.texts(OWNER).len(), 5);
}

#[tokio::test]
async fn everybody_together_gets_sixty_and_the_next_card_says_who_was_held_back() {
    let stage = Stage::relay().await;
    stage.receive((100..163).map(|n| dm(&format!("+15550000{n}"), "hi"))).await;
    assert_eq!((stage.model.turns.take().len(), stage.cards().await.len()), (60, 63));
    assert_has(stage.texts(OWNER).concat(), "Messages from 3 more people");
    assert_eq!(stage.fate(dm(OWNER, "hi")).await, "turn");
}

#[tokio::test]
async fn a_card_counts_the_messages_that_it_cannot_show() {
    let stage = Stage::relay().await;
    stage.receive((1..=105).map(|n| dm(STRANGER, &format!("m{n}")))).await;
    stage.sim.advance(HOUR).await;
    assert_has(stage.last_text(OWNER), "(50 earlier messages are not shown)\n> m56");
}

#[tokio::test]
async fn what_a_stranger_wrote_during_a_takeover_is_in_their_next_card() {
    let stage = Stage::new(relayed(json!({ "takeoverMinutes": 10 }))).await;
    stage.receive([dm(STRANGER, "private").by_us()]).await;
    assert_eq!(stage.fate(dm(STRANGER, "early")).await, "paused");
    stage.sim.advance(MINUTE * 10).await;
    assert!(!stage.turn(dm(STRANGER, "late")).await.prompt().contains("private<"));
    assert_has(stage.last_text(OWNER), "wrote:*\n> early\n> late");
}
