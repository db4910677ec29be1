//! Loading and building a config.

use serde_json::{Value, json};
use wa_channel::config::{
    AccountConfig, AccountMatch, ActionGates, AllowList, ConfigError, DmPolicy, DmScope,
    GroupConfig, Groups, MentionPatterns, PeerMatch, RouteBinding, Scopes, ThreadConfig,
};
use wa_channel::{Config, whatsapp::AccessPolicy};

use crate::harness::{HOUR, assert_has, config, epoch, file, parse};
use crate::wire::{ANA, BEN, GROUP, ME, STRANGER, dm};

fn error(file: &Value) -> ConfigError {
    file.to_string().parse::<Config>().expect_err(&file.to_string())
}

fn admits(config: &Config, account: &str, sender: &str) -> bool {
    AccessPolicy::new(config, &parse(account)).admit(&dm(sender, "hi").parsed(), epoch()).is_ok()
}

fn load(bytes: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Config::from_path(&file)
}

#[test]
fn builders_make_the_same_config_as_a_file() {
    let from_file: Config = parse(
        r#"{ // JSON5, with keys that belong to others
          gateway: { port: 1 },
          agents: { list: [{ id: " Main ", default: true, model: "x" }, { id: 'family' }] },
          session: { dmScope: "per-channel-peer", identityLinks: { ana: ["whatsapp:+15550000002", "telegram:7"] } },
          bindings: [
            { agentId: "elsewhere", match: { channel: "telegram" } },
            { agentId: "family", match: { channel: "whatsapp", accountId: "*", peer: { kind: "group", id: "*" } } },
          ],
          channels: { telegram: { anything: 1 }, whatsapp: {
            allowFrom: [15550000002], actions: { polls: true }, mentionPatterns: ["jarvis"],
            groups: { "120363000000000001@g.us": { requireMention: false } },
            threadBindings: { idleHours: .5 }, accounts: { Work: { dmPolicy: "disabled" } },
          } },
        }"#,
    );
    let chatty = GroupConfig::builder().require_mention(false).build();
    let whatsapp = AccountConfig::builder()
        .allow_from(AllowList::parse([ANA]).unwrap())
        .actions(ActionGates::builder().polls(true).build())
        .mention_patterns(MentionPatterns::new(["jarvis"]).unwrap())
        .groups(Groups::default().with(parse(GROUP), chatty))
        .thread_bindings(ThreadConfig::builder().idle(HOUR / 2).build());
    let family = RouteBinding::builder().agent(parse("family")).account(AccountMatch::Any);
    let from_code = Config::builder()
        .agents([parse("main"), parse("family")])
        .default_agent(parse("main"))
        .scopes(Scopes::builder().dm_scope(DmScope::PerPeer).build())
        .identity_links([("ana".into(), vec![parse(ANA)])])
        .bindings([family.peer(PeerMatch::AnyGroup).build()])
        .whatsapp(whatsapp.build())
        .accounts([(
            parse("work"),
            AccountConfig::builder().dm_policy(DmPolicy::Disabled).build(),
        )]);
    assert_eq!(from_code.build(), Ok(from_file));
}

#[test]
fn builders_are_checked_like_files() {
    let open = AccountConfig::builder().dm_policy(DmPolicy::Open).build();
    assert_eq!(
        Config::builder().whatsapp(open).build(),
        Err(error(&file(json!({"dmPolicy": "open"}))))
    );
}

#[test]
fn an_account_inherits_from_the_default_account_then_the_channel_and_lists_replace() {
    let accounts =
        json!({ "default": {"allowFrom": [BEN]}, "work": {}, "shop": {"allowFrom": [STRANGER]} });
    let layered = config(json!({ "allowFrom": [ANA], "accounts": accounts }));
    for (account, only) in [("default", BEN), ("work", BEN), ("absent", BEN), ("shop", STRANGER)] {
        for sender in [ANA, BEN, STRANGER] {
            assert_eq!(admits(&layered, account, sender), sender == only, "{sender} on {account}");
        }
    }
    assert!(admits(&config(json!({ "accounts": { "work": {} } })), "work", ANA));
}

