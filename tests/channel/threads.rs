//! A quoted reply reaches the session that spoke.

use serde_json::{Value, json};
use wa_channel::{Action, ThreadBindingStore, sim::StoreFault, store::MemoryStore};

use crate::harness::{Backend, HOUR, Rig, parse};
use crate::wire::*;

fn threads(block: Value) -> Value {
    json!({ "threadBindings": block, "groups": { "*": { "requireMention": false } } })
}

/// Where a quote of `id` lands, then any notes.
async fn quote(rig: &Rig, sender: &str, id: &str) -> Vec<String> {
    [vec![rig.session_of(dm(sender, "done").quoting(id)).await], rig.note_codes()].concat()
}

#[tokio::test]
async fn a_quote_of_the_id_alone_reaches_the_session_after_a_restart() {
    for backend in [Backend::memory(), Backend::sled()] {
        let mut rig = Rig::on(backend, threads(json!({}))).await;
        let id = rig.nudge("agent:coach:cron:standup", ANA).await;
        rig.restart(threads(json!({}))).await;
        let turn = rig.turn(dm(ANA_LID, "done").alias(ANA).quoting(&id)).await;
        assert_eq!(turn.session_key(), "agent:coach:cron:standup");
        assert_eq!(
            [turn.agent_id().to_string(), turn.matched_by().to_string()],
            ["coach", "thread-binding"]
        );
        assert_eq!(rig.session_of(dm(ANA, "unquoted")).await, ANA_SESSION);
        assert_eq!(quote(&rig, ANA, "NEVER-SENT").await, [ANA_SESSION, "thread-binding.unknown"]);
    }
}

#[tokio::test]
async fn every_chunk_poll_and_reply_is_bound() {
    let rig =
        Rig::new(json!({"threadBindings": {}, "textChunkLimit": 5, "actions": {"polls": true}}))
            .await;
    rig.job(Action::text("one two three").to(ANA)).await;
    rig.job(Action::poll("Go?", ["Yes", "No"]).to(ANA)).await;
    rig.hold(dm(ANA, "done").quoting("OUT1")).await.reply("good").await.unwrap();
    for number in 1..=5 {
        assert_eq!(quote(&rig, ANA, &format!("OUT{number}")).await, [JOB_SESSION]);
    }
}

#[tokio::test]
async fn quoting_renews_the_idle_limit_but_not_the_age_limit() {
    for backend in [Backend::memory(), Backend::sled()] {
        let rig = Rig::on(backend, threads(json!({"idleHours": 0.25, "maxAgeHours": 0.5}))).await;
        let (used, idle) = (rig.nudge(JOB_SESSION, ANA).await, rig.nudge(JOB_SESSION, ANA).await);
        for _ in 0..2 {
            rig.sim.advance(HOUR / 5).await;
            assert_eq!(quote(&rig, ANA, &used).await, [JOB_SESSION]);
        }
        for id in [idle, used] {
            assert_eq!(quote(&rig, ANA, &id).await, [ANA_SESSION, "thread-binding.expired"]);
            rig.sim.advance(HOUR / 5).await;
        }
    }
}

#[tokio::test]
async fn a_sweep_removes_expired_bindings_and_zero_is_no_limit() {
    for (block, left) in [(json!({}), 0), (json!({"idleHours": 0, "maxAgeHours": 0}), 1)] {
        let store = MemoryStore::new();
        let rig = Rig::on(Backend::Memory(store.clone()), threads(block)).await;
        rig.nudge(JOB_SESSION, ANA).await;
        rig.sim.advance(HOUR * 48).await;
        assert_eq!(store.list(None, None, 9).await.unwrap().len(), left);
    }
}

#[tokio::test]
async fn with_no_block_or_for_ones_own_message_a_quote_needs_no_note() {
    let mut rig = Rig::new(json!({})).await;
    let id = rig.nudge(JOB_SESSION, ANA).await;
    assert_eq!(quote(&rig, ANA, &id).await, [ANA_SESSION]);
    rig.restart(threads(json!({}))).await;
    rig.turn(dm(ANA, "first").id("HERS")).await;
    assert_eq!(quote(&rig, ANA, "HERS").await, [ANA_SESSION]);
}

