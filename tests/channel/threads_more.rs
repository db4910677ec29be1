//! Leaving, following, limiting and spawning threads, in a channel and with the router alone.

use std::future::pending;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use tempfile::TempDir;
use wa_channel::{
    AccountId, Action, Config, SessionKey, ThreadBindingStore,
    bindings::{BindingKey, Routed, ThreadBinding, ThreadLimits, ThreadRouter},
    config::{SpawnContext, ThreadConfig},
    hooks::SessionStart,
    message::{Content, Quote},
    routing::{ConfigResolver, Origin},
    store::{MemoryStore, SledStore},
};

use crate::harness::{Backend, HOUR, Rig, SECOND, epoch, parse, peer, record, verdict};
use crate::wire::*;

const CHILD: &str = "session:incident";
const GROUP_SESSION: &str = "agent:main:whatsapp:group:120363000000000001@g.us";

fn threads(block: Value) -> Value {
    json!({ "threadBindings": block, "groups": { "*": { "requireMention": false } } })
}

/// A channel on sled, and the id of a message that the job has sent to `chat`.
async fn nudged(keys: &Value, chat: &str) -> (Rig, String) {
    let rig = Rig::on(Backend::sled(), keys.clone()).await;
    let id = rig.nudge(JOB_SESSION, chat).await;
    (rig, id)
}

/// Where a message lands, then any notes.
async fn landing(rig: &Rig, message: Wire) -> Vec<String> {
    [vec![rig.session_of(message).await], rig.note_codes()].concat()
}

fn reply(id: &str) -> Wire {
    dm(ANA, "done").quoting(id)
}

#[tokio::test]
async fn main_with_text_takes_the_default_route_once_and_loses_the_command() {
    let (rig, id) = nudged(&threads(json!({})), ANA).await;
    for text in ["/main new topic", " /MAIN\nnew topic"] {
        let turn = rig.turn(dm(ANA, text).quoting(&id)).await;
        assert_eq!([turn.session_key().as_str(), &turn.body()], [ANA_SESSION, "new topic"]);
    }
    for text in ["/mainly fine", "see /main"] {
        let turn = rig.turn(dm(ANA, text).quoting(&id)).await;
        assert_eq!([turn.session_key().as_str(), &turn.body()], [JOB_SESSION, text]);
    }
}

#[tokio::test]
async fn a_bare_main_redirects_only_that_senders_next_message_even_after_a_restart() {
    let keys = threads(json!({}));
    let (mut rig, hers) = nudged(&keys, ANA).await;
    let his = rig.nudge(JOB_SESSION, BEN).await;
    assert_eq!(rig.fate(dm(ANA, "/main")).await, "");
    rig.restart(keys).await;
    assert_eq!(landing(&rig, dm(BEN, "done").quoting(&his)).await, [JOB_SESSION]);
    assert_eq!(landing(&rig, dm(ANA_LID, "done").alias(ANA).quoting(&hers)).await, [ANA_SESSION]);
    assert_eq!(landing(&rig, reply(&hers)).await, [JOB_SESSION]);
}

#[tokio::test]
async fn main_as_a_caption_delivers_its_picture() {
    let (rig, id) = nudged(&threads(json!({})), ANA).await;
    let picture = with_content(ANA, json!({ "imageMessage": { "caption": "/main" } }));
    assert_eq!(landing(&rig, picture.quoting(&id)).await, [ANA_SESSION]);
    assert_eq!(landing(&rig, reply(&id)).await, [JOB_SESSION]);
}

#[tokio::test]
async fn main_is_ordinary_text_where_threads_are_off() {
    let rig = Rig::new(json!({})).await;
    assert_eq!(rig.turn(dm(ANA, "/main hello")).await.body(), "/main hello");
    let rig = Rig::new(threads(json!({}))).await;
    assert_eq!(rig.turn(in_group(ANA, "/main")).await.body(), "/main");
}

#[tokio::test]
async fn a_quote_for_a_pruned_session_takes_the_default_route_and_renews_nothing() {
    let rig = Rig::with(threads(json!({})), |builder| {
        builder.session_exists(async |key: SessionKey| Ok(key != JOB_SESSION))
    })
    .await;
    let (pruned, kept) = (rig.nudge(JOB_SESSION, ANA).await, rig.nudge(CHILD, ANA).await);
    rig.sim.advance(HOUR * 3 / 2).await;
    let missing = [ANA_SESSION, "thread-binding.session_missing"];
    assert_eq!(landing(&rig, reply(&pruned)).await, missing);
    assert_eq!(landing(&rig, reply(&kept)).await, [CHILD]);
    rig.sim.advance(HOUR).await;
    assert_eq!(landing(&rig, reply(&pruned)).await, [ANA_SESSION, "thread-binding.unknown"]);
    assert_eq!(landing(&rig, reply(&kept)).await, [CHILD]);
}

