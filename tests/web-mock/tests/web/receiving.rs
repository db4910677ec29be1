//! What arrives, and when the server may forget it.

use wa_channel::{
    Address,
    message::MediaKind,
    web::Linking,
    whatsapp::transport::{Inbound, TransportEvent},
};
use web_mock::{ANA, GROUP, OWNER, node};
use whatsapp_rust::prelude::{MessageBuilderExt, MessageField, wa};

use crate::support::{World, ana, id, key, text};

fn ana_lid() -> Address {
    "900000000000002@lid".parse().unwrap()
}

fn message(fill: impl FnOnce(&mut wa::Message)) -> wa::Message {
    let mut message = wa::Message::default();
    fill(&mut message);
    message
}

fn wrapped(inner: wa::Message) -> MessageField<wa::message::FutureProofMessage> {
    MessageField::some(wa::message::FutureProofMessage { message: MessageField::some(inner) })
}

fn disappearing(inner: wa::Message) -> wa::Message {
    message(|outer| outer.ephemeral_message = wrapped(inner))
}

#[tokio::test]
async fn a_message_that_was_not_stored_comes_again_after_a_restart() {
    let (world, mut device) = World::connected().await;
    world.server.ana_says("M1", wa::Message::text("keep me")).await;
    assert_eq!(device.message().await.id, id("M1"));
    drop(device.ack().await);
    device.close().await;
    assert!(world.server.read(|state| state.is_queued("M1")));

    let mut device = world.connect(Linking::qr_code()).await;
    assert_eq!(device.message().await.payload, "keep me".into());
    device.connected().await;
    world.server.until(|state| state.queued.is_empty()).await;
}

#[tokio::test]
async fn a_backlog_and_a_live_burst_keep_their_order() {
    let world = World::linked().await;
    let ids: Vec<_> = (0..200).map(|number| format!("M{number}")).collect();
    for id in &ids[..100] {
        world.server.ana_says(id, wa::Message::text("backlog")).await;
    }
    let mut device = world.connect(Linking::qr_code()).await;
    let mut arrived = device.messages().await;
    for id in &ids[100..] {
        world.server.ana_says(id, wa::Message::text("live")).await;
    }
    while arrived.len() < ids.len() {
        arrived.extend(device.messages().await);
    }
    assert_eq!(arrived.iter().map(|message| message.id.to_string()).collect::<Vec<_>>(), ids);
}

#[tokio::test]
async fn a_sender_comes_under_both_names() {
    let (world, mut device) = World::connected().await;
    let hello = || wa::Message::text("hello");
    let from_lid = || node!("message", "from" => ANA.by_lid(), "notify" => "Ana");
    world.server.deliver(ANA, "M1", from_lid(), hello()).await;
    let unknown = device.message().await;
    assert_eq!((unknown.chat, unknown.alt), (ana_lid(), None));
    assert_eq!(unknown.sender_name.as_deref(), Some("Ana"));

    let in_group = node!("message", "from" => GROUP, "addressing_mode" => "lid");
    let in_group =
        in_group.attr("participant", ANA.by_lid()).attr("participant_pn", ANA.by_number());
    world.server.deliver(ANA, "M2", in_group, hello()).await;
    let member = device.message().await;
    assert_eq!(member.chat.jid(), GROUP);
    assert_eq!((member.participant, member.alt), (Some(ana_lid()), Some(ana())));

    world.server.deliver(ANA, "M3", from_lid(), hello()).await;
    assert_eq!(device.message().await.alt, Some(ana()));
}

#[tokio::test]
async fn what_the_owner_types_is_from_me_in_the_contacts_chat() {
    let (world, mut device) = World::connected().await;
    let copy = message(|copy| {
        let sent = copy.device_sent_message.get_or_insert_default();
        sent.destination_jid = Some(ana_lid().jid());
        sent.message = MessageField::some(wa::Message::text("I'll take this"));
    });
    let stanza = node!("message", "from" => OWNER.by_lid(), "recipient" => ANA.by_lid());
    world
        .server
        .deliver(OWNER, "M1", stanza.attr("peer_recipient_pn", ANA.by_number()), copy)
        .await;
    let typed = device.message().await;
    assert_eq!((typed.from_me, typed.chat, typed.alt), (true, ana_lid(), Some(ana())));
    assert_eq!(typed.payload, "I'll take this".into());
}

