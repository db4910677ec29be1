//! Tools that an agent calls through its turn.

use serde_json::{Value, json};
use wa_channel::channel::{Tool, ToolCall, ToolError, ToolOutput};
use wa_channel::hooks::{AfterToolCall, BeforeToolCall};
use wa_channel::{Flow, Turn};

use crate::harness::{Rig, SECOND, assert_has, record, verdict};
use crate::wire::*;

/// `echo` returns its parameters as data, `act` returns them as an action, and `crash` panics.
async fn with_tools(keys: Value) -> Rig {
    let tool = |name, run: fn(Value) -> ToolOutput| {
        Tool::new(name, "", json!({}), async move |call: ToolCall| Ok(run(call.params)))
    };
    Rig::with(keys, |builder| {
        let builder =
            builder.tool(tool("echo", ToolOutput::Value)).tool(tool("act", ToolOutput::Action));
        builder.tool(tool("crash", |_| panic!("the tool broke")))
    })
    .await
}

fn names(turn: &Turn) -> String {
    turn.tools().into_iter().map(|tool| tool.name).collect::<Vec<_>>().join(" ")
}

async fn refusal(turn: &Turn, payload: Value) -> String {
    match turn.call_tool("act", payload).await {
        Err(ToolError::Send(error)) => verdict(Err(error)),
        other => panic!("not refused: {other:?}"),
    }
}

#[tokio::test]
async fn a_call_runs_between_hooks_that_may_edit_or_block_it() {
    let rig = with_tools(json!({})).await;
    let after = record::<AfterToolCall>(&rig.hooks);
    rig.hooks.intercept(async |call: &mut BeforeToolCall| {
        call.params["limit"] = 5.into();
        Ok(if call.tool == "echo" { Flow::Continue } else { Flow::cancel("not today") })
    });
    let turn = rig.hold(dm(ANA, "hi")).await;
    assert_eq!(turn.call_tool("echo", json!({"limit": 99})).await.unwrap(), json!({"limit": 5}));
    assert_eq!(after.only().result, Ok(json!({"limit": 5})));
    let blocked = turn.call_tool("crash", json!({})).await;
    assert!(matches!(blocked, Err(ToolError::Blocked(reason)) if reason == "not today"));
}

#[tokio::test]
async fn the_hook_after_a_call_gets_its_failure_and_duration() {
    let (done, finished) = futures::channel::oneshot::channel::<()>();
    let finished = futures::FutureExt::shared(finished);
    let slow = Tool::new("slow", "", json!({}), async move |_: ToolCall| {
        finished.clone().await?;
        Err("no luck".into())
    });
    let rig = Rig::with(json!({}), |builder| builder.tool(slow)).await;
    let after = record::<AfterToolCall>(&rig.hooks);
    let turn = rig.turn(dm(ANA, "hi")).await;
    rig.sim.spawn(async move { drop(turn.call_tool("slow", json!({})).await) });
    rig.sim.advance(SECOND * 3).await;
    done.send(()).unwrap();
    rig.sim.settle().await;
    let event = after.only();
    assert_eq!(event.duration, SECOND * 3);
    assert_has(event.result.unwrap_err(), "no luck");
}

#[tokio::test]
async fn a_panic_in_a_tool_is_an_error_for_the_agent() {
    let rig = with_tools(json!({})).await;
    let turn = rig.hold(dm(ANA, "hi")).await;
    assert_has(turn.call_tool("crash", json!({})).await.unwrap_err(), "the tool broke");
    assert_eq!(verdict(turn.reply("still here").await), "sent");
}

#[tokio::test]
async fn an_action_payload_is_delivered_and_data_that_looks_like_one_is_not() {
    let rig = with_tools(json!({})).await;
    let turn = rig.hold(dm(ANA, "hi")).await;
    let payload = json!({"action": "send", "text": "**hi**"});
    assert_eq!(turn.call_tool("echo", payload.clone()).await.unwrap(), payload);
    assert_eq!(turn.call_tool("act", payload).await.unwrap(), json!({"ids": ["OUT1"]}));
    assert_eq!(rig.texts(), ["*hi*"]);
}

#[tokio::test]
async fn an_action_payload_has_only_the_turns_rights() {
    let rig = with_tools(json!({})).await;
    let turn = rig.hold(dm(ANA, "hi")).await;
    for (payload, reason) in [
        (json!({"action": "send", "to": BEN, "text": "hi"}), "target-not-allowed"),
        (json!({"action": "poll", "question": "Go?", "options": ["a", "b"]}), "action-disabled"),
        (json!({"text": "hi"}), "invalid-action"),
    ] {
        assert_eq!(refusal(&turn, payload).await, reason);
    }
    assert!(rig.texts().is_empty());
}

#[tokio::test]
async fn an_action_payload_on_an_observing_account_is_refused_for_that_reason() {
    let rig = with_tools(json!({"observeOnly": true})).await;
    let turn = rig.hold(dm(ANA, "hi")).await;
    assert_eq!(refusal(&turn, json!({"action": "send", "text": "hi"})).await, "observe-only");
}

#[tokio::test]
async fn only_open_actions_are_listed() {
    for (actions, listed) in [
        (json!({}), "echo act crash send sessions_send"),
        (
            json!({"sendMessage": false, "reactions": true, "polls": true}),
            "echo act crash react poll sessions_send",
        ),
    ] {
        let rig = with_tools(json!({ "actions": actions })).await;
        assert_eq!(names(&*rig.hold(dm(ANA, "hi")).await), listed);
    }
}

#[tokio::test]
async fn a_groups_tool_policy_hides_and_refuses_tools_in_that_group_only() {
    for (tools, listed) in [
        (json!({"deny": ["ECHO"]}), "act crash send sessions_send"),
        (json!({"allow": ["*c*"], "deny": ["e*"]}), "act crash"),
        (json!({"allow": ["message"]}), "send"),
    ] {
        let rig = with_tools(
            json!({"groups": {"*": {"tools": tools}, GROUP: {"requireMention": false}}}),
        )
        .await;
        let turn = rig.hold(in_group(ANA, "hi")).await;
        assert_eq!(names(&turn), listed);
        assert!(matches!(turn.call_tool("echo", json!({})).await, Err(ToolError::Unavailable(_))));
        assert_eq!(names(&*rig.hold(dm(ANA, "hi")).await), "echo act crash send sessions_send");
    }
}