#[tokio::test]
async fn a_session_check_that_fails_panics_or_hangs_counts_as_a_yes() {
    let check = async |key: SessionKey| match key.as_str() {
        "session:fails" => Err("the database is down".into()),
        "session:panics" => panic!("the check has a bug"),
        _ => pending().await,
    };
    let rig = Rig::with(threads(json!({})), |builder| builder.session_exists(check)).await;
    for session in ["session:fails", "session:panics", "session:hangs"] {
        rig.receive([reply(&rig.nudge(session, ANA).await)]).await;
        rig.sim.advance(SECOND * 5).await;
        assert_eq!(rig.agent.turns.only().session_key(), session);
    }
}

#[tokio::test]
async fn sweeps_run_at_the_start_and_every_hour() {
    let keys = threads(json!({ "idleHours": 0.25 }));
    let (mut rig, id) = nudged(&keys, ANA).await;
    let [expired, swept] = ["expired", "unknown"].map(|code| format!("thread-binding.{code}"));
    rig.sim.advance(HOUR / 2).await;
    assert_eq!(landing(&rig, reply(&id)).await, [ANA_SESSION, &expired]);
    rig.restart(keys).await;
    assert_eq!(landing(&rig, reply(&id)).await, [ANA_SESSION, &swept]);
    for _ in 0..2 {
        let id = rig.nudge(JOB_SESSION, ANA).await;
        for code in [&expired, &swept] {
            rig.sim.advance(HOUR / 2).await;
            assert_eq!(landing(&rig, reply(&id)).await, [ANA_SESSION, code]);
        }
    }
}

#[tokio::test]
async fn a_sends_own_limits_replace_the_accounts_in_both_directions() {
    let keys = threads(json!({}));
    let (mut rig, usual) = nudged(&keys, ANA).await;
    for max_age in [Some(HOUR / 2), None] {
        let limits = ThreadLimits { idle: None, max_age };
        assert_eq!(rig.job(Action::text("Well?").to(ANA).with_thread_limits(limits)).await, "sent");
    }
    rig.restart(keys).await;
    rig.sim.advance(HOUR / 2).await;
    assert_eq!(landing(&rig, reply("OUT2")).await, [ANA_SESSION, "thread-binding.expired"]);
    assert_eq!(landing(&rig, reply(&usual)).await, [JOB_SESSION]);
    rig.sim.advance(HOUR * 30).await;
    assert_eq!(landing(&rig, reply(&usual)).await[0], ANA_SESSION);
    assert_eq!(landing(&rig, reply("OUT3")).await, [JOB_SESSION]);
}

#[tokio::test]
async fn a_spawned_session_starts_once_with_its_parent_and_the_context_it_was_spawned_under() {
    for (block, context) in [
        (json!({}), SpawnContext::Isolated),
        (json!({ "defaultSpawnContext": "fork" }), SpawnContext::Fork),
    ] {
        let mut rig = Rig::on(Backend::sled(), threads(block)).await;
        let starts = record::<SessionStart>(&rig.hooks);
        let child = rig.session("agent:coach:cron:standup").spawn(parse(CHILD));
        let id = child.send(ANA, "The build is red").await.unwrap().ids[0].to_string();
        rig.restart(threads(json!({}))).await;
        for _ in 0..2 {
            let turn = rig.turn(reply(&id)).await;
            assert_eq!([turn.session_key().as_str(), turn.agent_id().as_str()], [CHILD, "coach"]);
        }
        let spawned = starts.only().spawned.unwrap();
        assert_eq!((spawned.parent, spawned.context), (parse("agent:coach:cron:standup"), context));
        rig.turn(dm(ANA, "unquoted")).await;
        assert!(starts.only().spawned.is_none());
    }
}

#[tokio::test]
async fn a_spawn_that_would_not_be_bound_sends_nothing() {
    for (keys, chat) in [
        (json!({}), ANA),
        (threads(json!({ "spawnSessions": false })), ANA),
        (threads(json!({})), GROUP),
    ] {
        let rig = Rig::new(keys).await;
        let sent = rig.session(JOB_SESSION).spawn(parse(CHILD)).send(chat, "hello").await;
        assert_eq!((verdict(sent).as_str(), rig.texts().len()), ("action-disabled", 0));
    }
}

