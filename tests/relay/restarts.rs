//! The relay across a stop or a crash at each of its steps.

use wa_channel::sim::SendFault;

use crate::answers::closed;
use crate::harness::assert_has;
use crate::stage::{EXITS, Exit, Mood, Stage};
use crate::wire::{OWNER, STRANGER};

#[tokio::test]
async fn a_draft_or_a_redraft_that_is_cut_short_is_made_again() {
    for exit in EXITS {
        let mut stage = Stage::relay().await;
        for expected in ["> draft 1", "> draft 2"] {
            stage.set_mood(Mood::Hangs).await;
            match stage.texts(OWNER).len() {
                0 => stage.say(STRANGER, "hi").await,
                _ => drop(stage.answer(&stage.last_id(OWNER), "shorter").await),
            }
            stage.stop(exit).await;
            stage.set_mood(Mood::Helpful).await;
            stage.start().await;
            assert_has(stage.last_text(OWNER), expected);
        }
        assert_eq!(stage.texts(OWNER).len(), 2);
    }
}

#[tokio::test]
async fn an_agent_that_keeps_ending_the_process_is_left_out() {
    let mut stage = Stage::relay().await;
    stage.set_mood(Mood::Hangs).await;
    stage.say(STRANGER, "hi").await;
    stage.restart(Exit::Abrupt).await;
    stage.restart(Exit::Abrupt).await;
    assert_has(stage.last_text(OWNER), "There is no suggestion");
}

#[tokio::test]
async fn a_card_and_its_reply_are_each_sent_once_however_the_host_ends() {
    for exit in EXITS {
        let mut stage = Stage::relay().await;
        stage.phone.fail_sends([SendFault::Hang]);
        let card = stage.card().await;
        stage.restart(exit).await;
        assert_eq!(stage.texts(OWNER).len(), 1);

        stage.phone.fail_sends([SendFault::Hang]);
        stage.answer(&card, "/send").await;
        stage.restart(exit).await;
        assert_eq!(stage.texts(OWNER)[1..], ["Sent to +15550000004."]);

        stage.restart(exit).await;
        assert_eq!(stage.answer(&card, "/send").await, closed());
        assert_eq!(stage.texts(STRANGER), ["draft 1"]);
    }
}

#[tokio::test]
async fn a_crash_in_a_send_whose_id_the_server_picks_is_reported_and_not_repeated() {
    let mut stage = Stage::relay().await;
    stage.phone.assign_ids();
    let card = stage.card().await;
    stage.phone.fail_sends([SendFault::Hang]);
    stage.answer(&card, "/send").await;
    stage.restart(Exit::Abrupt).await;
    assert_has(stage.last_text(OWNER), "may not have gone");
    assert_eq!(stage.texts(STRANGER), ["draft 1"]);
}
