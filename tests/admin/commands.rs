//! Each command does the same whoever has the store open.

use serde_json::json;

use crate::{host::*, scene::*};

async fn stanza_ids(scene: &Scene, options: &str) -> Vec<String> {
    scene.column(&format!("threadbindings list {options}"), "stanzaId").await
}

#[tokio::test]
async fn bindings_are_listed_by_account_and_session_and_cleared() {
    for holder in HOLDERS {
        let scene = Scene::busy(holder).await;
        assert_eq!(stanza_ids(&scene, "").await, ["OUT1", "OUT4", "OUT3", "OUT2"]);
        let filter = format!("--account default --session {JOB}");
        assert_eq!(stanza_ids(&scene, &filter).await, ["OUT1", "OUT3"]);
        let time = scene.epoch.format("%Y-%m-%d %H:%M:%SZ");
        assert_eq!(
            scene.text("threadbindings list --account shop").await,
            format!(
                "ACCOUNT  CHAT          STANZA ID  AGENT  BOUND                 LAST ACTIVE           SESSION\n\
                 shop     +15550000003  OUT2       main   {time}  {time}  session:standup\n"
            )
        );
        scene.run("threadbindings clear").await.fails(2, "--stanza-id");
        let cleared = scene.rows("threadbindings clear --stanza-id OUT2").await;
        assert_eq!(cleared, [json!({ "removed": 1 })]);
        let cleared = scene.text(&format!("threadbindings clear --session {JOB}")).await;
        assert_eq!(cleared, "Bindings removed: 2.\n");
        assert_eq!(stanza_ids(&scene, "").await, ["OUT4"]);
        let none = scene.text("threadbindings list --account shop").await;
        assert_eq!(none, "There are no such bindings.\n");
    }
}

#[tokio::test]
async fn expiry_goes_by_a_bindings_own_limits_or_those_that_the_host_last_ran_with() {
    for holder in HOLDERS {
        let scene = Scene::busy(holder).await;
        for (limit, expired) in [("--idle", 2), ("--max-age", 1), ("", 3)] {
            let counted = scene.rows(&format!("threadbindings expire --dry-run {limit}")).await;
            assert_eq!(counted, [json!({ "expired": expired, "removed": 0 })]);
        }
        let counted = scene.text("threadbindings expire --dry-run").await;
        assert_eq!(counted, "Bindings that would be removed: 3.\n");
        assert_eq!(scene.text("threadbindings expire --max-age").await, "Bindings removed: 1.\n");
        assert_eq!(scene.rows("threadbindings expire").await[0]["removed"], 2);
        assert_eq!(stanza_ids(&scene, "").await, ["OUT3"]);
    }
}

#[tokio::test]
async fn status_shows_links_queues_dead_letters_and_drops() {
    for holder in HOLDERS {
        let scene = Scene::busy(holder).await;
        let is_up = matches!(holder, Holder::Library | Holder::Replay);
        let link = if is_up { "connected" } else { "stopped" };
        let [default, shop] = scene.rows("status").await.try_into().unwrap();
        let summary = ["account", "link", "inbox", "outbox", "deadLetterCount"];
        assert_eq!(json!(summary.map(|field| &default[field])), json!(["default", link, 0, 0, 1]));
        assert_eq!(json!(summary.map(|field| &shop[field])), json!(["shop", link, 0, 0, 0]));
        assert_eq!(default["recentDrops"][0]["reason"], "pairing");
        let text = scene.text("status").await;
        for part in [link, &format!("down{ESCAPED}"), "pairing  +15550000004  PAIR"] {
            assert_has(&text, part);
        }
    }
}

#[tokio::test]
async fn a_dead_letter_is_listed_and_then_retried_or_discarded() {
    for holder in HOLDERS {
        for (verb, done) in [("retry", "queued"), ("discard", "discarded")] {
            let mut scene = Scene::busy(holder).await;
            let [id] = scene.column("deadletters list", "id").await.try_into().unwrap();
            assert_has(&scene.text("deadletters list").await, &format!("down{ESCAPED}"));
            let command = format!("deadletters {verb} {id}");
            assert_eq!(scene.text(&command).await, format!("Account default: {done} {id}.\n"));
            scene.run(&command).await.fails(1, "there is no dead letter");
            assert_eq!(scene.text("deadletters list").await, "There are no dead letters.\n");
            let turns = match scene.replay.take() {
                Some(replay) => Ran::of(replay).await.out.matches("): fail").count(),
                None => scene.library_host().await.turns().await.len(),
            };
            assert_eq!(turns, usize::from(verb == "retry"));
        }
    }
}

