//! What may leave, to whom, and in what form.

use serde_json::json;
use wa_channel::whatsapp::transport::Payload;
use wa_channel::{Action, actions::Attachment, hooks::MessageReceived};

use crate::harness::{Rig, SECOND, parse, record, verdict};
use crate::wire::*;

const NOT_ALLOWED: &str = "target-not-allowed";

fn one_of_each() -> [Action; 3] {
    [Action::text("hi"), Action::react(parse("M1"), "👍"), Action::poll("Go?", ["Yes", "No"])]
}

fn image(caption: &str) -> Action {
    Action::media(Attachment::bytes("image/png", [1, 2, 3]), caption)
}

#[tokio::test]
async fn each_action_has_its_own_gate() {
    let closed = "action-disabled";
    for (gates, verdicts) in [
        (json!({}), ["sent", closed, closed]),
        (json!({"sendMessage": false, "reactions": true}), [closed, "sent", closed]),
        (json!({"sendMessage": false, "polls": true}), [closed, closed, "sent"]),
    ] {
        let rig = Rig::new(json!({ "actions": gates })).await;
        for (action, expected) in one_of_each().into_iter().zip(verdicts) {
            assert_eq!(rig.job(action.to(ANA)).await, expected);
        }
        assert_eq!(rig.traffic(), ["sent"]);
    }
}

#[tokio::test]
async fn an_observing_account_hears_everything_and_shows_nothing() {
    let actions = json!({"reactions": true, "polls": true});
    let rig = Rig::new(json!({"observeOnly": true, "actions": actions, "ackReaction": "👀", "dmPolicy": "pairing"})).await;
    let received = record::<MessageReceived>(&rig.hooks);
    let turn = rig.hold(dm(ANA, "hi")).await;
    rig.receive([dm(STRANGER, "let me in")]).await;
    for action in one_of_each() {
        assert_eq!(verdict(turn.perform(action.clone()).await), "observe-only");
        assert_eq!(rig.job(action.to(ANA)).await, "observe-only");
    }
    assert_eq!(received.only().message.body(), "hi");
    assert!(rig.traffic().is_empty());
}

#[tokio::test]
async fn by_default_only_the_host_and_owners_write_to_other_chats_and_only_to_admitted_ones() {
    let rig = Rig::new(json!({"groups": {GROUP: {}}})).await;
    let (owner, ana) = (rig.hold(dm(OWNER, "hi")).await, rig.hold(dm(ANA, "hi")).await);
    for (target, trusted) in
        [(BEN, "sent"), (GROUP, "sent"), (STRANGER, NOT_ALLOWED), (OTHER_GROUP, NOT_ALLOWED)]
    {
        let action = Action::text("hi").to(target);
        assert_eq!(rig.job(action.clone()).await, trusted);
        assert_eq!(verdict(owner.perform(action.clone()).await), trusted);
        assert_eq!(verdict(ana.perform(action).await), NOT_ALLOWED);
    }
    assert_eq!(verdict(ana.perform(Action::text("hi").to(ANA)).await), "sent");
}

#[tokio::test]
async fn the_send_list_decides_for_everyone_and_grants_no_right_to_prompt() {
    let rig = Rig::new(json!({"sendTo": [STRANGER]})).await;
    let turn = rig.hold(in_group(ANA, "tell me in private").tagging(ME)).await;
    for (target, expected) in [(STRANGER, "sent"), (ANA, NOT_ALLOWED)] {
        assert_eq!(verdict(turn.perform(Action::text("hi").to(target)).await), expected);
        assert_eq!(rig.job(Action::text("hi").to(target)).await, expected);
    }
    assert_eq!(verdict(turn.reply("here, then").await), "sent");
    assert_eq!(rig.fate(dm(STRANGER, "hi")).await, "not-allowed");
}