#[tokio::test]
async fn unquoted_messages_follow_the_last_quote_until_main() {
    let keys = threads(json!({ "followUnquoted": true }));
    let (mut rig, first) = nudged(&keys, ANA).await;
    let second = rig.nudge(CHILD, ANA).await;
    assert_eq!(landing(&rig, dm(ANA, "before any quote")).await, [ANA_SESSION]);
    for (id, session, leave) in [(&first, JOB_SESSION, "/main"), (&second, CHILD, "/main hello")] {
        rig.turn(reply(&first)).await;
        rig.turn(reply(id)).await;
        rig.restart(keys.clone()).await;
        assert_eq!(landing(&rig, dm(ANA, "and more")).await, [session]);
        assert_eq!(landing(&rig, dm(BEN, "mine")).await, [BEN_SESSION]);
        rig.fate(dm(ANA, leave)).await;
        for _ in 0..2 {
            assert_eq!(landing(&rig, dm(ANA, "elsewhere")).await, [ANA_SESSION]);
        }
    }
}

#[tokio::test]
async fn following_renews_a_thread_and_ends_with_one_note_when_it_expires() {
    let keys = threads(json!({ "followUnquoted": true, "idleHours": 0.25 }));
    let (rig, id) = nudged(&keys, ANA).await;
    rig.turn(reply(&id)).await;
    for _ in 0..2 {
        rig.sim.advance(HOUR / 5).await;
        assert_eq!(landing(&rig, dm(ANA, "more")).await, [JOB_SESSION]);
    }
    rig.sim.advance(HOUR / 4).await;
    assert_eq!(landing(&rig, dm(ANA, "late")).await, [ANA_SESSION, "thread-binding.expired"]);
    assert_eq!(landing(&rig, dm(ANA, "later")).await, [ANA_SESSION]);
}

#[tokio::test]
async fn turning_following_off_ends_it() {
    let (mut rig, id) = nudged(&threads(json!({ "followUnquoted": true })), ANA).await;
    rig.turn(reply(&id)).await;
    rig.restart(threads(json!({}))).await;
    assert_eq!(landing(&rig, dm(ANA, "more")).await, [ANA_SESSION]);
}

#[tokio::test]
async fn in_a_group_each_member_follows_and_leaves_alone() {
    let keys = threads(json!({ "groups": true, "followUnquoted": true }));
    let (mut rig, id) = nudged(&keys, GROUP).await;
    assert_eq!(landing(&rig, in_group(ANA, "done").quoting(&id)).await, [JOB_SESSION]);
    rig.restart(keys).await;
    assert_eq!(landing(&rig, in_group(BEN, "hello")).await, [GROUP_SESSION]);
    assert_eq!(landing(&rig, dm(ANA, "in private")).await, [ANA_SESSION]);
    rig.fate(in_group(BEN, "/main")).await;
    assert_eq!(landing(&rig, in_group(ANA, "more")).await, [JOB_SESSION]);
    assert_eq!(landing(&rig, in_group(BEN, "done").quoting(&id)).await, [GROUP_SESSION]);
    let leaving = in_group(ANA, "@15550000009 /main hello").tagging(ME);
    assert_eq!(landing(&rig, leaving).await, [GROUP_SESSION]);
    assert_eq!(landing(&rig, in_group(ANA, "more")).await, [GROUP_SESSION]);
}

#[tokio::test]
async fn a_quote_in_a_group_does_not_enter_a_members_private_session() {
    let rig = Rig::new(threads(json!({ "groups": true, "followUnquoted": true }))).await;
    let id = rig.nudge(ANA_SESSION, GROUP).await;
    let forbidden = [GROUP_SESSION, "thread-binding.forbidden"];
    assert_eq!(landing(&rig, in_group(ANA, "done").quoting(&id)).await, forbidden);
    assert_eq!(landing(&rig, in_group(ANA, "more")).await, [GROUP_SESSION]);
}

fn router(dir: &TempDir, config: ThreadConfig) -> ThreadRouter {
    let store = SledStore::open(dir).unwrap();
    ThreadRouter::new(config, store, ConfigResolver::new(&Config::default()))
}

