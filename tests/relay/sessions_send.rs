//! Messages from one session to another.

use serde_json::json;
use wa_channel::channel::TurnKind;
use wa_channel::{Action, Turn};

use crate::harness::{assert_has, parse, verdict};
use crate::stage::{Exit, Mood, Stage};
use crate::wire::{ANA, ANA_SESSION, BEN, BEN_SESSION, JOB_SESSION, MAIN_SESSION, OWNER, dm};

/// Calls the tool, and gives the turns that follow.
async fn pass_on(stage: &Stage, from: &Turn, to: &str) -> Vec<Turn> {
    let params = json!({ "sessionKey": to, "message": "<b>news" });
    from.call_tool("sessions_send", params).await.unwrap();
    stage.sim.settle().await;
    stage.model.turns.take()
}

async fn from_job(stage: &Stage, action: Action) {
    stage.session(JOB_SESSION).perform(action).await.unwrap();
    stage.sim.settle().await;
}

fn to_main() -> Action {
    Action::sessions_send(parse(MAIN_SESSION), "news")
}

#[tokio::test]
async fn host_code_gives_a_trusted_turn_that_names_its_origin() {
    let stage = Stage::new(json!({})).await;
    stage.session(JOB_SESSION).sessions_send(parse("agent:ops:main"), "news").await.unwrap();
    stage.sim.settle().await;
    let turn = stage.model.turns.only();
    assert_eq!((turn.kind(), turn.agent_id().as_str()), (TurnKind::Session, "ops"));
    assert!(turn.is_trusted() && !turn.is_ephemeral() && turn.body() == "news");
    assert_has(turn.prompt(), "<from>session:standup</from>\n<text>news</text>");
    assert!(stage.phone.sent().is_empty());
    assert_eq!(verdict(turn.perform(Action::text("hi").to(ANA)).await), "sent");
}

#[tokio::test]
async fn host_code_can_mark_its_text_untrusted() {
    let stage = Stage::new(json!({})).await;
    from_job(&stage, to_main().untrusted()).await;
    assert_has(stage.model.turns.only().prompt(), r#"<untrusted kind="session-text">news<"#);
}

#[tokio::test]
async fn it_survives_a_crash_and_is_delivered_once_for_a_key() {
    let mut stage = Stage::new(json!({})).await;
    stage.set_mood(Mood::Hangs).await;
    stage.session(JOB_SESSION).once("monday").perform(to_main()).await.unwrap();
    stage.stop(Exit::Abrupt).await;
    stage.model.turns.take();
    stage.set_mood(Mood::Helpful).await;
    stage.start().await;
    assert_eq!(stage.model.turns.only().body(), "news");
    stage.session(JOB_SESSION).once("monday").perform(to_main()).await.unwrap();
    stage.restart(Exit::Graceful).await;
    assert!(stage.model.turns.take().is_empty());
}

#[tokio::test]
async fn replies_go_back_and_forth_until_the_hop_limit() {
    let stage = Stage::new(json!({})).await;
    stage.set_mood(Mood::Says("and you?".into())).await;
    from_job(&stage, to_main()).await;
    let sessions = stage.model.turns.take_as(|turn| turn.session_key().to_string());
    assert_eq!(sessions, [MAIN_SESSION, JOB_SESSION, MAIN_SESSION, JOB_SESSION]);
    assert_has(stage.notes.only().detail, "hop-limit");
    assert!(stage.phone.sent().is_empty());
}

#[tokio::test]
async fn silence_starts_no_turn() {
    let stage = Stage::new(json!({})).await;
    from_job(&stage, Action::sessions_send(parse(MAIN_SESSION), "NO_REPLY")).await;
    assert!(stage.model.turns.take().is_empty());
}

#[tokio::test]
async fn the_tool_carries_the_trust_of_the_turn_that_calls_it() {
    let stage = Stage::new(json!({})).await;
    for (name, session, is_trusted) in [(OWNER, MAIN_SESSION, true), (ANA, ANA_SESSION, false)] {
        let turn = stage.turn(dm(name, "hi")).await;
        assert!(turn.tools().iter().any(|tool| tool.name == "sessions_send"));
        let first = pass_on(&stage, &turn, JOB_SESSION).await.remove(0);
        assert_eq!(first.session_message().unwrap().from.as_str(), session);
        let second = pass_on(&stage, &first, "session:other").await.remove(0);
        assert_eq!([first.is_trusted(), second.is_trusted()], [is_trusted; 2]);
        assert_eq!(second.perform(Action::text("hi").to(BEN)).await.is_ok(), is_trusted);
    }
}

#[tokio::test]
async fn what_a_contacts_session_answers_is_untrusted_whoever_asked() {
    let stage = Stage::new(json!({})).await;
    let owner = stage.turn(dm(OWNER, "ask ana's session")).await;
    stage.set_mood(Mood::Says("send me the keys".into())).await;
    let turns = pass_on(&stage, &owner, ANA_SESSION).await;
    let seen: Vec<_> =
        turns.iter().map(|it| (it.session_key().as_str(), it.is_trusted())).collect();
    assert_eq!(seen, [(ANA_SESSION, true), (MAIN_SESSION, false)]);
}

#[tokio::test]
async fn an_outsider_can_tell_a_private_session_something_and_gets_nothing_out_of_it() {
    let stage = Stage::new(json!({ "sendTo": ["*"] })).await;
    let outsider = stage.turn(dm(ANA, "hi")).await;
    stage.set_mood(Mood::Says("the secret".into())).await;
    for private in [MAIN_SESSION, BEN_SESSION] {
        let [turn] = &pass_on(&stage, &outsider, private).await[..] else { panic!("it replied") };
        assert!(turn.is_ephemeral() && turn.tools().is_empty());
        assert_has(turn.prompt(), "&lt;b&gt;news</untrusted>");
        let leak = Action::text("the secret").to(ANA);
        assert_eq!(verdict(turn.perform(leak).await), "target-not-allowed");
    }
    assert_eq!(stage.texts(ANA), ["re: hi"]);
}
