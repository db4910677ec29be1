//! `wa-channel check`.

use serde_json::{Value, json};

use crate::{host::*, scene::*};

async fn check(config: &Value, options: &str) -> Ran {
    let scene = Scene::empty();
    let file = scene.file("config.json5", config.to_string());
    Ran::of(binary(&format!("check {options} --config")).arg(file).spawn().unwrap()).await
}

#[tokio::test]
async fn it_says_who_reaches_which_agent() {
    let mut config = config();
    let peer = json!({ "channel": "whatsapp", "peer": { "kind": "direct", "id": STRANGER } });
    config["agents"] = json!({ "entries": { "main": { "default": true }, "desk": {} } });
    config["bindings"] = json!([{ "agentId": "desk", "match": peer }]);
    let text = check(&config, "").await.out;
    let text = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    for part in [
        "Account default: 3 named people can write to it directly. Anyone else is sent a pairing",
        "Anyone else is relayed to the owner",
        "a job's session is shared by all whom it writes to",
        "default +15550000001 (owner) main agent:main:main",
        "default +15550000004 (once approved) desk agent:desk:whatsapp:dm:+15550000004",
        "default any group (when addressed) main agent:main:whatsapp:group:<group>",
        "No two chats share a session.",
    ] {
        assert_has(&text, part);
    }
}

#[tokio::test]
async fn it_names_those_who_share_a_session_and_warns() {
    let whatsapp = json!({ "dmPolicy": "open", "allowFrom": ["*", ANA], "name": "Desk" });
    let config = json!({ "session": { "dmScope": "main" }, "channels": { "whatsapp": whatsapp } });
    let ran = check(&config, "").await;
    assert_eq!(ran.code, Some(0));
    assert_has(&ran.out, "agent:main:main is shared by: +15550000002, anyone else.");
    assert_has(&ran.err, "warning: channels.whatsapp.name has no effect");
    let report: Value = parse(&check(&config, "--json").await.ok());
    assert_eq!(report["sharedSessions"][0]["who"], json!([ANA, "anyone else"]));
    assert!(report["valid"] == true && report["warnings"][0].is_string());
}

#[tokio::test]
async fn a_bad_config_is_named_in_both_forms() {
    let config = json!({ "channels": { "whatsapp": { "dmPolicy": "opne" } } });
    check(&config, "").await.fails(2, "dmPolicy");
    let ran = check(&config, "--json").await;
    let report: Value = parse(&ran.out);
    assert_eq!((ran.code, &report["valid"]), (Some(2), &json!(false)));
    assert_has(report["errors"][0].as_str().unwrap(), "dmPolicy");
}
