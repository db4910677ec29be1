//! What the owner's answers to a card do.

use serde_json::json;
use wa_channel::relay::CardWording;

use crate::harness::{HOUR, SECOND, assert_has, parse};
use crate::stage::{Mood, OTHER_STRANGER, SECOND_OWNER, STRANGER_LID, Stage, reaction, relayed};
use crate::wire::{ANA, OWNER, STRANGER, dm, with_content};

pub(crate) fn closed() -> String {
    CardWording::default().closed
}

#[tokio::test]
async fn an_approval_sends_exactly_its_text_whatever_the_gates_say() {
    for (answer, text) in
        [("/send", "draft 1"), (" /SEND ", "draft 1"), ("/Send **No**,\nsorry", "**No**,\nsorry")]
    {
        let keys = json!({ "sendTo": [], "actions": { "sendMessage": false } });
        let stage = Stage::new(relayed(keys)).await;
        assert_eq!(stage.answer(&stage.card().await, answer).await, "Sent to +15550000004.");
        assert_eq!(stage.texts(STRANGER), [text]);
        assert!(!stage.has_signalled(STRANGER) && stage.cards().await.is_empty());
    }
}

#[tokio::test]
async fn a_skipped_card_cannot_be_sent() {
    let stage = Stage::relay().await;
    let card = stage.card().await;
    assert_has(stage.answer(&card, "/SKIP").await, "Skipped");
    for late in ["/send", "/send Yes", "shorter"] {
        assert_eq!(stage.answer(&card, late).await, closed());
    }
    stage.assert_untouched(STRANGER);
}

#[tokio::test]
async fn only_thumbs_decide_a_card() {
    for (emoji, sent, open) in [("👍", 1, 0), ("👍🏽", 1, 0), ("👎", 0, 0), ("😂", 0, 1), ("", 0, 1)]
    {
        let stage = Stage::relay().await;
        stage.receive([reaction(OWNER, &stage.card().await, emoji)]).await;
        let found = (stage.texts(STRANGER).len(), stage.cards().await.len());
        assert_eq!(found, (sent, open), "{emoji}");
    }
}

#[tokio::test]
async fn a_bare_approval_of_no_suggestion_sends_nothing_and_says_so() {
    let stage = Stage::relay().await;
    stage.set_mood(Mood::Fails).await;
    let card = stage.card().await;
    assert_has(stage.answer(&card, "/send").await, "there is no suggestion");
    stage.assert_untouched(STRANGER);
    stage.answer(&card, "/send Yes").await;
    assert_eq!(stage.texts(STRANGER), ["Yes"]);
}

#[tokio::test]
async fn what_only_looks_like_an_approval_sends_nothing() {
    let stage = Stage::relay().await;
    let card = stage.card().await;
    let photo = with_content(OWNER, json!({ "imageMessage": { "caption": "/send this one" } }));
    stage.receive([photo.quoting(&card)]).await;
    assert_has(stage.last_text(OWNER), "only text");
    stage.receive([reaction(OWNER, &stage.last_id(OWNER), "👍"), dm(OWNER, "/send")]).await;
    stage.set_mood(Mood::Fails).await;
    stage.receive([dm(OWNER, "/send").context("isForwarded", true).quoting(&card)]).await;
    stage.answer(&card, "/sending is rude").await;
    stage.assert_untouched(STRANGER);
    assert_eq!(stage.cards().await.len(), 1);
}

#[tokio::test]
async fn an_instruction_makes_a_new_card_that_closes_the_old() {
    let stage = Stage::relay().await;
    let old = stage.card().await;
    let text = stage.answer(&old, "shorter").await;
    assert_has(text, "> Is the bike for sale?\n\n*Suggested reply:*\n> draft 2");
    let new = stage.last_id(OWNER);
    assert_eq!(stage.answer(&old, "/send").await, closed());
    stage.answer(&new, "/send").await;
    assert_eq!(stage.texts(STRANGER), ["draft 2"]);
}

#[tokio::test]
async fn a_second_instruction_in_a_row_builds_on_the_first() {
    let stage = Stage::relay().await;
    let card = stage.card().await;
    stage.receive(["shorter", "in German", "politely"].map(|t| dm(OWNER, t).quoting(&card))).await;
    let last = stage.model.turns.take().pop().unwrap();
    assert_eq!(last.body(), "politely");
    assert_has(last.prompt(), "The last suggestion was: draft 3");
    assert_eq!(stage.cards().await.len(), 1);
    stage.answer(&stage.last_id(OWNER), "/send").await;
    assert_eq!(stage.texts(STRANGER), ["draft 4"]);
}