fn binding(chat: &str, id: &str, session: &str) -> ThreadBinding {
    let (account_id, chat, stanza_id) = (AccountId::default(), parse(chat), parse(id));
    let key = BindingKey { account_id, chat, stanza_id };
    ThreadBinding::new(key, parse(session), parse("main"), epoch())
}

/// Routes Ana's message, which quotes `id` unless that is empty.
async fn route(
    router: &ThreadRouter,
    chat: &str,
    text: &str,
    id: &str,
    at: DateTime<Utc>,
) -> Routed {
    let mut content = Content::from(text);
    content.quote = id.parse().ok().map(Quote::new);
    let (account, chat, ana) = (AccountId::default(), peer(chat), peer(ANA));
    router.route(&Origin::in_chat(&account, &chat, &ana), &content, at).await
}

/// Where her direct message lands, then any fallback.
async fn routed(router: &ThreadRouter, id: &str, at: DateTime<Utc>) -> Vec<String> {
    let Routed { route, fallback, .. } = route(router, ANA, "done", id, at).await;
    let note = fallback.map(|fallback| fallback.code().to_string());
    [route.session_key.to_string()].into_iter().chain(note).collect()
}

#[tokio::test]
async fn the_router_alone_follows_and_leaves_threads_across_a_reopening() {
    let (dir, now) = (TempDir::new().unwrap(), epoch());
    let open = || router(&dir, ThreadConfig::builder().follow_unquoted(true).build());
    open().record(binding(ANA, "M1", JOB_SESSION)).await.unwrap();
    assert_eq!(routed(&open(), "M1", now).await, [JOB_SESSION]);
    assert_eq!(routed(&open(), "", now).await, [JOB_SESSION]);
    assert!(!route(&open(), ANA, "/main", "", now).await.starts_turn);
    let router = open();
    assert_eq!(routed(&router, "M1", now).await, [ANA_SESSION]);
    assert_eq!(routed(&router, "M1", now).await, [JOB_SESSION]);
    let left = route(&router, ANA, "/main hello", "M1", now).await;
    assert_eq!((left.route.session_key, left.text), (parse(ANA_SESSION), Some("hello".into())));
    assert_eq!(routed(&router, "", now).await, [ANA_SESSION]);
}

#[tokio::test]
async fn the_router_alone_gives_each_reason_for_a_fallback_and_sweeps() {
    let (dir, later) = (TempDir::new().unwrap(), epoch() + HOUR * 2);
    let router = router(&dir, ThreadConfig::default());
    let router = router.with_session_check(async |key| key != CHILD);
    router.record(binding(ANA, "OLD", JOB_SESSION)).await.unwrap();
    for (id, session) in [("LASTING", JOB_SESSION), ("PRUNED", CHILD), ("PRIVATE", BEN_SESSION)] {
        let mut binding = binding(ANA, id, session);
        binding.limits = Some(ThreadLimits::default());
        router.record(binding).await.unwrap();
    }
    for (id, code) in [
        ("OLD", "expired"),
        ("PRUNED", "session_missing"),
        ("PRIVATE", "forbidden"),
        ("NEVER", "unknown"),
    ] {
        let note = format!("thread-binding.{code}");
        assert_eq!(routed(&router, id, later).await, [ANA_SESSION, &note]);
    }
    assert_eq!(router.sweep(&AccountId::default(), later).await.unwrap(), 1);
    assert_eq!(routed(&router, "LASTING", later).await, [JOB_SESSION]);
}

#[tokio::test]
async fn the_router_alone_spawns_in_a_group_only_when_asked_to() {
    for groups in [false, true] {
        let (dir, bindings) = (TempDir::new().unwrap(), MemoryStore::new());
        let config = ThreadConfig::builder().default_spawn_context(SpawnContext::Fork);
        let router = router(&dir, config.groups(groups).build());
        let router = router.with_binding_store(bindings.clone());
        router.spawn(binding(GROUP, "M1", CHILD), parse(JOB_SESSION)).await.unwrap();
        let spawned = router.spawned(&parse(CHILD)).await.unwrap();
        let expected = groups.then(|| (parse(JOB_SESSION), SpawnContext::Fork));
        assert_eq!(spawned.map(|spawned| (spawned.parent, spawned.context)), expected);
        assert_eq!(bindings.list(None, None, 9).await.unwrap().len(), usize::from(groups));
        let session = route(&router, GROUP, "done", "M1", epoch()).await.route.session_key;
        assert_eq!(session, if groups { CHILD } else { GROUP_SESSION });
    }
}