#[tokio::test]
async fn wrappers_are_opened_for_the_caption_quote_mentions_and_timer() {
    let (world, mut device) = World::connected().await;
    let photo = message(|photo| {
        let image = photo.image_message.get_or_insert_default();
        (image.caption, image.direct_path) = (Some("look".into()), Some("/mms/photo".into()));
        image.context_info = MessageField::some(wa::ContextInfo {
            stanza_id: Some("EARLIER".into()),
            quoted_message: MessageField::some(disappearing(wa::Message::text("which?"))),
            mentioned_jid: vec![OWNER.by_lid().to_string()],
            expiration: Some(604800),
            ..Default::default()
        });
    });
    let once = message(|outer| outer.view_once_message_v2 = wrapped(photo));
    world.server.ana_says("M1", disappearing(once)).await;
    let content = device.content().await;
    assert_eq!((&*content.text, content.view_once), ("look", true));
    assert_eq!(content.media.unwrap().kind, MediaKind::Image);
    assert_eq!(content.disappears_after, Some(604800));
    assert_eq!(content.mentions, ["900000000000001@lid".parse().unwrap()]);
    let quote = content.quote.unwrap();
    assert_eq!((quote.id, quote.body.as_deref()), (id("EARLIER"), Some("which?")));
}

#[tokio::test]
async fn each_kind_is_read_as_the_baileys_reader_reads_it() {
    use wa::message::{buttons_response_message::Response, protocol_message::Type};

    let about_m0 = |kind, edited: Option<&str>| {
        message(|message| {
            let protocol = message.protocol_message.get_or_insert_default();
            (protocol.key, protocol.r#type) = (MessageField::some(key("M0")), Some(kind));
            protocol.edited_message = edited.map(wa::Message::text).into();
        })
    };
    let reaction =
        |emoji| whatsapp_rust::proto_helpers::build_reaction_message(key("M0"), emoji, 0);
    let button = message(|message| {
        let reply = message.buttons_response_message.get_or_insert_default();
        reply.selected_button_id = Some("1".into());
        reply.response = Some(Response::SelectedDisplayText("Yes".into()));
    });
    let target = || id("M0");
    let (world, mut device) = World::connected().await;
    for (sent, expected) in [
        (reaction("👍"), Inbound::Reaction { target: target(), emoji: "👍".into() }),
        (reaction(""), Inbound::Reaction { target: target(), emoji: "".into() }),
        (
            about_m0(Type::MESSAGE_EDIT, Some("new")),
            Inbound::Edit { target: target(), body: "new".into() },
        ),
        (about_m0(Type::REVOKE, None), Inbound::Delete { target: target() }),
        (about_m0(Type::EPHEMERAL_SETTING, None), "".into()),
        (button, "Yes".into()),
    ] {
        let fresh = wa_channel::WhatsAppTransport::new_message_id(&device.transport).unwrap();
        world.server.ana_says(fresh.as_str(), sent).await;
        assert_eq!(device.message().await.payload, expected);
    }
}

#[tokio::test]
async fn a_message_past_a_limit_is_reported_and_acknowledged() {
    let (world, mut device) = World::connected().await;
    let deep = (0..20).fold(wa::Message::text("deep"), |inner, _| disappearing(inner));
    world.server.ana_says("DEEP", deep).await;
    let problem =
        device.find(|e| if let TransportEvent::Malformed(m) = e { Some(m) } else { None });
    assert!(problem.await.contains("16 wrappers"));
    world.server.ana_says("NEXT", wa::Message::text("next")).await;
    assert_eq!(device.message().await.id, id("NEXT"));
    world.server.until(|state| !state.is_queued("DEEP")).await;
}

#[tokio::test]
async fn what_cannot_be_decrypted_leaves_a_stub_or_a_placeholder() {
    let (world, mut device) = World::connected().await;
    device.send(text(ana(), "this starts a session")).await.unwrap();
    let from_ana = |id| node!("message", "from" => ANA.by_lid(), "id" => id, "t" => "1800000000");
    let withheld = node!("unavailable", "type" => "view_once").build();
    world.server.push(from_ana("ONCE").children([withheld]));
    let once = device.content().await;
    assert_eq!((&*once.text, once.view_once), ("<media:view-once>", true));

    world.server.push(from_ana("STUB").children([node!("unavailable").build()]));
    let stub = device.message().await;
    assert_eq!((stub.id, stub.payload), (id("STUB"), "".into()));
}