#[tokio::test]
async fn a_sender_is_approved_by_code_or_number_and_revoked() {
    for holder in HOLDERS {
        let mut scene = Scene::busy(holder).await;
        let [code] = scene.column("pairing list", "code").await.try_into().unwrap();
        assert_has(&scene.text("pairing list").await, &format!("{STRANGER}  pending  {code}"));
        scene.run("pairing approve WRONG").await.fails(1, "nobody holds the code \"WRONG\"");
        let approved = scene.rows(&format!("pairing approve {}", code.to_lowercase())).await;
        let expected = json!({ "account": "default", "done": "approved", "subject": STRANGER });
        assert_eq!(approved, [expected]);
        scene.text("pairing approve +15550000005 --account default").await;
        assert_eq!(scene.column("pairing list", "state").await, ["approved"; 2]);
        let revoke = "pairing revoke +15550000005 --account default";
        assert_eq!(scene.text(revoke).await, "Account default: revoked +15550000005.\n");
        scene.run(revoke).await.fails(1, "is not approved or waiting");

        let host = scene.library_host().await;
        host.receive("default", message("IN", STRANGER, "again", None)).await;
        host.receive("default", message("OUT", "+15550000005", "again", None)).await;
        assert_eq!(host.turns().await, [format!("agent:main:whatsapp:dm:{STRANGER}: again")]);
    }
}

#[tokio::test]
async fn a_card_is_answered_at_most_once() {
    for holder in HOLDERS {
        for (verb, text, sent) in [("send", "", 1), ("send", "Yes", 1), ("skip", "", 0)] {
            let mut scene = Scene::busy(holder).await;
            let [card] = scene.rows("relay list").await.try_into().unwrap();
            assert_eq!(card["messages"], json!([format!("open{HOSTILE}?")]));
            assert_has(&scene.text("relay list").await, &format!("open{ESCAPED}?"));
            let command = format!("relay {verb} {} {text}", card["id"].as_str().unwrap());
            assert_has(&scene.text(&command).await, STRANGER);
            scene.run(&command).await.fails(1, "there is no such card");
            assert!(scene.rows("relay list").await.is_empty());

            let start = if text.is_empty() { "re open" } else { text };
            let texts = match scene.replay.take() {
                Some(replay) => {
                    let (out, to) = (Ran::of(replay).await.out, format!("text to {STRANGER}: "));
                    out.lines().filter_map(|line| Some(line.split_once(&to)?.1.into())).collect()
                }
                None => scene.library_host().await.sent("shop", STRANGER).await,
            };
            assert!(
                texts.len() == sent && texts.iter().all(|it| it.starts_with(start)),
                "{texts:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_paused_chat_gets_no_turn_until_it_is_resumed() {
    for holder in HOLDERS {
        let mut scene = Scene::busy(holder).await;
        scene
            .run(&format!("pause {ANA}"))
            .await
            .fails(1, "add --account, with one of: default, shop");
        let paused = scene.text(&format!("pause {ANA} --account default")).await;
        assert_eq!(paused, format!("Account default: paused {ANA}.\n"));
        assert_eq!(
            scene.column(&format!("pause {BEN} --account default"), "done").await,
            ["paused"]
        );
        assert_has(&scene.text("status").await, &format!("{BEN}  command"));
        let resume = format!("resume {BEN} --account default");
        assert_eq!(scene.column(&resume, "done").await, ["resumed"]);
        scene.run(&resume).await.fails(1, "is not paused");

        let host = scene.library_host().await;
        host.receive("default", message("A", ANA, "hello", None)).await;
        host.receive("default", message("B", BEN, "hello", None)).await;
        assert_eq!(host.turns().await, [format!("agent:main:whatsapp:dm:{BEN}: hello")]);
    }
}

#[tokio::test]
async fn a_mistyped_account_is_an_error_and_not_an_empty_list() {
    let scene = Scene::busy(Holder::Nobody).await;
    for command in ["deadletters list", "pairing list", "relay list", "pause +15550000002"] {
        let ran = scene.run(&format!("{command} --account shpo")).await;
        ran.fails(1, "account shpo has never run on this store");
    }
}
