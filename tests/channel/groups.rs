//! Which group messages start a turn.

use serde_json::json;

use crate::harness::Rig;
use crate::wire::*;

#[tokio::test]
async fn the_group_policy_decides_who_gets_a_turn() {
    for (keys, fates) in [
        (json!({}), ["turn", "not-allowed"]),
        (json!({"groupAllowFrom": [STRANGER]}), ["not-allowed", "turn"]),
        (json!({"groupAllowFrom": []}), ["not-allowed"; 2]),
        (json!({"allowFrom": [], "owners": [ANA]}), ["not-allowed"; 2]),
        (json!({"groupPolicy": "open"}), ["turn"; 2]),
        (json!({"groupPolicy": "disabled"}), ["disabled"; 2]),
        (json!({"groupPolicy": "open", "groups": {OTHER_GROUP: {}}}), ["group-not-listed"; 2]),
        (json!({"groups": {OTHER_GROUP: {}, "*": {}}}), ["turn", "not-allowed"]),
    ] {
        let rig = Rig::new(keys.clone()).await;
        for (sender, fate) in [ANA, STRANGER].into_iter().zip(fates) {
            assert_eq!(
                rig.fate(in_group(sender, "hi").tagging(ME)).await,
                fate,
                "{sender} under {keys}"
            );
        }
    }
}

#[tokio::test]
async fn either_of_our_ids_addresses_us_unless_they_are_the_owners_own() {
    for (self_chat, fate) in [(false, "turn"), (true, "no-mention")] {
        let rig =
            Rig::new(json!({"selfChatMode": self_chat, "mentionPatterns": ["\\bjarvis\\b"]})).await;
        let photo = with_content(GROUP, json!({"imageMessage": {"caption": "look"}}));
        for message in [
            in_group(ANA, "hi").tagging(ME),
            photo.key("participant", jid(ANA)).tagging(MY_LID),
            in_group(ANA, "hi").quoting("X").context("participant", MY_LID),
            in_group(ANA, "hi @15550000009!"),
            in_group(ANA, "hi @900000000000009"),
        ] {
            assert_eq!(rig.fate(message).await, fate);
        }
        assert_eq!(rig.fate(in_group(ANA, "Jarvis, hi")).await, "turn");
        let ours = rig.nudge(JOB_SESSION, GROUP).await;
        assert_eq!(rig.fate(in_group(ANA, "hi").quoting(&ours)).await, "turn");
        assert_eq!(rig.fate(in_group(STRANGER, "hi").quoting(&ours)).await, "not-allowed");
    }
}

#[tokio::test]
async fn near_misses_do_not_address_us() {
    let rig = Rig::new(json!({})).await;
    for message in [
        in_group(ANA, "hi").tagging(BEN),
        in_group(ANA, "hi").tagging("15550000009@lid"),
        in_group(ANA, "call 15550000009 or @155500000091"),
        with_content(GROUP, json!({"audioMessage": {}})).key("participant", jid(ANA)),
    ] {
        assert_eq!(rig.fate(message).await, "no-mention");
    }
}

#[tokio::test]
async fn a_groups_own_mention_setting_beats_the_wildcards() {
    for (own, fate) in [(json!({}), "turn"), (json!({"requireMention": true}), "no-mention")] {
        let rig = Rig::new(json!({"groups": {"*": {"requireMention": false}, GROUP: own}})).await;
        assert_eq!(rig.fate(in_group(ANA, "hi")).await, fate);
    }
}

#[tokio::test]
async fn the_last_unaddressed_messages_reach_the_next_turn_once() {
    let keys = json!({"historyLimit": 2});
    let mut rig = Rig::new(keys.clone()).await;
    rig.receive(["one", "two", "three"].map(|text| in_group(BEN, text))).await;
    rig.receive([
        in_group(STRANGER, "refused"),
        in_group(BEN, "away").key("remoteJid", OTHER_GROUP),
    ])
    .await;
    rig.restart(keys).await;
    for expected in [&["two", "three"][..], &[]] {
        let turn = rig.turn(in_group(ANA, "well?").tagging(ME)).await;
        assert_eq!(turn.history().iter().map(|old| old.body()).collect::<Vec<_>>(), expected);
    }
}