#[tokio::test]
async fn a_redraft_that_fails_leaves_the_card_open() {
    let stage = Stage::relay().await;
    let card = stage.card().await;
    stage.set_mood(Mood::Fails).await;
    assert_has(stage.answer(&card, "shorter").await, "still open");
    stage.answer(&card, "/send").await;
    assert_eq!(stage.texts(STRANGER), ["draft 1"]);
}

#[tokio::test]
async fn an_approval_during_a_redraft_leaves_no_second_card() {
    let stage = Stage::relay().await;
    let card = stage.card().await;
    stage.set_mood(Mood::Hangs).await;
    stage.answer(&card, "shorter").await;
    stage.answer(&card, "/send").await;
    stage.set_mood(Mood::Helpful).await;
    assert_eq!(stage.texts(STRANGER), ["draft 1"]);
    assert_has(stage.last_text(OWNER), "Sent to");
    assert!(stage.cards().await.is_empty());
}

#[tokio::test]
async fn a_card_expires_after_72_hours() {
    let stage = Stage::relay().await;
    let (first, second) = (stage.card().await, stage.card().await);
    stage.sim.advance(HOUR * 72 - SECOND).await;
    assert_has(stage.answer(&first, "/send").await, "Sent to");
    for wait in [SECOND, HOUR * 24 * 7] {
        stage.sim.advance(wait).await;
        assert_eq!(stage.answer(&second, "/send").await, closed());
    }
    assert_eq!(stage.texts(STRANGER), ["draft 1"]);
}

#[tokio::test]
async fn answering_from_the_phone_closes_that_persons_cards_under_either_name() {
    for name in [STRANGER, STRANGER_LID] {
        let stage = Stage::relay().await;
        stage.receive([dm(STRANGER_LID, "hi").alias(STRANGER)]).await;
        let card = stage.last_id(OWNER);
        stage.say(OTHER_STRANGER, "hi").await;
        stage.receive([reaction(name, "M1", "👍").by_us()]).await;
        assert_eq!(stage.cards().await.len(), 2);
        stage.receive([dm(name, "Sold, sorry").by_us()]).await;
        assert_eq!(stage.answer(&card, "/send").await, closed());
        assert_eq!(stage.cards().await.len(), 1);
        assert_has(stage.answer(&stage.card().await, "/send").await, "Sent to");
    }
}

#[tokio::test]
async fn the_echo_of_an_approved_reply_closes_no_card() {
    let stage = Stage::relay().await;
    let (first, second) = (stage.card().await, stage.card().await);
    stage.answer(&first, "/send").await;
    stage.receive([dm(STRANGER, "draft 1").id(&stage.last_id(STRANGER)).by_us()]).await;
    stage.answer(&second, "/send").await;
    assert_eq!(stage.texts(STRANGER), ["draft 1", "draft 2"]);
}

#[tokio::test]
async fn an_approval_is_tied_to_its_account_chat_approver_and_card() {
    let accounts = json!({ "default": {}, "work": {} });
    let keys = json!({ "owners": [OWNER, SECOND_OWNER], "accounts": accounts });
    let stage = Stage::new(relayed(keys)).await;
    let card = stage.card().await;
    stage.say(OTHER_STRANGER, "hi").await;
    stage.assert_untouched(SECOND_OWNER);

    let work = stage.sim.transport(&parse("work"));
    work.receive([dm(OWNER, "/send").quoting(&card).parsed()]);
    for bystander in [ANA, SECOND_OWNER, STRANGER] {
        stage
            .receive([dm(bystander, "/send").quoting(&card), reaction(bystander, &card, "👍")])
            .await;
    }
    stage.assert_untouched(STRANGER);
    assert!(work.sent().iter().all(|message| message.chat == parse(OWNER)));

    let approval = || dm(OWNER, "/send").quoting(&card);
    stage.receive([approval(), approval(), reaction(OWNER, &card, "👍")]).await;
    assert_eq!(stage.texts(STRANGER), ["draft 1"]);
    stage.assert_untouched(OTHER_STRANGER);
}
