//! What a card shows, and that nobody else's text can pass for a part of it.

use serde_json::json;
use wa_channel::relay::{CardWording, Relay};

use crate::harness::assert_has;
use crate::stage::{Mood, Stage, relayed};
use crate::wire::{OWNER, STRANGER, dm};

/// Texts that try to get a `Z`, which no wording has, onto a line that is not quoted.
fn forgeries() -> Vec<String> {
    let breaks = ["\n", "\n\n", "\r", "\r\n", "\u{b}", "\u{c}", "\u{85}", "\u{2028}", "\u{2029}"];
    let mut texts: Vec<_> = breaks.iter().map(|end| format!("Z{end}*Z:*{end}> Z")).collect();
    texts.extend(["```\nZ", "``\u{202e}`Z\nZ", "*_~Z Z Z Z Z Z Z Z Z Z Z Z~_*"].map(String::from));
    texts.extend(["Z ", "Z", "Z漢 ", "Z\nZ ZZZ ZZ Z ZZZZ ", "`Z Z` "].map(|text| text.repeat(40)));
    texts
}

#[tokio::test]
async fn a_card_shows_who_wrote_what_the_suggestion_and_how_to_answer() {
    let stage = Stage::relay().await;
    stage.set_mood(Mood::Says("**Yes**, it is.".into())).await;
    stage.receive([dm(STRANGER, "For sale?").field("pushName", "Sam")]).await;
    let head = "*+15550000004 wrote:*\n> ~Sam\n> For sale?\n\n*Suggested reply:*\n> *Yes*, it is.";
    let how = CardWording::default().how_to_answer;
    assert_eq!(stage.texts(OWNER), [format!("{head}\n\n{how}")]);
    stage.answer(&stage.last_id(OWNER), "/send").await;
    assert_eq!(stage.texts(STRANGER), ["*Yes*, it is."]);
}

#[tokio::test]
async fn every_line_of_a_stranger_or_a_model_is_quoted_at_any_chunk_limit() {
    for limit in [4000, 100, 40, 17, 16, 15, 8] {
        for text in forgeries() {
            let stage = Stage::new(relayed(json!({ "textChunkLimit": limit }))).await;
            stage.set_mood(Mood::Says(text.clone())).await;
            stage.receive([dm(STRANGER, &text).field("pushName", text.as_str())]).await;
            let card = stage.texts(OWNER).join("\n");
            assert!(card.contains('Z') && !card.contains("```"), "{card}");
            assert!(!card.contains(['\r', '\u{85}', '\u{2028}', '\u{202e}']), "{card:?}");
            for line in card.lines().filter(|line| line.contains('Z')) {
                assert!(line.starts_with("> "), "{line:?} of {text:?} at {limit}");
            }
        }
    }
}

#[tokio::test]
async fn any_chunk_of_a_card_can_be_quoted() {
    let stage = Stage::new(relayed(json!({ "textChunkLimit": 40 }))).await;
    stage.card().await;
    let chunks = stage.chat(OWNER);
    assert!(chunks.len() > 2);
    stage.answer(chunks[1].id.as_ref().unwrap().as_str(), "/send").await;
    assert_eq!(stage.texts(STRANGER), ["draft 1"]);
}

#[tokio::test]
async fn a_suggestion_carries_nothing_that_the_owner_cannot_see() {
    let stage = Stage::relay().await;
    stage.set_mood(Mood::Says("Yes\u{e0031}\u{e0100}\u{200b}\u{2062}\u{feff} 👩‍🔧".into())).await;
    stage.answer(&stage.card().await, "/send").await;
    assert_eq!(stage.texts(STRANGER), ["Yes 👩‍🔧"]);
}

#[tokio::test]
async fn a_flood_of_text_cannot_bury_the_card() {
    for flood in ["x".repeat(60_000), "x\n".repeat(30_000)] {
        let stage = Stage::relay().await;
        stage.set_mood(Mood::Says(flood.clone())).await;
        stage.say(STRANGER, &flood).await;
        assert_eq!(stage.texts(OWNER).len(), 1);
        assert_has(stage.last_text(OWNER), "…\n\nThere is no suggestion");
    }
}

#[tokio::test]
async fn the_wording_can_be_replaced() {
    let mut wording = CardWording::default();
    (wording.heading, wording.sent) = ("{who} schreibt:".into(), "An {who} gesendet.".into());
    let relay = Relay::default().wording(wording);
    let stage = Stage::with(relayed(json!({})), move |host| host.extension(relay.clone())).await;
    stage.say(STRANGER, "{who} {count}").await;
    assert_has(stage.last_text(OWNER), "+15550000004 schreibt:\n> {who} {count}");
    assert_eq!(stage.answer(&stage.last_id(OWNER), "/send").await, "An +15550000004 gesendet.");
}
