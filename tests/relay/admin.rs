//! The owner's operations through `Admin`, on a running host and on a stopped one.

use serde_json::json;
use wa_channel::relay::{CardState, Decision};
use wa_channel::{AccountId, Address};

use crate::answers::closed;
use crate::harness::parse;
use crate::pairing::{code_of, pairing};
use crate::stage::{Exit, Mood, OTHER_STRANGER, Stage};
use crate::wire::{ANA, ANA_LID, OWNER, STRANGER, dm};

/// Runs `work` with the host running, or between a stop and a start.
async fn operate(stage: &mut Stage, is_running: bool, work: impl AsyncFn(&Stage, &AccountId)) {
    if !is_running {
        stage.stop(Exit::Graceful).await;
    }
    work(stage, &AccountId::default()).await;
    if !is_running {
        stage.start().await;
    }
    stage.sim.settle().await;
}

#[tokio::test]
async fn cards_are_listed_sent_and_skipped_once() {
    for is_running in [true, false] {
        let mut stage = Stage::relay().await;
        let card = stage.card().await;
        stage.say(OTHER_STRANGER, "hi").await;
        operate(&mut stage, is_running, async |stage, account| {
            let (admin, cards) = (stage.admin(), stage.cards().await);
            assert_eq!(cards.len(), 2);
            for listed in cards {
                let (id, is_first) = (listed.card.id, listed.card.chat == parse(STRANGER));
                assert!(admin.decide(account, id, Decision::Send(" ".into())).await.is_err());
                assert!(admin.decide(&parse("work"), id, Decision::Skip).await.is_err());
                let decision = if is_first { Decision::SendSuggestion } else { Decision::Skip };
                admin.decide(account, id, decision).await.unwrap();
                assert!(admin.decide(account, id, Decision::SendSuggestion).await.is_err());
            }
        })
        .await;
        assert_eq!(stage.last_text(OWNER), "Sent to +15550000004.");
        assert_eq!(stage.answer(&card, "/send").await, closed());
        assert_eq!(stage.texts(STRANGER), ["draft 1"]);
        stage.assert_untouched(OTHER_STRANGER);
    }
}

#[tokio::test]
async fn a_card_that_is_answered_while_it_is_drafted_is_never_shown() {
    let stage = Stage::relay().await;
    stage.set_mood(Mood::Hangs).await;
    stage.say(STRANGER, "hi").await;
    let card = stage.cards().await.remove(0).card;
    assert_eq!(card.state, CardState::Drafting);
    stage.admin().decide(&Default::default(), card.id, Decision::Send("No".into())).await.unwrap();
    stage.set_mood(Mood::Helpful).await;
    assert_eq!(stage.texts(STRANGER), ["No"]);
    assert_eq!(stage.texts(OWNER), ["Sent to +15550000004."]);
}

#[tokio::test]
async fn senders_are_listed_approved_and_revoked() {
    for is_running in [true, false] {
        let (mut stage, stranger) = (pairing().await, parse::<Address>(STRANGER));
        let code = code_of(&stage, STRANGER).await;
        operate(&mut stage, is_running, async |stage, account| {
            let admin = stage.admin();
            assert_eq!(admin.pairing(account).await.unwrap().requests[0].code, code);
            assert_eq!(admin.approve_code(account, &code).await.unwrap(), stranger);
            assert!(admin.approve_code(account, &code).await.is_err());
            assert_eq!(admin.pairing(account).await.unwrap().approved, [parse(STRANGER)]);
        })
        .await;
        assert_eq!(stage.fate(dm(STRANGER, "hi")).await, "turn");
        operate(&mut stage, is_running, async |stage, account| {
            assert!(stage.admin().revoke(account, &stranger).await.unwrap());
            assert!(!stage.admin().revoke(account, &stranger).await.unwrap());
        })
        .await;
        assert_eq!(stage.fate(dm(STRANGER, "hi")).await, "pairing");
    }
}

#[tokio::test]
async fn a_chat_is_paused_and_resumed_under_either_name() {
    for is_running in [true, false] {
        let mut stage = Stage::new(json!({})).await;
        stage.receive([dm(ANA_LID, "hi").alias(ANA)]).await;
        operate(&mut stage, is_running, async |stage, account| {
            stage.admin().pause(account, &parse(ANA)).await.unwrap();
            assert_eq!(stage.admin().status().await.unwrap()[0].paused[0].chat, parse(ANA));
        })
        .await;
        assert_eq!(stage.fate(dm(ANA_LID, "hi")).await, "paused");
        operate(&mut stage, is_running, async |stage, account| {
            assert!(stage.admin().resume(account, &parse(ANA_LID)).await.unwrap());
        })
        .await;
        assert_eq!(stage.fate(dm(ANA, "hi")).await, "turn");
    }
}
