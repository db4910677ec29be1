//! Hooks, alone and in the channel.

use std::future::pending;

use serde_json::json;
use wa_channel::actions::Attachment;
use wa_channel::hooks::{
    BeforeAgentStart, HookContext, HookId, Intercepted, MessageReceived, MessageSending,
    MessageSent, SessionStart,
};
use wa_channel::{Action, BoxError, Flow, HookRegistry, Hooks};

use crate::harness::{Backend, Rig, SECOND, assert_has, parse, record, verdict};
use crate::wire::*;

fn append(hooks: &Hooks, suffix: &'static str) -> HookId {
    hooks.intercept(async move |out: &mut MessageSending| {
        out.content.push_str(suffix);
        Ok(Flow::Continue)
    })
}

async fn edited(hooks: &dyn HookRegistry, channel: &'static str, account: &str) -> String {
    let mut out = MessageSending::new(HookContext::new(channel, parse(account)), String::new());
    assert_eq!(hooks.dispatch(out.as_event()).await, Flow::Continue);
    out.content
}

async fn misbehave(how: &str) -> Result<(), BoxError> {
    match how {
        "error" => Err("the hook failed".into()),
        "crash" => panic!("the hook broke"),
        "hang" => pending().await,
        _ => Ok(()),
    }
}

#[tokio::test]
async fn edits_chain_by_priority_then_in_order_until_a_hook_is_removed() {
    let hooks = Hooks::new();
    append(&hooks.with_priority(-1), "d");
    let second = append(&hooks, "b");
    append(&hooks, "c");
    append(&hooks.with_priority(5), "a");
    assert_eq!(edited(&hooks, "whatsapp", "default").await, "abcd");
    assert_eq!([hooks.remove(second), hooks.remove(second)], [true, false]);
    assert_eq!(edited(&hooks, "whatsapp", "default").await, "acd");
}

#[tokio::test]
async fn a_hook_can_be_for_one_channel_or_account() {
    let hooks = Hooks::new();
    append(&hooks.for_channel("whatsapp"), "c");
    append(&hooks.for_account(parse("work")), "a");
    append(&hooks.for_channel("whatsapp").for_account(parse("work")), "b");
    for (channel, account, ran) in
        [("whatsapp", "work", "cab"), ("whatsapp", "home", "c"), ("sms", "work", "a")]
    {
        assert_eq!(edited(&hooks, channel, account).await, ran);
    }
}

#[tokio::test]
async fn each_hook_gets_the_whole_context() {
    let rig = Rig::new(json!({})).await;
    let (received, started) =
        (record::<MessageReceived>(&rig.hooks), record::<SessionStart>(&rig.hooks));
    let sent = record::<MessageSent>(&rig.hooks);
    let turn = rig.hold(dm(ANA_LID, "hi").alias(ANA)).await;
    turn.reply("hello").await.unwrap();
    rig.sim.settle().await;
    let mut expected = HookContext::new("whatsapp", parse("default"));
    (expected.chat, expected.sender) = (Some(parse(ANA_LID)), Some(parse(ANA)));
    (expected.agent, expected.session) = (Some(parse("main")), Some(parse(ANA_SESSION)));
    for context in
        [&received.only().context, &started.only().context, turn.context(), &sent.only().context]
    {
        assert_eq!(context, &expected);
    }
}

#[tokio::test]
async fn a_session_starts_once_across_restarts() {
    let mut rig = Rig::on(Backend::sled(), json!({})).await;
    let started = record::<SessionStart>(&rig.hooks);
    rig.receive([dm(ANA, "one"), dm(ANA, "two")]).await;
    rig.restart(json!({})).await;
    rig.receive([dm(ANA, "three"), dm(BEN, "four")]).await;
    assert_eq!(started.take_as(|event| event.context.session.unwrap()), [ANA_SESSION, BEN_SESSION]);
}

#[tokio::test]
async fn a_hook_before_the_agent_adds_context_or_stops_the_turn() {
    let rig = Rig::new(json!({})).await;
    rig.hooks.intercept(async |start: &mut BeforeAgentStart| {
        let body = start.messages[0].body().into_owned();
        misbehave(&body).await?;
        start.added_context.push("It is Monday".into());
        Ok(if body == "spam" { Flow::cancel("spam") } else { Flow::Continue })
    });
    rig.receive(["spam", "error", "crash"].map(|text| dm(ANA, text))).await;
    assert!(rig.bodies().is_empty() && rig.traffic().is_empty());
    assert_has(rig.turn(dm(ANA, "hi")).await.prompt(), "It is Monday");
}

