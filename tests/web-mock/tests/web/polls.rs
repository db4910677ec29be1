//! Polls and their encrypted votes.

use wa_channel::{
    Action, MessageId,
    actions::ActionKind,
    whatsapp::transport::{Inbound, Outgoing, Payload},
};
use web_mock::{ANA, OWNER};
use whatsapp_rust::{
    Jid,
    prelude::{MessageField, wa},
    wacore::poll::{compute_option_hash, encrypt_poll_vote_with_secret},
};

use crate::support::{World, ana, id, key};

pub fn lunch() -> Outgoing {
    let ActionKind::Poll(mut poll) = Action::poll("Lunch?", ["Soup", "Salad", "Pie"]).kind else {
        unreachable!()
    };
    poll.max_selections = 2;
    Outgoing::new(ana(), Payload::Poll(poll))
}

fn secret(poll: &wa::Message) -> Vec<u8> {
    poll.message_context_info.message_secret.clone().unwrap()
}

fn vote(poll: &MessageId, secret: &[u8], names: [Jid; 2], picks: &[&str]) -> wa::Message {
    let hashes: Vec<_> = picks.iter().map(|pick| compute_option_hash(pick).to_vec()).collect();
    let [creator, voter] = names.map(|name| name.to_string());
    let (sealed, iv) =
        encrypt_poll_vote_with_secret(&hashes, secret, poll.as_str(), &creator, &voter).unwrap();
    let mut message = wa::Message::default();
    let update = message.poll_update_message.get_or_insert_default();
    update.poll_creation_message_key = MessageField::some(key(poll.as_str()));
    let vote = update.vote.get_or_insert_default();
    (vote.enc_payload, vote.enc_iv) = (Some(sealed), Some(iv.into()));
    message
}

#[tokio::test]
async fn votes_are_decrypted_after_a_restart_under_either_name() {
    let (world, device) = World::connected().await;
    let poll = device.send(lunch()).await.unwrap();
    let received = world.server.message(poll.as_str()).await;
    assert_eq!(received.poll_creation_message.name.as_deref(), Some("Lunch?"));
    assert_eq!(received.poll_creation_message.selectable_options_count, Some(2));
    device.close().await;

    let mut device = world.reconnect().await;
    for (vote_id, names, picks) in [
        ("V1", [OWNER.by_number(), ANA.by_number()], &["Soup"][..]),
        ("V2", [OWNER.by_lid(), ANA.by_lid()], &["Soup", "Salad"]),
        ("V3", [OWNER.by_number(), ANA.by_lid()], &[]),
    ] {
        world.server.ana_says(vote_id, vote(&poll, &secret(&received), names, picks)).await;
        let options = Some(picks.iter().map(ToString::to_string).collect());
        assert_eq!(device.message().await.payload, Inbound::Vote { target: poll.clone(), options });
    }
}

#[tokio::test]
async fn a_vote_that_cannot_be_decrypted_is_reported_without_options() {
    let (world, mut device) = World::connected().await;
    let ours = device.send(lunch()).await.unwrap();
    for (vote_id, target) in [("V1", ours), ("V2", id("../keys.db"))] {
        let names = [OWNER.by_lid(), ANA.by_lid()];
        world.server.ana_says(vote_id, vote(&target, &[0; 32], names, &["Soup"])).await;
        assert_eq!(device.message().await.payload, Inbound::Vote { target, options: None });
    }
}

#[tokio::test]
async fn a_repeated_poll_keeps_its_secret_and_a_new_one_does_not() {
    let (world, device) = World::connected().await;
    for poll_id in ["3EB0AA", "3EB0AA", "3EB0BB"] {
        let mut poll = lunch();
        poll.id = Some(id(poll_id));
        device.send(poll).await.unwrap();
    }
    let secrets: Vec<_> =
        world.server.read(|state| state.sent.iter().map(|sent| secret(&sent.message)).collect());
    assert!(secrets[0] == secrets[1] && secrets[1] != secrets[2]);
}

#[tokio::test]
async fn a_new_poll_clears_away_the_expired_ones() {
    let (world, device) = World::connected().await;
    let files = || world.dir.path().join("linked-device/polls").read_dir().unwrap();
    device.send(lunch()).await.unwrap();
    let old = std::fs::File::options().write(true).open(files().next().unwrap().unwrap().path());
    old.unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    device.send(lunch()).await.unwrap();
    device.send(lunch()).await.unwrap();
    assert_eq!(files().count(), 2);
}
