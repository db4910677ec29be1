//! Codes for strangers under `dmPolicy: "pairing"`.

use serde_json::json;
use wa_channel::{TransportError, TransportErrorKind, sim::SendFault};

use crate::harness::{HOUR, SECOND, assert_has, epoch};
use crate::stage::{Exit, MINUTE, STRANGER_LID, Stage, reaction};
use crate::wire::{ANA, OWNER, STRANGER, dm};

pub(crate) async fn pairing() -> Stage {
    Stage::new(json!({ "dmPolicy": "pairing", "takeoverMinutes": 10 })).await
}

pub(crate) async fn code_of(stage: &Stage, name: &str) -> String {
    assert_eq!(stage.fate(dm(name, "hi")).await, "pairing");
    stage.last_text(name).rsplit(' ').next().unwrap().into()
}

#[tokio::test]
async fn a_stranger_gets_one_code_and_is_let_in_once_an_owner_approves_it() {
    let mut stage = pairing().await;
    let code = code_of(&stage, STRANGER).await;
    assert_eq!(code.len(), 8);
    stage.restart(Exit::Abrupt).await;
    let approval = format!("/Approve {}", code.to_lowercase());
    stage.receive([dm(ANA, &approval), dm(STRANGER_LID, &approval).alias(STRANGER)]).await;
    assert_eq!(stage.fate(dm(STRANGER, "hello?")).await, "pairing");
    assert_eq!(stage.texts(STRANGER).len(), 1);
    stage.assert_untouched(STRANGER_LID);

    stage.say(OWNER, &approval).await;
    assert_eq!(stage.texts(OWNER), ["Approved +15550000004."]);
    stage.restart(Exit::Abrupt).await;
    assert_eq!(stage.fate(dm(STRANGER_LID, "hi")).await, "turn");
}

#[tokio::test]
async fn three_codes_may_be_pending_and_each_lasts_an_hour() {
    let stage = pairing().await;
    let code = code_of(&stage, "+15550000101").await;
    stage.receive(["+15550000102", "+15550000103", STRANGER].map(|name| dm(name, "hi"))).await;
    assert_eq!(stage.phone.sent().len(), 3);
    stage.sim.advance(HOUR).await;
    stage.say(OWNER, &format!("/approve {code}")).await;
    assert_has(stage.last_text(OWNER), "Nobody is waiting");
    assert_eq!(code_of(&stage, STRANGER).await.len(), 8);
}

#[tokio::test]
async fn an_old_message_or_a_reaction_earns_no_code() {
    let stage = pairing().await;
    let old = dm(STRANGER, "hi").at(epoch() - MINUTE - SECOND);
    stage.receive([old, reaction(STRANGER, "M1", "👍")]).await;
    stage.assert_untouched(STRANGER);
}

#[tokio::test]
async fn a_friend_to_whom_the_owner_is_writing_gets_no_code() {
    let stage = pairing().await;
    stage.receive([dm(STRANGER, "Dinner?").by_us()]).await;
    assert_eq!(stage.fate(dm(STRANGER, "Yes")).await, "pairing");
    stage.assert_untouched(STRANGER);
}

#[tokio::test]
async fn a_code_that_was_held_up_is_not_sent_once_it_has_expired() {
    let stage = pairing().await;
    let outage = TransportError::new(TransportErrorKind::Retryable, "down").retry_after(HOUR * 5);
    stage.phone.fail_sends([SendFault::Refuse(outage.clone())]);
    stage.say(STRANGER, "hi").await;
    stage.phone.disconnect(outage);
    stage.sim.advance(HOUR * 6).await;
    stage.assert_untouched(STRANGER);
}

#[tokio::test]
async fn no_code_follows_the_owners_own_answer() {
    let stage = pairing().await;
    stage.receive([dm(STRANGER, "Dinner?"), dm(STRANGER, "Yes!").by_us()]).await;
    stage.assert_untouched(STRANGER);
}
