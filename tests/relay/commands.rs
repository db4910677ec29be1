//! What an owner can type in a direct chat.

use serde_json::json;
use wa_channel::whatsapp::Wording;

use crate::harness::{HOUR, assert_has};
use crate::stage::{Exit, SECOND_OWNER, Stage};
use crate::wire::{ANA, BEN, GROUP, OWNER, dm, in_group};

#[tokio::test]
async fn a_pause_lasts_until_any_owner_resumes_it() {
    let mut stage = Stage::new(json!({ "owners": [OWNER, SECOND_OWNER] })).await;
    assert_eq!(stage.fate(dm(OWNER, "/PAUSE +1 (555) 000-0002")).await, "");
    assert_has(stage.last_text(OWNER), "Paused +15550000002");
    stage.restart(Exit::Abrupt).await;
    stage.sim.advance(HOUR * 48).await;
    assert_eq!(stage.fate(dm(ANA, "hi")).await, "paused");
    stage.receive(["/Resume +15550000002"; 2].map(|text| dm(SECOND_OWNER, text))).await;
    let told = ["Resumed +15550000002.", "+15550000002 was not paused."];
    assert_eq!(stage.texts(SECOND_OWNER), told);
    assert_eq!(stage.turn(dm(ANA, "again")).await.history().len(), 1);
}

#[tokio::test]
async fn from_anyone_or_anywhere_else_a_command_is_ordinary_text() {
    let groups = json!({ GROUP: { "requireMention": false } });
    let stage = Stage::new(json!({ "groupPolicy": "open", "groups": groups })).await;
    let pause = "/pause +15550000002";
    let forwarded = dm(OWNER, pause).context("isForwarded", true);
    for message in [dm(BEN, pause), in_group(OWNER, pause), forwarded] {
        assert_eq!(stage.turn(message).await.body(), pause);
    }
    assert_eq!(stage.fate(dm(ANA, "hi")).await, "turn");
}

#[tokio::test]
async fn a_command_with_no_number_says_so_in_the_hosts_wording() {
    let mut wording = Wording::default();
    wording.needs_number = "Welche Nummer?".into();
    let stage = Stage::with(json!({}), move |builder| builder.wording(wording.clone())).await;
    stage.receive(["/pause", "/pause Ana", "/resume 0555"].map(|text| dm(OWNER, text))).await;
    assert_eq!(stage.texts(OWNER), ["Welche Nummer?"; 3]);
}