#[tokio::test]
async fn every_kind_of_send_passes_the_hooks_and_reports_one_outcome() {
    for (flow, outcome, leaves) in
        [(Flow::Continue, "sent", 6), (Flow::cancel("no"), "cancelled", 0)]
    {
        let rig = Rig::new(json!({"actions": {"polls": true, "reactions": true}})).await;
        let reports = record::<MessageSent>(&rig.hooks);
        rig.hooks.intercept(async move |_: &mut MessageSending| Ok(flow.clone()));
        let turn = rig.hold(dm(ANA, "hi").id("M1")).await;
        for action in [
            Action::text("reply"),
            Action::media(Attachment::bytes("image/png", [1]), "caption"),
            Action::poll("Go?", ["Yes", "No"]),
            Action::react(parse("M1"), "👍"),
        ] {
            assert_eq!(verdict(turn.perform(action).await), outcome);
        }
        assert_eq!(turn.call_tool("send", json!({"text": "tool"})).await.is_ok(), leaves > 0);
        assert_eq!(rig.job(Action::text("job").to(BEN)).await, outcome);
        let ids: Vec<_> = rig.phone.sent().into_iter().filter_map(|sent| sent.id).collect();
        let reported = reports.take_as(|report| report.result.unwrap_or_default().ids);
        assert_eq!((reported.len(), ids.len()), (6, leaves));
        assert_eq!(reported.concat(), ids);
    }
}

#[tokio::test]
async fn edits_are_formatted_and_cannot_break_a_silence() {
    let rig = Rig::new(json!({})).await;
    append(&rig.hooks, " **by");
    append(&rig.hooks, " bot**");
    for text in ["hi", "NO_REPLY"] {
        rig.job(Action::text(text).to(ANA)).await;
    }
    assert_eq!(rig.texts(), ["hi *by bot*"]);
}

#[tokio::test]
async fn an_editing_hook_that_fails_panics_or_hangs_blocks_the_send() {
    let rig = Rig::new(json!({})).await;
    rig.hooks.intercept(async |out: &mut MessageSending| {
        misbehave(&out.content).await.map(|()| Flow::Continue)
    });
    for (how, wait, cause) in
        [("error", 0, "failed"), ("crash", 0, "broke"), ("hang", 15, "deadline")]
    {
        let start = rig.now();
        assert_eq!(
            verdict(rig.sim.run(rig.session(JOB_SESSION).send(ANA, how)).await),
            "cancelled"
        );
        assert_eq!(rig.now(), start + SECOND * wait);
        let note = rig.notes.only();
        assert_has(&note.detail, "message_sending");
        assert_has(&note.detail, cause);
    }
    assert!(rig.traffic().is_empty());
}

#[tokio::test]
async fn a_watcher_that_fails_panics_or_hangs_changes_nothing() {
    let rig = Rig::new(json!({})).await;
    rig.hooks.watch(async |event: &MessageReceived| misbehave(&event.message.body()).await);
    let later = record::<MessageReceived>(&rig.hooks);
    rig.receive(["error", "crash", "hang"].map(|text| dm(ANA, text))).await;
    rig.sim.advance(SECOND * 15).await;
    assert_eq!(rig.bodies(), ["error", "crash", "hang"]);
    assert_eq!(rig.note_codes(), ["hook.failed"; 3]);
    assert_eq!(later.take().len(), 3);
}

#[tokio::test]
async fn other_chats_go_on_while_a_gate_hangs() {
    let rig = Rig::new(json!({})).await;
    rig.hooks.intercept(async |start: &mut BeforeAgentStart| {
        misbehave(&start.messages[0].body()).await.map(|()| Flow::Continue)
    });
    rig.receive([dm(ANA, "hang")]).await;
    assert_eq!(rig.session_of(dm(BEN, "hi")).await, BEN_SESSION);
}

#[tokio::test]
async fn other_chats_go_on_while_a_watcher_hangs() {
    let rig = Rig::new(json!({})).await;
    rig.hooks.watch(async |event: &MessageReceived| misbehave(&event.message.body()).await);
    rig.receive([dm(ANA, "hang")]).await;
    rig.receive([dm(BEN, "hi")]).await;
    assert!(rig.bodies().contains(&"hi".into()));
}

#[tokio::test]
async fn a_hook_may_send() {
    let rig = Rig::new(json!({})).await;
    let session = rig.session(JOB_SESSION);
    rig.hooks.watch(async move |event: &MessageReceived| {
        session.send(OWNER, event.message.body()).await?;
        Ok(())
    });
    assert_eq!(rig.fate(dm(ANA, "copy this")).await, "turn");
    assert_eq!(rig.texts(), ["copy this"]);
}

#[tokio::test]
async fn a_hook_that_sends_after_every_send_stops_at_a_depth_limit() {
    let rig = Rig::new(json!({})).await;
    let session = rig.session(JOB_SESSION);
    rig.hooks.watch(async move |_: &MessageSent| {
        session.send(ANA, "again").await?;
        Ok(())
    });
    assert_eq!(rig.job(Action::text("first").to(ANA)).await, "sent");
    assert_eq!(rig.texts(), ["first", "again", "again", "again"]);
    assert_has(rig.notes.only().detail, "limit");
}

#[tokio::test]
async fn a_hook_that_sends_before_every_send_stops_at_a_depth_limit() {
    let rig = Rig::new(json!({})).await;
    let session = rig.session(JOB_SESSION);
    rig.hooks.intercept(async move |_: &mut MessageSending| {
        drop(session.send(ANA, "before").await);
        Ok(Flow::Continue)
    });
    assert_eq!(rig.job(Action::text("last").to(ANA)).await, "sent");
    assert_eq!(rig.texts(), ["before", "before", "before", "last"]);
}