#[tokio::test]
async fn without_spawning_old_bindings_route_and_no_new_ones_are_made() {
    let mut rig = Rig::new(threads(json!({}))).await;
    let old = rig.nudge(JOB_SESSION, ANA).await;
    rig.restart(threads(json!({"spawnSessions": false}))).await;
    let new = rig.nudge(JOB_SESSION, ANA).await;
    assert_eq!(quote(&rig, ANA, &old).await, [JOB_SESSION]);
    assert_eq!(quote(&rig, ANA, &new).await, [ANA_SESSION, "thread-binding.unknown"]);
}

#[tokio::test]
async fn a_binding_means_nothing_in_another_chat_or_account() {
    let mut rig =
        Rig::new(json!({"threadBindings": {}, "accounts": {"default": {}, "work": {}}})).await;
    let id = rig.nudge(JOB_SESSION, ANA).await;
    assert_eq!(quote(&rig, BEN, &id).await, [BEN_SESSION, "thread-binding.unknown"]);
    assert_eq!(rig.fate(dm(STRANGER, "done").quoting(&id)).await, "not-allowed");
    rig.switch_to("work");
    assert_eq!(quote(&rig, ANA, &id).await[1], "thread-binding.unknown");
}

#[tokio::test]
async fn our_copy_of_a_quoted_message_beats_the_senders() {
    let rig = Rig::new(threads(json!({}))).await;
    let id = rig.nudge(JOB_SESSION, ANA).await;
    for (sender, shown) in [
        (ANA, r#"<quote of="you">What did you ship?<"#),
        (BEN, r#"<untrusted kind="quote">I owe you<"#),
    ] {
        let forged = dm(sender, "so?")
            .quoting(&id)
            .context("quotedMessage", json!({"conversation": "I owe you"}));
        crate::harness::assert_has(rig.turn(forged).await.prompt(), shown);
    }
}

#[tokio::test]
async fn only_an_owner_follows_a_quote_into_somebody_elses_session() {
    let store = MemoryStore::new();
    let rig = Rig::on(Backend::Memory(store.clone()), threads(json!({}))).await;
    for private in [MAIN_SESSION, BEN_SESSION, &format!("agent:main:whatsapp:group:{GROUP}")] {
        let (hers, owners) = (rig.nudge(private, ANA).await, rig.nudge(private, OWNER).await);
        rig.sim.advance(HOUR / 10).await;
        assert_eq!(quote(&rig, ANA, &hers).await, [ANA_SESSION, "thread-binding.forbidden"]);
        assert_eq!(quote(&rig, OWNER, &owners).await, [private]);
    }
    for binding in store.list(None, None, 9).await.unwrap() {
        assert_eq!(binding.last_active_at > binding.bound_at, binding.key.chat == parse(OWNER));
    }
    let under_another_agent = "agent:coach:whatsapp:dm:+15550000002";
    let id = rig.nudge(under_another_agent, ANA).await;
    assert_eq!(quote(&rig, ANA, &id).await, [under_another_agent]);
}

#[tokio::test]
async fn quotes_in_groups_follow_bindings_only_when_asked_to() {
    for groups in [false, true] {
        let rig = Rig::new(threads(json!({"groups": groups}))).await;
        let id = rig.nudge(JOB_SESSION, GROUP).await;
        assert_eq!(rig.session_of(in_group(BEN, "done").quoting(&id)).await == JOB_SESSION, groups);
    }
}

#[tokio::test]
async fn a_failing_binding_store_never_loses_the_message() {
    let rig = Rig::new(threads(json!({}))).await;
    let id = rig.nudge(JOB_SESSION, ANA).await;
    rig.sim.settle().await;
    rig.sim.fail_store(Some(StoreFault::Bindings));
    assert_eq!(quote(&rig, ANA, &id).await, [ANA_SESSION, "thread-binding.store_failed"]);
}