#[tokio::test]
async fn bare_digits_are_a_target_only_if_they_name_somebody_known() {
    let rig = Rig::new(json!({"sendTo": ["*"]})).await;
    for target in ["5550000002", "Ana", "", "status@broadcast"] {
        assert_eq!(rig.job(Action::text("hi").to(target)).await, "invalid-target");
    }
    assert_eq!(rig.job(Action::text("to nobody")).await, "invalid-target");
    for target in ["15550000002", "1203630001@newsletter"] {
        assert_eq!(rig.job(Action::text("hi").to(target)).await, "sent");
    }
}

#[tokio::test]
async fn the_silence_token_and_blank_text_send_nothing_on_any_path() {
    let rig = Rig::new(json!({})).await;
    let turn = rig.hold(dm(ANA, "hi")).await;
    for text in ["NO_REPLY", " no_reply\n", "A note to self.\r\nNO_REPLY", "", " \n"] {
        assert!(turn.reply(text).await.unwrap().ids.is_empty());
        turn.call_tool("send", json!({ "text": text })).await.unwrap();
        rig.job(Action::text(text).verbatim().to(ANA)).await;
    }
    turn.perform(image("NO_REPLY")).await.unwrap();
    turn.reply("NO_REPLY means silence").await.unwrap();
    assert_eq!(rig.texts(), ["", "NO_REPLY means silence"]);
}

#[tokio::test]
async fn markdown_is_converted_once_then_split_unless_the_host_opts_out() {
    let rig = Rig::new(json!({"textChunkLimit": 24})).await;
    rig.job(Action::text("**bold** `**code**`\n\nsnake_case and 6*8*9").to(ANA)).await;
    rig.job(Action::text("**as it is**").verbatim().to(ANA)).await;
    rig.job(Action::text("👨‍👩‍👧".repeat(4)).to(ANA)).await;
    assert_eq!(
        rig.texts(),
        ["*bold* `**code**`", "snake_case and 6*8*9", "**as it is**", &"👨‍👩‍👧".repeat(3), "👨‍👩‍👧"]
    );
}

#[tokio::test]
async fn text_is_a_caption_only_where_it_can_be_one() {
    let rig = Rig::new(json!({})).await;
    let long = "x".repeat(2000);
    for action in [
        image("**look**"),
        image(&long),
        Action::media(Attachment::bytes("audio/ogg", [1]), "listen"),
    ] {
        rig.job(action.to(ANA)).await;
    }
    assert_eq!(rig.texts(), ["*look*", "", &long, "", "listen"]);
}

#[tokio::test]
async fn a_file_is_sent_only_from_under_the_media_root_and_within_the_size_limit() {
    let dir = tempfile::tempdir().unwrap();
    let (root, outside) = (dir.path().join("media"), dir.path().join("outside.txt"));
    std::fs::create_dir(&root).unwrap();
    for (path, size) in
        [(root.join("ok.txt"), 3), (root.join("big.txt"), 2000), (outside.clone(), 3)]
    {
        std::fs::write(path, vec![7; size]).unwrap();
    }
    let rig = Rig::with(json!({"mediaMaxMb": 0.001}), |builder| builder.media_root(&root)).await;
    let send =
        |path: &str| rig.job(Action::media(Attachment::file("text/plain", path), "").to(ANA));
    for path in ["big.txt", "missing.txt", "../outside.txt", outside.to_str().unwrap()] {
        assert_eq!(send(path).await, "invalid-action", "{path}");
    }
    assert_eq!(send("ok.txt").await, "sent");
    let Payload::Media(media) = &rig.phone.sent()[0].payload else { panic!("not media") };
    assert_eq!((media.file_name.as_deref(), &*media.bytes), (Some("ok.txt"), &[7; 3][..]));
}

