//! A record that cannot be read is set aside, and the rest goes on.

use futures::TryStreamExt;
use serde_json::json;
use wa_channel::{
    AccountId, Running, SendError,
    actions::RefusalReason,
    admin::DeadLetter,
    hooks::{DropReason, NoteCode},
    sim::SendFault,
    store::{Batch, Entry, StateStore, Write},
};

use crate::rig::*;

const GARBAGE: [&[u8]; 2] = [br#"{"from":"a later release"}"#, b"\xff\x00 not JSON"];
const ANA_LID: &str = "900000000000002@lid";

/// `prefix` has spaces between the parts of a key.
async fn records(rig: &Rig, prefix: &str) -> Vec<(String, Entry)> {
    rig.disk.scan(&format!("{prefix} ").replace(' ', "\u{1f}"), None, 1000).await.unwrap()
}

async fn write(rig: &Rig, key: String, entry: Entry) {
    let mut batch = Batch::default();
    batch.writes.push(Write { key, entry: Some(entry) });
    rig.disk.commit(batch).await.unwrap();
}

/// Overwrites the first record under `prefix`, and returns what it held.
async fn spoil(rig: &Rig, prefix: &str, garbage: &[u8]) -> Vec<u8> {
    let (key, entry) = records(rig, prefix).await.remove(0);
    write(rig, key, Entry { value: garbage.into(), ..entry }).await;
    entry.value
}

async fn dead_letters(running: &Running) -> Vec<DeadLetter> {
    running.admin().dead_letters(&AccountId::default()).try_collect().await.unwrap()
}

#[tokio::test]
async fn an_unreadable_turn_is_kept_as_a_dead_letter_and_its_session_goes_on() {
    for (garbage, exported) in GARBAGE.into_iter().zip(["a later release", "/wAgbm90IEpTT04="]) {
        let rig = Rig::new();
        let running = rig.start().await;
        rig.say(ANA, &["hang", "one", "two"]).await;
        rig.crash(running).await;
        // More than one read of the lane takes.
        for (key, entry) in records(&rig, "inbox").await.into_iter().take(2) {
            write(&rig, key, Entry { value: garbage.into(), ..entry }).await;
        }
        let running = rig.start().await;
        assert_eq!(rig.wire(), ["re two"]);
        assert_eq!(rig.notes(NoteCode::RecordUnreadable), 2);

        let (admin, letters) = (running.admin(), dead_letters(&running).await);
        assert_eq!(letters[0].session_key, format!("agent:main:whatsapp:dm:{ANA}").as_str());
        let export: Vec<String> = admin.export().try_collect().await.unwrap();
        assert_eq!(export.iter().filter(|line| line.contains(exported)).count(), 2);
        let account = AccountId::default();
        assert!(admin.retry_dead_letter(&account, &letters[0].id).await.is_err());
        admin.discard_dead_letter(&account, &letters[0].id).await.unwrap();
        assert_eq!(dead_letters(&running).await.len(), 1);
    }
}

#[tokio::test]
async fn a_turn_that_was_set_aside_runs_once_it_can_be_read() {
    let rig = Rig::new();
    let running = rig.start().await;
    rig.say(ANA, &["then-hang"]).await;
    rig.crash(running).await;
    let turn = spoil(&rig, "inbox", GARBAGE[0]).await;
    let running = rig.start().await;
    let (key, entry) = records(&rig, "dead").await.remove(0);
    let mut letter: serde_json::Value = serde_json::from_slice(&entry.value).unwrap();
    letter["unreadable"]["value"]["text"] = String::from_utf8(turn).unwrap().into();
    write(&rig, key, Entry { value: letter.to_string().into(), ..entry }).await;

    let id = dead_letters(&running).await.remove(0).id;
    running.admin().retry_dead_letter(&AccountId::default(), &id).await.unwrap();
    rig.sim.settle().await;
    assert_eq!(rig.attempts(), ["then-hang#1", "then-hang#2"]);
    assert_eq!(rig.wire(), ["re then-hang"]);
}

#[tokio::test]
async fn a_row_with_a_malformed_key_holds_up_neither_the_start_nor_its_lane() {
    let rig = Rig::new();
    let running = rig.start().await;
    rig.say(ANA, &["then-hang"]).await;
    rig.crash(running).await;
    let (key, entry) = records(&rig, "inbox").await.remove(0);
    write(&rig, format!("{}zzz\u{1f}", &key[..key.len() - 17]), entry).await;
    let running = rig.start().await;
    rig.say(ANA, &["next"]).await;
    assert_eq!(rig.wire(), ["re then-hang", "re next"]);
    assert_eq!(dead_letters(&running).await.len(), 1);
}

#[tokio::test]
async fn an_unreadable_send_fails_for_its_caller_and_its_chat_goes_on() {
    let rig = Rig::new();
    let running = rig.start().await;
    rig.disconnect_for(MINUTE).await;
    let mut outcomes = Vec::new();
    for text in ["one", "two", "three"] {
        outcomes.push(rig.begin_send(&job(&running), ANA, text).await);
    }
    let (key, entry) = records(&rig, "outbox").await.remove(1);
    write(&rig, key, Entry { value: GARBAGE[0].into(), ..entry }).await;
    rig.sim.advance(2 * MINUTE).await;
    assert_eq!(rig.wire(), ["one", "three"]);
    assert!(matches!(outcomes[1].all()[..], [Err(SendError::Failed(_))]));
    assert_eq!((rig.reports.all().len(), dead_letters(&running).await.len()), (3, 1));
}

#[tokio::test]
async fn a_send_that_may_have_left_is_not_repeated_whichever_record_is_lost() {
    for kind in ["outbox", "part", "once"] {
        let rig = Rig::on(crate::doubles::Ids::Servers, &json!({}));
        let running = rig.start().await;
        rig.phone.fail_sends([SendFault::Hang]);
        rig.begin_send(&job(&running).once("monday"), ANA, "hello").await;
        rig.crash(running).await;
        let before = rig.wire();
        spoil(&rig, kind, GARBAGE[1]).await;
        let running = rig.start().await;
        let again = rig.send(&job(&running).once("monday"), ANA, "hello").await;
        assert!(matches!(again, Err(SendError::Unknown { .. })), "{kind}: {again:?}");
        assert_eq!(rig.wire(), before);
    }
}

#[tokio::test]
async fn an_unreadable_pause_still_pauses_and_can_be_resumed() {
    let (rig, account, ana) = (Rig::new(), AccountId::default(), ANA.parse().unwrap());
    let running = rig.start().await;
    running.admin().pause(&account, &ana).await.unwrap();
    spoil(&rig, "pause", GARBAGE[0]).await;
    assert_eq!(running.admin().status().await.unwrap()[0].paused[0].chat, ana);
    rig.say(ANA, &["one"]).await;
    assert_eq!(rig.drops(), [DropReason::Paused]);
    assert!(running.admin().resume(&account, &ana).await.unwrap());
    rig.say(ANA, &["two"]).await;
    assert_eq!(rig.wire(), ["re two"]);
}

#[tokio::test]
async fn a_person_stays_paused_when_one_of_their_names_is_unreadable() {
    let rig = Rig::new();
    let running = rig.start().await;
    let mut hello = message("M1", ANA_LID, "hello");
    hello.alt = ANA.parse().ok();
    rig.receive([hello]).await;
    running.admin().pause(&AccountId::default(), &ANA.parse().unwrap()).await.unwrap();
    spoil(&rig, &format!("name default {ANA_LID}"), GARBAGE[0]).await;
    rig.say(ANA_LID, &["again"]).await;
    assert_eq!(rig.drops(), [DropReason::Paused]);
}

#[tokio::test]
async fn an_unreadable_approval_admits_nobody() {
    let rig = Rig::with(json!({ "dmPolicy": "pairing", "allowFrom": [BEN] }));
    let running = rig.start().await;
    running.admin().approve(&AccountId::default(), &ANA.parse().unwrap()).await.unwrap();
    spoil(&rig, "approved", GARBAGE[0]).await;
    rig.receive([message("M1", ANA, "one"), message("M2", BEN, "two")]).await;
    assert_eq!((rig.drops(), rig.attempts()), (vec![DropReason::Pairing], vec!["two#1".into()]));
}

#[tokio::test]
async fn unreadable_marks_still_keep_out_a_duplicate_and_an_echo() {
    let rig = Rig::with(json!({ "takeoverMinutes": 60 }));
    let running = rig.start().await;
    rig.say(ANA, &["one"]).await;
    spoil(&rig, "seen", GARBAGE[0]).await;
    spoil(&rig, "sent", GARBAGE[0]).await;
    let mut echo = message(rig.wire_ids()[0].as_str(), ANA, "re one");
    echo.from_me = true;
    rig.receive([echo, message("one", ANA, "one"), message("two", ANA, "two")]).await;
    assert_eq!(rig.wire(), ["re one", "re two"]);
    assert_eq!(dead_letters(&running).await.len(), 2);
    rig.sim.advance(31 * 24 * HOUR).await;
    assert_eq!(records(&rig, "dead").await, []);
}

#[tokio::test]
async fn an_unreadable_count_of_first_contacts_holds_them_for_a_day() {
    let rig = Rig::new();
    let running = rig.start().await;
    rig.send(&job(&running), ANA, "hello").await.unwrap();
    spoil(&rig, "first-contacts", GARBAGE[0]).await;
    let refused = rig.send(&job(&running), BEN, "hello").await.unwrap_err();
    assert_eq!(refused.refusal(), Some(RefusalReason::FirstContactLimit));
    rig.sim.advance(24 * HOUR).await;
    rig.send(&job(&running), BEN, "hello").await.unwrap();
}

#[tokio::test]
async fn no_unreadable_record_stalls_an_account_or_its_status() {
    for garbage in GARBAGE {
        let rig = Rig::with(json!({ "groups": { "*": {} }, "mentionPatterns": ["bot"] }));
        let running = rig.start().await;
        job(&running).spawn("session:child".parse().unwrap()).send(BEN, "hello").await.unwrap();
        rig.say(ANA, &["one", "fail", "/main"]).await;
        rig.receive([in_group("G1", ANA, "chatter")]).await;
        rig.sim.advance(MINUTE).await;
        rig.crash(running).await;
        let mut all = rig.disk.scan("", None, 1000).await.unwrap();
        all.retain(|(key, _)| !key.starts_with("boot"));
        all.extend(["mail", "asks"].map(|kind| {
            (format!("{kind}\u{1f}default\u{1f}1"), Entry { value: Vec::new(), expires_at: None })
        }));
        for (key, entry) in all {
            write(&rig, key, Entry { value: garbage.into(), ..entry }).await;
        }

        let running = rig.start().await;
        assert_eq!(running.admin().status().await.unwrap()[0].inbox, 0);
        let mut quoting = wa_channel::message::Content::from("three");
        quoting.quote = Some(wa_channel::message::Quote::new(rig.wire_ids().remove(0)));
        rig.receive([message("M2", ANA, "two")]).await;
        rig.receive([message("M3", BEN, quoting)]).await;
        rig.receive([in_group("G2", ANA, "chatter"), in_group("G3", ANA, "bot")]).await;
        assert_eq!(rig.wire()[2..], ["re two", "re three", "re bot"]);
        assert_eq!(rig.notes(NoteCode::StoreFailed), 0);
    }
}
