//! What we send first disappears like the rest of its chat.

use wa_channel::Address;
use web_mock::{ANA, GROUP, OWNER, node, patiently};
use whatsapp_rust::prelude::{MessageBuilderExt, MessageExt, wa};

use crate::support::{Device, World, ana, key, text};

const DAY: u32 = 86_400;
const WEEK: u32 = 7 * DAY;

async fn timer_of_a_send(world: &World, device: &Device, to: Address) -> Option<u32> {
    let id = device.send(text(to, "a reminder")).await.unwrap();
    world.server.message(id.as_str()).await.get_ephemeral_expiration()
}

fn lasting(seconds: u32) -> wa::Message {
    let mut message = wa::Message::text("hi");
    message.set_ephemeral_expiration(seconds);
    message
}

fn setting(seconds: u32) -> wa::Message {
    let mut message = wa::Message::default();
    let protocol = message.protocol_message.get_or_insert_default();
    protocol.r#type = Some(wa::message::protocol_message::Type::EphemeralSetting);
    protocol.ephemeral_expiration = Some(seconds);
    message
}

async fn take_message(device: &mut Device) {
    device.message().await;
    device.ack().await.fire();
}

#[tokio::test]
async fn a_direct_chat_has_the_timer_that_its_last_message_showed() {
    let (world, mut device) = World::connected().await;
    let mut reaction = wa::Message::default();
    reaction.reaction_message.get_or_insert_default().key = Some(key("M0")).into();
    assert_eq!(timer_of_a_send(&world, &device, ana()).await, None);
    for (id, message, timer) in [
        ("M0", lasting(DAY), Some(DAY)),
        ("M1", reaction, Some(DAY)),
        ("M2", setting(0), None),
        ("M3", setting(WEEK), Some(WEEK)),
        ("M4", wa::Message::text("hi"), None),
    ] {
        world.server.ana_says(id, message).await;
        take_message(&mut device).await;
        assert_eq!(timer_of_a_send(&world, &device, ana()).await, timer, "after {id}");
    }
}

#[tokio::test]
async fn a_timer_that_the_owner_set_outlasts_a_restart_and_an_older_message() {
    let (world, mut device) = World::connected().await;
    let to_ana = node!("message", "from" => OWNER.by_lid(), "recipient" => ANA.by_lid());
    let to_ana = to_ana.attr("peer_recipient_pn", ANA.by_number());
    world.server.deliver(OWNER, "SET", to_ana, setting(WEEK)).await;
    take_message(&mut device).await;
    let from_ana = node!("message", "from" => ANA.by_lid(), "sender_pn" => ANA.by_number());
    let mut late = world.server.seal(ANA, "LATE", from_ana, wa::Message::text("hi")).await;
    late.attrs.insert("t", "1700000000");
    world.server.queue(late);
    take_message(&mut device).await;
    world.server.until(|state| state.queued.is_empty()).await;
    device.close().await;

    let device = world.reconnect().await;
    assert_eq!(timer_of_a_send(&world, &device, ana()).await, Some(WEEK));
    assert_eq!(timer_of_a_send(&world, &device, "+15550000001".parse().unwrap()).await, None);
}

#[tokio::test]
async fn a_group_has_the_timer_that_the_server_names() {
    let (world, device) = World::connected().await;
    let group = || GROUP.parse().unwrap();
    world.server.change(|state| state.group_timer = Some(DAY));
    assert_eq!(timer_of_a_send(&world, &device, group()).await, Some(DAY));

    world.server.change(|state| state.group_timer = None);
    let news = node!("notification", "type" => "w:gp2", "id" => "N1", "from" => GROUP);
    world.server.push(news.children([node!("not_ephemeral").build()]));
    patiently(async { while timer_of_a_send(&world, &device, group()).await.is_some() {} }).await;
}