#[tokio::test]
async fn reply_to_mode_picks_the_chunks_that_quote() {
    for (mode, quoting) in
        [("off", [false; 3]), ("first", [true, false, false]), ("all", [true; 3])]
    {
        let rig = Rig::new(json!({"replyToMode": mode, "textChunkLimit": 4})).await;
        let turn = rig.hold(dm(ANA, "hi").id("M1")).await;
        for text in ["NO_REPLY", "one two", "six"] {
            turn.reply(text).await.unwrap();
        }
        let quoted: Vec<_> =
            rig.phone.sent().into_iter().map(|sent| sent.quote.map(|quote| quote.id)).collect();
        assert_eq!(quoted, quoting.map(|quotes| quotes.then(|| parse("M1"))));
    }
}

#[tokio::test]
async fn a_group_reaction_names_the_author_as_the_wire_did_or_is_refused() {
    let rig = Rig::new(json!({"actions": {"reactions": true}, "groups": {"*": {}}})).await;
    rig.receive([in_group(ANA_LID, "hi").key("participantAlt", jid(ANA)).id("HERS")]).await;
    let ours = rig.nudge(JOB_SESSION, GROUP).await;
    let react = |id: &str| rig.job(Action::react(parse(id), "👍").to(GROUP));
    assert_eq!(react("UNSEEN").await, "unknown-message");
    for (id, author) in [("HERS", Some(parse(ANA_LID))), (&ours, None)] {
        assert_eq!(react(id).await, "sent");
        let Payload::Reaction { target, .. } = rig.phone.sent().pop().unwrap().payload else {
            panic!("not a reaction")
        };
        assert_eq!((target.from_me, target.participant), (author.is_none(), author));
    }
}

#[tokio::test]
async fn a_reply_carries_the_chats_disappearing_timer() {
    let rig = Rig::new(json!({})).await;
    rig.hold(dm(ANA, "hi").context("expiration", 86400)).await.reply("hello").await.unwrap();
    assert_eq!(rig.phone.sent()[0].disappears_after, Some(86400));
}

#[tokio::test]
async fn typing_shows_for_as_long_as_a_turn_runs() {
    let rig = Rig::new(json!({})).await;
    let turn = rig.hold(dm(ANA, "hi")).await;
    rig.sim.advance(SECOND * 15).await;
    turn.reply("hello").await.unwrap();
    drop(turn);
    rig.sim.advance(SECOND * 60).await;
    assert_eq!(rig.traffic(), ["read", "typing", "typing", "sent", "stopped"]);
}

#[tokio::test]
async fn the_ack_reaction_goes_to_the_messages_that_its_scope_covers() {
    for (ack, expected) in [
        (json!({"emoji": "👀"}), &["DM", "TAG"][..]),
        (json!({"emoji": "👀", "direct": false, "group": "always"}), &["TAG", "PLAIN"]),
        (json!({"emoji": "👀", "group": "never"}), &["DM"]),
    ] {
        let rig =
            Rig::new(json!({"ackReaction": ack, "groups": {"*": {"requireMention": false}}})).await;
        for message in [
            dm(STRANGER, "hi"),
            dm(ANA, "hi").id("DM"),
            in_group(ANA, "hi").tagging(ME).id("TAG"),
            in_group(ANA, "hi").id("PLAIN"),
        ] {
            rig.receive([message]).await;
        }
        let targets = rig.phone.sent().into_iter().map(|sent| match sent.payload {
            Payload::Reaction { target, emoji } if emoji == "👀" => target.id,
            other => panic!("not the reaction: {other:?}"),
        });
        assert_eq!(targets.collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn only_the_first_reply_quotes_even_when_a_turn_names_its_own_chat() {
    let rig = Rig::new(json!({"replyToMode": "first"})).await;
    let turn = rig.hold(dm(ANA, "hi")).await;
    for text in ["one", "two"] {
        turn.perform(Action::text(text).to(ANA)).await.unwrap();
    }
    assert_eq!(rig.phone.sent().iter().filter(|sent| sent.quote.is_some()).count(), 1);
}
