//! What leaves, and what counts as sent.

use std::time::Duration;

use wa_channel::{
    Address,
    TransportErrorKind::{OutcomeUnknown, Permanent, Restricted, Retryable},
    WhatsAppTransport,
    hooks::DeliveryStatus,
    whatsapp::transport::{Outgoing, Payload, Receipt, Signal, TransportEvent},
};
use web_mock::{ANA, GROUP, attr, eventually, node};
use whatsapp_rust::prelude::wa;

use crate::support::{Device, World, ana, id, reference, text};

const ANA_LID: &str = "900000000000002@lid";

fn group() -> Address {
    GROUP.parse().unwrap()
}

async fn context_of(world: &World, device: &Device, message: Outgoing) -> wa::ContextInfo {
    let sent = world.server.message(device.send(message).await.unwrap().as_str()).await;
    sent.extended_text_message.unwrap().context_info.unwrap()
}

async fn receipt(device: &mut Device) -> Receipt {
    device
        .find(|e| if let TransportEvent::Receipt(receipt) = e { Some(receipt) } else { None })
        .await
}

#[tokio::test]
async fn a_refusal_fails_the_send_and_is_not_retried() {
    let (world, device) = World::connected().await;
    let minute = Some(Duration::from_secs(60));
    let refusals = [
        ("463", Restricted, None),
        ("479", Permanent, None),
        ("401", Permanent, None),
        ("429", Retryable, minute),
        ("503", Retryable, None),
    ];
    for (code, kind, retry_after) in refusals {
        world.server.change(|state| state.refuses_messages_with = Some(code));
        let error = device.send(text(ana(), "hello")).await.unwrap_err();
        assert_eq!((error.kind, error.retry_after), (kind, retry_after), "{code}");
    }
    assert_eq!(world.server.read(|state| state.with_tag("message").count()), refusals.len());
}

#[tokio::test]
async fn a_send_that_the_server_does_not_answer_has_an_unknown_outcome() {
    let (world, device) = World::connected().await;
    world.server.change(|state| state.withholds_acks = true);
    let mut message = text(ana(), "hello");
    message.id = Some(id("3EB0AA"));
    let wrong_ack_then_silence = async {
        world.server.message("3EB0AA").await;
        world.server.push(node!("ack", "class" => "receipt", "id" => "3EB0AA"));
        eventually(std::future::pending::<()>()).await;
    };
    tokio::select! {
        sent = device.send(message) => assert_eq!(sent.unwrap_err().kind, OutcomeUnknown),
        () = wrong_ack_then_silence => {}
    }

    let cut = async {
        world.server.until(|state| state.sent.len() == 2).await;
        world.server.hang_up();
    };
    let error = tokio::join!(device.send(text(ana(), "again")), cut).0.unwrap_err();
    assert!(error.kind == OutcomeUnknown && error.detail.contains("closed"), "{error}");
}

#[tokio::test]
async fn a_failure_before_the_message_leaves_is_not_in_doubt() {
    let (world, device) = World::connected().await;
    for (code, kind) in [("500", Retryable), ("403", Permanent)] {
        world.server.change(|state| state.refused_queries.insert("query", code));
        assert_eq!(device.send(text(group(), "hello")).await.unwrap_err().kind, kind);
    }
    let cloud_user = "US.1555000000000009".parse().unwrap();
    assert_eq!(device.send(text(cloud_user, "hello")).await.unwrap_err().kind, Permanent);
    assert_eq!(world.server.read(|state| state.with_tag("message").count()), 0);
}

