//! Which direct messages start a turn.

use serde_json::{Value, json};
use wa_channel::hooks::{Deleted, Edited, MessageReceived, Reacted, Voted};
use wa_channel::store::{MemoryStore, StateStore};
use wa_channel::whatsapp::baileys;

use crate::harness::{Backend, HOUR, Rig, SECOND, record};
use crate::wire::*;

#[tokio::test]
async fn the_dm_policy_decides_who_gets_a_turn() {
    for (keys, fates) in [
        (json!({}), ["turn", "turn", "not-allowed"]),
        (json!({"allowFrom": []}), ["turn", "not-allowed", "not-allowed"]),
        (json!({"dmPolicy": "open", "allowFrom": ["*"]}), ["turn"; 3]),
        (json!({"dmPolicy": "pairing"}), ["turn", "turn", "pairing"]),
        (json!({"dmPolicy": "disabled"}), ["disabled"; 3]),
    ] {
        let rig = Rig::new(keys.clone()).await;
        for (sender, fate) in [OWNER, ANA, STRANGER].into_iter().zip(fates) {
            assert_eq!(rig.fate(dm(sender, "hi")).await, fate, "{sender} under {keys}");
        }
    }
}

#[tokio::test]
async fn a_number_linked_with_the_default_config_writes_to_nobody() {
    let rig = Rig::with(json!({}), |builder| builder.config(Default::default())).await;
    let friend = |n| dm(&format!("+155500001{n:02}"), "hi").at(rig.now() - HOUR * n * 3);
    rig.receive((0..21).map(friend)).await;
    assert_eq!(rig.drops.take_as(|dropped| dropped.reason.to_string()), ["not-allowed"; 21]);
    assert!(rig.traffic().is_empty());
}

#[tokio::test]
async fn stories_broadcasts_newsletters_and_unknown_servers_are_ignored() {
    let rig =
        Rig::new(json!({"dmPolicy": "open", "allowFrom": ["*"], "groupPolicy": "open"})).await;
    for chat in
        ["status@broadcast", "1@broadcast", "1@status", "1203630001@newsletter", "15550000002@bot"]
    {
        assert_eq!(rig.fate(dm(chat, "hi").key("participant", jid(ANA))).await, "ignored-chat");
    }
    assert!(rig.traffic().is_empty());
}

#[tokio::test]
async fn what_the_owner_types_to_others_is_never_a_prompt() {
    for mode in [Value::Null, true.into(), false.into()] {
        let rig = Rig::new(json!({"allowFrom": [ME, ANA], "selfChatMode": mode})).await;
        for message in [dm(ANA, "hi"), in_group(ME, "hi")] {
            assert_eq!(rig.fate(message.by_us()).await, "own-message");
        }
    }
}

#[tokio::test]
async fn self_chat_is_on_when_set_or_when_the_linked_number_is_named() {
    for (keys, fate) in [
        (json!({}), "own-message"),
        (json!({"selfChatMode": true}), "turn"),
        (json!({"allowFrom": [ME]}), "turn"),
        (json!({"owners": [ME]}), "turn"),
        (json!({"allowFrom": ["*"]}), "own-message"),
        (json!({"allowFrom": [ME], "selfChatMode": false}), "own-message"),
    ] {
        let rig = Rig::new(keys.clone()).await;
        let received = record::<MessageReceived>(&rig.hooks);
        for chat in [ME, MY_LID] {
            assert_eq!(rig.fate(dm(chat, "note").by_us()).await, fate, "{chat} under {keys}");
        }
        assert!(received.take().is_empty());
    }
}

#[tokio::test]
async fn an_echo_in_the_self_chat_is_dropped_even_after_a_restart() {
    let keys = json!({"selfChatMode": true});
    let mut rig = Rig::on(Backend::sled(), keys.clone()).await;
    let (early, late) = (rig.nudge(JOB_SESSION, ME).await, rig.nudge(JOB_SESSION, ME).await);
    let same_words = || dm(ME, "What did you ship?").by_us();
    assert_eq!(rig.fate(same_words().id(&early)).await, "own-message");
    rig.restart(keys).await;
    assert_eq!(rig.fate(same_words().id(&late)).await, "own-message");
    assert_eq!(rig.session_of(same_words()).await, MAIN_SESSION);
}

#[tokio::test]
async fn a_message_gets_one_turn_however_often_it_arrives_within_seven_days() {
    let mut rig = Rig::on(Backend::sled(), json!({})).await;
    let message = dm(ANA, "hi");
    rig.receive([message.clone()]).await;
    assert_eq!(rig.bodies(), ["hi"]);
    rig.restart(json!({})).await;
    rig.sim.clock().advance(HOUR * 24 * 7 - SECOND);
    assert_eq!(rig.fate(message).await, "duplicate");
    rig.receive(vec![dm(ANA, "twice at once"); 2]).await;
    assert_eq!(rig.bodies(), ["twice at once"]);
}