#[test]
fn self_chat_is_not_inherited_from_the_default_account() {
    let config = config(json!({ "accounts": { "default": {"selfChatMode": true}, "work": {} } }));
    let me = crate::harness::peer(ME);
    let owns =
        |account| AccessPolicy::new(&config, &parse(account)).linked_as(me.clone()).is_owner(&me);
    assert_eq!([owns("default"), owns("work")], [true, false]);
}

#[test]
fn an_access_group_stands_for_its_whatsapp_members() {
    let mut file = file(json!({ "allowFrom": ["accessGroup:friends"] }));
    file["accessGroups"] =
        json!({ "friends": { "members": { "whatsapp": [ANA], "signal": [BEN] } } });
    let config = parse(&file.to_string());
    assert_eq!([ANA, BEN].map(|sender| admits(&config, "default", sender)), [true, false]);
}

#[test]
fn a_bad_whatsapp_key_is_refused_with_its_path_and_a_hint() {
    for (keys, path, hint) in [
        (json!({"dmPolcy": "open"}), "dmPolcy", "`dmPolicy`"),
        (json!({"dmPolicy": "alowlist"}), "dmPolicy", "did you mean `allowlist`"),
        (json!({"dmPolicy": "open"}), "allowFrom", "\"*\""),
        (json!({"allowFrom": [ANA, "07700 900123"]}), "allowFrom[1]", "country code"),
        (json!({"allowFrom": ANA}), "allowFrom", "list"),
        (json!({"allowFrom": [GROUP]}), "allowFrom", "`groups`"),
        (json!({"allowFrom": ["accessGroup:nobody"]}), "allowFrom[0]", "`accessGroups`"),
        (json!({"owners": ["*"]}), "owners", "everyone"),
        (json!({"owners": [], "relay": {"enabled": true}}), "owners", "relay"),
        (json!({"accounts": {"work": {"alowFrom": []}}}), "accounts.work.alowFrom", "`allowFrom`"),
        (json!({"accounts": {"Work": {}, "work": {}}}), "accounts.work", "twice"),
        (json!({"actions": {"poll": true}}), "actions.poll", "`polls`"),
        (json!({"actions": {"polls": "yes"}}), "actions.polls", "boolean"),
        (json!({"groups": {ANA: {}}}), "groups", "@g.us"),
        (
            json!({"groups": {"*": {"requireMentoin": true}}}),
            "groups.*.requireMentoin",
            "`requireMention`",
        ),
        (
            json!({"groups": {"*": {"toolsBySender": {ANA: {}}}}}),
            "groups.*.toolsBySender",
            "before_tool_call",
        ),
        (json!({"mentionPatterns": ["("]}), "mentionPatterns", "unclosed"),
        (json!({"threadBindings": {"idleHours": -1}}), "threadBindings.idleHours", "negative"),
        (json!({"textChunkLimit": 0}), "textChunkLimit", "zero"),
        (json!({"mediaMaxMb": 0}), "mediaMaxMb", "zero"),
        (json!({"ackReaction": {"emoji": "ok"}}), "ackReaction", "emoji"),
    ] {
        let error = error(&file(keys));
        assert_eq!(error.path, format!("channels.whatsapp.{path}"));
        assert_has(error, hint);
    }
}

#[test]
fn a_bad_routing_key_is_refused_with_its_path_and_a_hint() {
    let bound = |agent: &str, peer: Value| {
        let binding = json!({ "agentId": agent, "match": { "channel": "whatsapp", "peer": peer } });
        json!({ "agents": { "entries": { "family": {} } }, "bindings": [binding] })
    };
    for (file, path, hint) in [
        (bound("famly", Value::Null), "bindings[0].agentId", "`family`"),
        (bound("family", json!({"kind": "group", "id": ANA})), "bindings[0].match.peer.id", "kind"),
        (json!({"agents": {"list": [{"id": "a"}, {"id": "b"}]}}), "agents", "default"),
        (json!({"session": {"dmScope": "per-pear"}}), "session.dmScope", "`per-peer`"),
        (
            json!({"session": {"sendPolicy": {"rules": [{"action": "deny"}]}}}),
            "session.sendPolicy",
            "sendTo",
        ),
        (
            json!({"session": {"identityLinks": {"a": [ANA], "b": [ANA]}}}),
            "session.identityLinks.b",
            "two",
        ),
        (json!({"channels": {"$include": "more.json"}}), "channels", "$include"),
    ] {
        let error = error(&file);
        assert_eq!(error.path, path);
        assert_has(error, hint);
    }
}

