//! A panic in a host's store or transport holds up no lane.

use serde_json::json;
use wa_channel::hooks::NoteCode;

use crate::{doubles::Ids, rig::*};

#[tokio::test]
async fn a_panic_at_any_call_to_the_store_loses_and_doubles_nothing() {
    for ids in [Ids::Ours, Ids::Servers] {
        for calls in 0.. {
            let rig = Rig::on(ids, &json!({}));
            let _running = rig.start().await;
            rig.disk.bug.strike_after(calls);
            rig.say(ANA, &["one", "two"]).await;
            rig.sim.advance(MINUTE).await;
            assert_eq!(rig.wire(), ["re one", "re two"], "{ids:?}, call {calls}");
            assert_eq!(rig.acked(), ["one", "two"]);
            if rig.disk.bug.is_waiting() {
                assert!(calls > 10);
                break;
            }
            assert_eq!(rig.notes(NoteCode::StoreFailed) + rig.notes(NoteCode::TurnFailed), 1);
        }
    }
}

#[tokio::test]
async fn a_panic_over_a_messages_id_doubles_nothing_and_frees_the_chat() {
    for calls in 0..2 {
        for rig in Rig::both() {
            let _running = rig.start().await;
            rig.line.bug.strike_after(calls);
            rig.say(ANA, &["one", "two"]).await;
            rig.sim.advance(MINUTE).await;
            assert_eq!(rig.wire(), ["re one", "re two"]);
            assert_eq!(rig.notes(NoteCode::TaskPanicked), 1);
        }
    }
}
