//! A new config takes effect with no reconnect and no loss.

use serde_json::json;
use wa_channel::{
    AccountId,
    actions::RefusalReason,
    hooks::{DropReason, LinkState},
    whatsapp::ChannelError,
};

use crate::rig::{ANA, BEN, MINUTE, Rig, config, job, message};

#[tokio::test]
async fn a_reload_applies_to_new_messages_and_keeps_the_link_and_the_queue() {
    let only = |number| json!({ "dmPolicy": "allowlist", "allowFrom": [number] });
    for rig in Rig::both_with(only(ANA)) {
        let running = rig.start().await;
        rig.say(ANA, &["slow", "queued"]).await;
        running.reload(config(&only(BEN))).await.unwrap();
        rig.say(ANA, &["too late"]).await;
        rig.say(BEN, &["welcome"]).await;
        rig.sim.advance(MINUTE).await;
        assert_eq!(rig.wire(), ["re slow", "re queued", "re welcome"]);
        assert_eq!((rig.drops(), rig.connects()), (vec![DropReason::NotAllowed], 1));
    }
}

#[tokio::test]
async fn a_bad_config_leaves_the_old_one_in_force() {
    let rig = Rig::new();
    let running = rig.start().await;
    // Valid for the account that it lists, and not for the one that is running.
    let bad = json!({ "allowFrom": [], "accounts": { "work": { "allowFrom": ["*"] } } });
    assert!(matches!(running.reload(config(&bad)).await, Err(ChannelError::Config(_))));
    rig.say(ANA, &["one"]).await;
    assert_eq!(rig.wire(), ["re one"]);
    assert_eq!(running.health().len(), 1);
}

#[tokio::test]
async fn observe_only_stops_a_send_that_is_already_queued() {
    let rig = Rig::new();
    let running = rig.start().await;
    rig.disconnect_for(MINUTE).await;
    let outcome = rig.begin_send(&job(&running), ANA, "hello").await;
    running.reload(config(&json!({ "observeOnly": true }))).await.unwrap();
    rig.sim.advance(MINUTE).await;
    let refusal = outcome.all().remove(0).unwrap_err().refusal();
    assert_eq!((refusal, rig.wire().len()), (Some(RefusalReason::ObserveOnly), 0));
}

#[tokio::test]
async fn a_reload_starts_and_stops_accounts_and_keeps_their_work() {
    let rig = Rig::new();
    let running = rig.start().await;
    let work = rig.sim.transport(&"work".parse::<AccountId>().unwrap());
    let reload = async |enabled: bool| {
        let accounts = json!({ "accounts": { "default": {}, "work": { "enabled": enabled } } });
        rig.run(running.reload(config(&accounts))).await.unwrap();
        rig.sim.settle().await;
    };
    work.receive([message("M1", ANA, "slow"), message("M2", ANA, "next")]);
    reload(true).await;
    reload(false).await;
    assert_eq!((work.sent().len(), &running.health()[1].link), (1, &LinkState::Stopped(None)));
    reload(true).await;
    assert_eq!(rig.attempts(), ["slow#1", "next#1"]);
    assert_eq!((work.sent().len(), rig.connects()), (2, 1));
}