#[test]
fn a_key_with_no_effect_loads_with_a_warning_that_names_it() {
    let inert = "capabilities configWrites contextVisibility defaultTo direct dmHistoryLimit dms \
        healthMonitor heartbeatVisibility markdown messagePrefix name pluginHooks reactionLevel \
        responsePrefix streaming chunkMode actions.calls groups.*.systemPrompt accounts.work.name";
    for path in inert.split_whitespace() {
        let config = config(path.rsplit('.').fold(json!("x"), |inner, key| json!({ key: inner })));
        assert_eq!(config.warnings().len(), 1, "{path}");
        assert_has(&config.warnings()[0], &format!("channels.whatsapp.{path} "));
    }
    assert!(config(json!({})).warnings().is_empty());
}

#[test]
fn a_key_that_openclaw_keeps_outside_the_channel_warns_and_names_ours() {
    let warnings = |file: Value| parse::<Config>(&file.to_string()).warnings().to_vec();
    for (path, ours) in [
        ("commands.ownerAllowFrom", "owners"),
        ("messages.ackReaction", "ackReaction"),
        ("messages.groupChat.mentionPatterns", "mentionPatterns"),
        ("messages.inbound.byChannel.whatsapp", "debounceMs"),
        ("agents.entries.main.groupChat.mentionPatterns", "mentionPatterns"),
    ] {
        let file = path.rsplit('.').fold(json!("x"), |inner, key| json!({ key: inner }));
        assert_eq!(
            warnings(file),
            [format!("{path} has no effect here; set channels.whatsapp.{ours}")]
        );
    }
    let agents = json!([{ "id": "main" }, { "id": "b", "groupChat": { "mentionPatterns": [] } }]);
    assert_has(&warnings(json!({ "agents": { "list": agents } }))[0], "agents.list[1].groupChat");
    assert_eq!(warnings(json!({ "messages": { "responsePrefix": "[bot]" } })).len(), 1);
    for others in [json!(7), json!({ "tts": {}, "inbound": { "byChannel": { "slack": 900 } } })] {
        assert!(warnings(json!({ "messages": others })).is_empty());
    }
}

#[test]
fn a_gateway_can_read_the_threads_and_gates_that_an_account_inherits() {
    let work = json!({ "threadBindings": { "idleHours": 1 }, "actions": { "reactions": true } });
    let config = config(json!({ "actions": { "polls": true }, "accounts": { "work": work } }));
    let (work, other) = (parse("work"), parse("other"));
    assert_eq!(config.thread_bindings(&work), ThreadConfig::builder().idle(HOUR).build());
    assert_eq!(config.thread_bindings(&other), ThreadConfig::builder().enabled(false).build());
    let gates = [work, other].map(|account| config.action_gates(&account));
    assert_eq!(
        gates.map(|gates| (gates.polls(), gates.reactions())),
        [(true, true), (true, false)]
    );
}

#[test]
fn a_file_loads_with_a_byte_order_mark_or_as_utf16() {
    let text = format!("\u{feff}{:#}", file(json!({ "ackReaction": "👀" }))).replace('\n', "\r\n");
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(load(bytes), Ok(config(json!({ "ackReaction": "👀" }))));
    }
}

#[test]
fn an_unreadable_file_is_refused_with_the_cause() {
    assert_has(load(b"{ name: '\xe9' }").unwrap_err(), "UTF-8");
    assert_has(load("{\n  channels: {\n  ,, }").unwrap_err(), "line 3");
    assert_has(load(vec![b' '; (16 << 20) + 1]).unwrap_err(), "16 MiB");
    assert_has(load(format!("{{ a: [{}] }}", "{},".repeat(500_000))).unwrap_err(), "500,000");
    assert_has(Config::from_path("no-such-config.json").unwrap_err(), "no-such-config.json");
    assert!(load(format!("{{ a: {}", "[".repeat(100_000))).is_err());
}