#[tokio::test]
async fn receipts_and_late_refusals_are_reported() {
    let (world, mut device) = World::connected().await;
    let sent = device.send(text(ana(), "hello")).await.unwrap();
    let from_ana = || node!("receipt", "from" => ANA.by_lid(), "id" => sent.as_str());
    world.server.push(from_ana());
    assert_eq!(receipt(&mut device).await, Receipt::new(sent.clone(), DeliveryStatus::Delivered));
    world.server.push(from_ana().attr("type", "read-self"));
    world.server.push(from_ana().attr("type", "read"));
    assert_eq!(receipt(&mut device).await, Receipt::new(sent.clone(), DeliveryStatus::Read));

    world.server.push(node!("ack", "class" => "message", "id" => sent.as_str(), "error" => "463"));
    let late = receipt(&mut device).await;
    assert_eq!((late.id, late.error.unwrap().kind), (sent, Restricted));
}

#[tokio::test]
async fn a_reply_carries_its_quote_and_the_chats_timer() {
    let (world, device) = World::connected().await;
    let mut reply = text(ana(), "yes");
    (reply.quote, reply.disappears_after) = (Some(reference("M1", false, None)), Some(86400));
    let context = context_of(&world, &device, reply).await;
    assert_eq!(context.stanza_id.as_deref(), Some("M1"));
    assert_eq!(context.participant.as_deref(), Some("15550000002@s.whatsapp.net"));
    assert_eq!(context.quoted_message.conversation.as_deref(), Some("earlier"));
    assert_eq!(context.expiration, Some(86400));
}

#[tokio::test]
async fn a_group_message_tags_the_members_whom_it_names() {
    let (world, device) = World::connected().await;
    let words = "@15550000002, @900000000000001 and @15550000003 (x@15550000001)";
    let mut message = text(group(), words);
    message.quote = Some(reference("OURS", true, None));
    let context = context_of(&world, &device, message).await;
    assert_eq!(context.mentioned_jid, ["15550000002@s.whatsapp.net", "900000000000001@lid"]);
    assert_eq!(context.participant.as_deref(), Some("900000000000001@lid"));
}

#[tokio::test]
async fn a_group_reaction_names_the_author_or_fails() {
    let (world, device) = World::connected().await;
    let react = |target| Outgoing::new(group(), Payload::Reaction { target, emoji: "👍".into() });
    let sent = device.send(react(reference("M1", false, Some(ANA_LID)))).await.unwrap();
    let reaction = world.server.message(sent.as_str()).await.reaction_message.unwrap();
    let key = wa::MessageKey {
        remote_jid: Some(GROUP.into()),
        from_me: Some(false),
        id: Some("M1".into()),
        participant: Some(ANA_LID.into()),
    };
    assert_eq!((reaction.text.as_deref(), &*reaction.key), (Some("👍"), &key));
    assert_eq!(device.send(react(reference("M2", false, None))).await.unwrap_err().kind, Permanent);
}

#[tokio::test]
async fn signals_reach_the_server() {
    let (world, device) = World::connected().await;
    for signal in [
        Signal::Read { chat: group(), message: reference("M1", false, Some(ANA_LID)) },
        Signal::Typing { chat: group(), answering: id("M1") },
        Signal::StoppedTyping { chat: group() },
    ] {
        device.transport.signal(signal).await.unwrap();
    }
    world.server.until(|state| state.with_tag("chatstate").count() == 2).await;
    world.server.read(|state| {
        let read = state.with_tag("receipt").next().unwrap();
        let fields = ["type", "id", "to", "participant"].map(|name| attr(read, name));
        assert_eq!(fields, ["read", "M1", GROUP, ANA_LID]);
        let shown = state.with_tag("chatstate").map(|node| &*node.children().unwrap()[0].tag);
        assert_eq!(shown.collect::<Vec<_>>(), ["composing", "paused"]);
    });
}

#[tokio::test]
async fn a_lookup_tells_who_has_an_account() {
    let (world, device) = World::connected().await;
    assert_eq!(device.transport.look_up(&ana()).await, Ok(Some(ana())));
    assert_eq!(device.transport.look_up(&"+15550000003".parse().unwrap()).await, Ok(None));
    world.server.change(|state| state.refused_queries.insert("usync", "429"));
    assert_eq!(device.transport.look_up(&ana()).await.unwrap_err().kind, Retryable);
}