#[tokio::test]
async fn an_id_is_a_duplicate_only_from_the_same_account_chat_and_sender() {
    let keys = json!({"groups": {"*": {"requireMention": false}}, "accounts": {"default": {}, "work": {}}});
    let mut rig = Rig::new(keys).await;
    for message in [dm(ANA, "a"), dm(BEN, "b"), in_group(ANA, "c"), in_group(BEN, "d")] {
        assert_eq!(rig.fate(message.id("AAA1")).await, "turn");
    }
    rig.switch_to("work");
    assert_eq!(rig.fate(dm(ANA, "e").id("AAA1")).await, "turn");
}

#[tokio::test]
async fn a_stub_does_not_use_up_its_id() {
    let rig = Rig::new(json!({})).await;
    let stub = with_content(ANA, Value::Null).field("messageStubType", "CIPHERTEXT");
    assert_eq!(rig.fate(stub.id("AAA2")).await, "no-content");
    assert_eq!(rig.fate(dm(ANA, "decrypted").id("AAA2")).await, "turn");
}

#[tokio::test]
async fn old_backlog_becomes_context_and_an_import_is_forgotten() {
    let rig = Rig::new(json!({})).await;
    let received = record::<MessageReceived>(&rig.hooks);
    let mut import = dm(ANA, "imported").parsed();
    import.imported = true;
    rig.phone.receive([import]);
    assert_eq!(rig.fate(dm(ANA, "old").at(rig.now() - HOUR * 25)).await, "stale and stale");
    let turn = rig.turn(dm(ANA, "recent").at(rig.now() - HOUR * 23)).await;
    assert_eq!(turn.history().iter().map(|old| old.body()).collect::<Vec<_>>(), ["old"]);
    assert_eq!(received.take_as(|event| event.message.body().into_owned()), ["old", "recent"]);
}

#[tokio::test]
async fn a_message_is_marked_read_only_when_it_starts_a_turn_on_a_number_of_its_own() {
    for (keys, receipts) in [
        (json!({}), 1),
        (json!({"sendReadReceipts": false}), 0),
        (json!({"selfChatMode": true}), 0),
    ] {
        let rig = Rig::new(keys).await;
        rig.receive([dm(ANA, "hi"), dm(STRANGER, "hi"), in_group(ANA, "not for us")]).await;
        assert_eq!(rig.traffic().iter().filter(|sign| **sign == "read").count(), receipts);
    }
}

#[tokio::test]
async fn edits_deletions_reactions_and_votes_are_events_and_never_turns() {
    let rig = Rig::new(json!({})).await;
    let (edits, deletions) = (record::<Edited>(&rig.hooks), record::<Deleted>(&rig.hooks));
    let (reactions, votes) = (record::<Reacted>(&rig.hooks), record::<Voted>(&rig.hooks));
    let key = json!({ "id": "M1" });
    for message in [
        json!({"protocolMessage": {"key": key, "type": 14, "editedMessage": {"conversation": "new"}}}),
        json!({"protocolMessage": {"key": key, "type": "REVOKE"}}),
        json!({"reactionMessage": {"key": key, "text": "👍"}}),
        json!({"reactionMessage": {"key": key, "text": ""}}),
        json!({"pollUpdateMessage": {"pollCreationMessageKey": key}}),
    ] {
        assert_eq!(rig.fate(with_content(ANA, message.clone())).await, "");
        assert_eq!(rig.fate(with_content(STRANGER, message)).await, "not-allowed");
    }
    assert_eq!(edits.take_as(|edit| format!("{} {}", edit.target, edit.body)), ["M1 new"]);
    assert_eq!(reactions.take_as(|r| format!("{}{}", r.target, r.emoji)), ["M1👍", "M1"]);
    assert_eq!([deletions.only().target, votes.only().target], ["M1"; 2]);
}

#[tokio::test]
async fn a_malformed_message_is_reported_and_the_next_one_runs() {
    let rig = Rig::new(json!({})).await;
    baileys::events("{\"key\":").into_iter().for_each(|event| rig.phone.emit(event));
    assert_eq!(rig.fate(dm(ANA, "hi")).await, "turn");
    assert_eq!(rig.note_codes(), ["message.malformed"]);
}

#[tokio::test]
async fn a_refused_message_leaves_no_content_in_the_store() {
    let store = MemoryStore::new();
    let rig = Rig::on(Backend::Memory(store.clone()), json!({})).await;
    rig.receive([dm(STRANGER, "secret"), in_group(STRANGER, "secret"), in_group(ANA, "context")])
        .await;
    let entries = store.scan("", None, 999).await.unwrap();
    let holds = |word| {
        entries.iter().any(|(_, entry)| String::from_utf8_lossy(&entry.value).contains(word))
    };
    assert_eq!([holds("context"), holds("secret")], [true, false]);
}
