//! Which agent and session a message reaches.

use serde_json::{Value, json};
use wa_channel::SessionKeyResolver;
use wa_channel::routing::{ConfigResolver, Origin, Route};

use crate::harness::{Rig, parse, peer};
use crate::wire::*;

fn route(file: &Value, account: &str, chat: &str) -> Route {
    let resolver: &dyn SessionKeyResolver = &ConfigResolver::new(&parse(&file.to_string()));
    resolver.resolve(&Origin::direct(&parse(account), &peer(chat)))
}

fn binding(agent: &str, account: &str, peer: Option<&str>) -> Value {
    let peer = peer.map(|id| json!({ "kind": "direct", "id": id }));
    json!({ "agentId": agent, "match": { "channel": "whatsapp", "accountId": account, "peer": peer } })
}

#[test]
fn the_scopes_shape_the_session_key() {
    let on_work = "agent:main:whatsapp:work:dm:+15550000002";
    for (session, account, chat, key) in [
        (json!({}), "default", ANA, ANA_SESSION),
        (json!({}), "work", ANA, on_work),
        (json!({"dmScope": "main"}), "work", ANA, MAIN_SESSION),
        (json!({"dmScope": "per-peer"}), "work", ANA, ANA_SESSION),
        (json!({"dmScope": "per-channel-peer"}), "work", ANA, ANA_SESSION),
        (json!({"dmScope": "per-account-channel-peer"}), "work", ANA, on_work),
        (json!({"identityLinks": {"Ana": [ANA]}}), "default", ANA, "agent:main:whatsapp:dm:ana"),
        (
            json!({"dmScope": "main"}),
            "default",
            GROUP,
            "agent:main:whatsapp:group:120363000000000001@g.us",
        ),
        (json!({"groupScope": "main"}), "default", GROUP, MAIN_SESSION),
    ] {
        assert_eq!(route(&json!({ "session": session }), account, chat).session_key, key);
    }
}

#[test]
fn the_most_exact_binding_wins_and_file_order_breaks_ties() {
    let mut bindings = vec![
        binding("channel", "*", None),
        binding("account", "work", None),
        binding("wildcard", "*", Some("*")),
        binding("first", "*", Some("+1 (555) 000-0002")),
        binding("second", "work", Some(ANA)),
    ];
    for (agent, rule) in [
        ("first", "binding.peer"),
        ("second", "binding.peer"),
        ("wildcard", "binding.peer.wildcard"),
        ("account", "binding.account"),
        ("channel", "binding.channel"),
        ("main", "default"),
    ] {
        let route = route(&json!({ "bindings": bindings }), "work", ANA);
        assert_eq!([route.agent_id.to_string(), route.matched_by.to_string()], [agent, rule]);
        bindings.retain(|binding| binding["agentId"] != agent);
    }
}

#[test]
fn a_binding_with_no_account_covers_the_default_one_and_its_scopes_override() {
    let binding = json!({"agentId": "coach", "match": {"channel": "whatsapp"}, "session": {"dmScope": "main"}});
    let file =
        json!({ "bindings": [binding], "channels": {"whatsapp": {"defaultAccount": "home"}} });
    assert_eq!(route(&file, "home", ANA).session_key, "agent:coach:main");
    assert_eq!(route(&file, "work", ANA).agent_id, "main");
}

#[test]
fn the_default_agent_is_the_marked_one_or_the_only_one() {
    for agents in [
        json!({"list": [{"id": "Coach"}]}),
        json!({"entries": {"main": {}, "coach": {"default": true}}}),
    ] {
        assert_eq!(route(&json!({ "agents": agents }), "default", ANA).agent_id, "coach");
    }
}

#[tokio::test]
async fn only_owners_share_the_main_session_by_default() {
    let mut rig = Rig::new(json!({"accounts": {"default": {}, "work": {}}})).await;
    for (sender, key) in [(OWNER, MAIN_SESSION), (ANA, ANA_SESSION), (BEN, BEN_SESSION)] {
        assert_eq!(rig.session_of(dm(sender, "hi")).await, key);
    }
    rig.switch_to("work");
    assert_eq!(rig.session_of(dm(ANA, "hi")).await, "agent:main:whatsapp:work:dm:+15550000002");
}

#[tokio::test]
async fn the_only_person_named_gets_the_main_key_but_no_owner_rights() {
    for (keys, key) in [
        (json!({"owners": [], "allowFrom": [ANA]}), MAIN_SESSION),
        (json!({"allowFrom": [ANA]}), ANA_SESSION),
        (json!({"owners": [], "allowFrom": [ANA, "*"]}), ANA_SESSION),
        (json!({"owners": [], "allowFrom": [ANA], "selfChatMode": true}), ANA_SESSION),
        (
            json!({"owners": [], "allowFrom": [ANA], "accounts": {"default": {}, "b": {"allowFrom": [BEN]}}}),
            ANA_SESSION,
        ),
    ] {
        let turn = Rig::new(keys).await.turn(dm(ANA, "hi")).await;
        assert_eq!((turn.session_key().as_str(), turn.message().unwrap().from_owner), (key, false));
    }
}
