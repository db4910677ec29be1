//! How the send of an approved text can end.

use serde_json::json;
use wa_channel::Flow;
use wa_channel::hooks::{MessageSending, MessageSent};
use wa_channel::sim::SendFault;

use crate::answers::closed;
use crate::harness::{assert_has, record};
use crate::stage::{MINUTE, Stage, refusal, relayed};
use crate::wire::{OWNER, STRANGER, dm};

#[tokio::test]
async fn a_send_that_fails_opens_the_card_again() {
    let stage = Stage::relay().await;
    let card = stage.card().await;
    stage.phone.fail_sends([refusal()]);
    let told = stage.answer(&card, "/send").await;
    assert_eq!(told, "Nothing was sent to +15550000004: permanent. The card is open again.");
    stage.answer(&card, "/send Second try").await;
    assert_eq!(stage.texts(STRANGER), ["Second try"]);
}

#[tokio::test]
async fn a_card_that_was_answered_from_the_phone_meanwhile_is_not_said_to_be_open() {
    let stage = Stage::relay().await;
    let card = stage.card().await;
    stage.phone.fail_sends([refusal()]);
    stage.receive([dm(OWNER, "/send").quoting(&card), dm(STRANGER, "Sold").by_us()]).await;
    assert_eq!(stage.last_text(OWNER), "Nothing was sent to +15550000004: permanent.");
    assert!(stage.cards().await.is_empty());
}

#[tokio::test]
async fn a_send_that_may_have_gone_is_never_repeated() {
    for faults in [vec![SendFault::LoseAnswer], vec![SendFault::None, refusal()]] {
        let stage = Stage::new(relayed(json!({ "textChunkLimit": 400 }))).await;
        stage.phone.assign_ids();
        let card = stage.card().await;
        stage.phone.fail_sends(faults);
        let approval = format!("/send {}", "word ".repeat(100));
        assert_has(stage.answer(&card, &approval).await, "may not have gone");
        assert_eq!(stage.answer(&card, "/send").await, closed());
        stage.sim.advance(MINUTE * 30).await;
        assert_eq!(stage.texts(STRANGER).len(), 1);
    }
}

#[tokio::test]
async fn cards_and_approved_texts_pass_the_hooks() {
    let stage = Stage::relay().await;
    let outcomes = record::<MessageSent>(&stage.hooks);
    let card = stage.card().await;
    assert_eq!(outcomes.only().result.unwrap().ids[0].as_str(), card);
    let veto = stage.hooks.intercept(async |_: &mut MessageSending| Ok(Flow::cancel("no")));
    stage.answer(&card, "/send").await;
    stage.say(STRANGER, "hello?").await;
    assert_eq!(stage.phone.sent().len(), 1);

    stage.hooks.remove(veto);
    outcomes.take();
    stage.answer(&card, "/send").await;
    let reply = outcomes.take().remove(0);
    assert_eq!(reply.content, "draft 1");
    assert!(reply.context.session.is_some());
    assert_eq!(reply.result.unwrap().ids[0].as_str(), stage.last_id(STRANGER));
}

#[tokio::test]
async fn an_account_that_only_observes_lists_cards_and_sends_none() {
    let stage = Stage::new(relayed(json!({ "observeOnly": true }))).await;
    stage.say(STRANGER, "hi").await;
    assert_eq!((stage.cards().await.len(), stage.phone.sent().len()), (1, 0));
}
