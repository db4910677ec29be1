//! The conformance suite for transports.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, channel::mpsc};

use crate::{
    Action, Address, MessageId, TransportErrorKind,
    actions::ActionKind,
    hooks::LinkState,
    message::{Content, MediaKind, Quote},
    runtime::{SystemClock, unless, within},
    sim::{SimulatedTransport, WireEvent},
    whatsapp::transport::{
        InboundMessage, MessageRef, Outgoing, OutgoingMedia, Payload, Signal, TransportEvent,
        WhatsAppTransport,
    },
};

const PATIENCE: Duration = Duration::from_secs(20);
const AWKWARD_TEXT: &str = "line one\n\"two\" \\ <b>&amp;</b> {\"a\":1} 👨‍👩‍👧 مرحبا";

/// The mock server that a transport under test is connected to.
#[async_trait]
pub trait FarEnd: Send + Sync {
    /// The person who writes and is written to.
    fn person(&self) -> Address {
        "+15550000002".parse().expect("a valid number")
    }

    /// Delivers a text message from that person, with its id and any quote.
    async fn deliver(&self, message: InboundMessage);

    /// Waits for the server to have taken the text message `id`, and returns its text.
    async fn text_of(&self, id: &MessageId) -> Option<String>;

    /// Whether the server has been told, so far, to forget `id`. `None` if it has no such notion.
    async fn is_acknowledged(&self, id: &MessageId) -> Option<bool> {
        let _ = id;
        None
    }
}

#[async_trait]
impl FarEnd for SimulatedTransport {
    async fn deliver(&self, message: InboundMessage) {
        self.receive([message]);
    }

    async fn text_of(&self, id: &MessageId) -> Option<String> {
        let sent = self.sent().into_iter().find(|message| message.id.as_ref() == Some(id));
        sent.map(|message| message.payload.text().into())
    }

    async fn is_acknowledged(&self, id: &MessageId) -> Option<bool> {
        Some(self.log().contains(&WireEvent::Acked(id.clone())))
    }
}

/// Checks a transport that has not connected yet against the trait's contract.
///
/// ```
/// # futures::executor::block_on(async {
/// let transport = wa_channel::sim::SimulatedTransport::new();
/// wa_channel::testing::check_transport(&transport, &transport).await;
/// # });
/// ```
///
/// # Panics
/// At the first thing that the transport gets wrong, or if it takes over 20 seconds for a step.
pub async fn check_transport(transport: &dyn WhatsAppTransport, server: &dyn FarEnd) {
    for round in ["FIRST", "SECOND"] {
        let mut connection =
            patiently("connecting", transport.connect()).await.expect("connect failed");
        let is_ready = connection.state == LinkState::Connected;
        let (forward, events) = mpsc::unbounded();
        // As in the channel, the stream is read all the time, since a send may depend on it.
        let pump = async {
            while let Some(event) = connection.events.next().await {
                drop(forward.unbounded_send(event.expect("the connection failed")));
            }
        };
        let checks = Checks { transport, server, events }.all(round, is_ready);
        unless(pump, checks).await.expect("the connection ended by itself");
    }
    patiently("closing", transport.close()).await;
}

struct Checks<'a> {
    transport: &'a dyn WhatsAppTransport,
    server: &'a dyn FarEnd,
    events: mpsc::UnboundedReceiver<TransportEvent>,
}

impl Checks<'_> {
    async fn all(mut self, round: &str, mut is_ready: bool) {
        while !is_ready {
            is_ready =
                matches!(self.next_event().await, TransportEvent::Link(LinkState::Connected));
        }
        let ours = self.text_is_sent_as_given().await;
        let theirs = self.messages_arrive_whole(round, &ours).await;
        self.what_is_declared_works_and_the_rest_is_an_error(&theirs).await;
    }

    async fn text_is_sent_as_given(&self) -> MessageId {
        let mut ids = Vec::new();
        for text in ["hello", AWKWARD_TEXT] {
            let mut message = self.outgoing(Payload::Text(text.into()));
            message.id = self.transport.new_message_id();
            let offered = message.id.clone();
            let id = patiently("sending", self.transport.send(message)).await.expect("send failed");
            assert!(
                offered.is_none_or(|offered| offered == id),
                "the id that it offered was not used"
            );
            let taken = patiently("reading back", self.server.text_of(&id)).await;
            assert_eq!(taken.as_deref(), Some(text), "the server's text for the returned id");
            ids.push(id);
        }
        assert_ne!(ids[0], ids[1], "two sends got the same id");
        ids.remove(0)
    }

    async fn messages_arrive_whole(&mut self, round: &str, ours: &MessageId) -> MessageId {
        let mut reply = Content::from("a reply");
        reply.quote = Some(Quote::new(ours.clone()));
        let mut last = ours.clone();
        for (number, content) in
            ["first".into(), AWKWARD_TEXT.into(), reply].into_iter().enumerate()
        {
            last = format!("3EB0{round}{number}").parse().expect("a valid id");
            let person = self.server.person();
            let message = InboundMessage::new(last.clone(), person.clone(), content.clone());
            patiently("delivering", self.server.deliver(message)).await;
            let got = self.next_message().await;
            assert_eq!(got.id, last, "the message's id");
            assert!(got.sender().is_some_and(|sender| sender.is(&person)), "its sender: {got:?}");
            let got = got.content().expect("it is not content");
            assert_eq!(got.text, content.text, "its text");
            let quoted = |content: &Content| content.quote.as_ref().map(|quote| quote.id.clone());
            assert_eq!(quoted(got), quoted(&content), "the id that it quotes");
            self.acknowledgement_waits_for_us(&last).await;
        }
        last
    }

    async fn acknowledgement_waits_for_us(&mut self, id: &MessageId) {
        let Some(early) = self.server.is_acknowledged(id).await else { return };
        assert!(!early, "a message was acknowledged before its `Ack` fired");
        loop {
            if let TransportEvent::Ack(ack) = self.next_event().await {
                break ack.fire();
            }
        }
        let acknowledged = async {
            while self.server.is_acknowledged(id).await == Some(false) {
                crate::runtime::yield_now().await;
            }
        };
        patiently("acknowledging", acknowledged).await;
    }

    async fn what_is_declared_works_and_the_rest_is_an_error(&self, theirs: &MessageId) {
        let (can, chat) = (self.transport.capabilities(), self.server.person());
        let target = MessageRef::new(theirs, false, Some("a reply"));
        let media = OutgoingMedia {
            kind: MediaKind::Document,
            mime_type: "text/plain".into(),
            file_name: Some("note.txt".into()),
            caption: "a note".into(),
            bytes: Arc::from(*b"hello"),
        };
        let ActionKind::Poll(poll) = Action::poll("Lunch?", ["Yes", "No"]).kind else { return };
        let payloads = [
            ("media", can.media, Payload::Media(media)),
            (
                "reactions",
                can.reactions,
                Payload::Reaction { target: target.clone(), emoji: "👍".into() },
            ),
            ("polls", can.polls, Payload::Poll(poll)),
        ];
        for (feature, declared, payload) in payloads {
            let message =
                Outgoing { id: self.transport.new_message_id(), ..self.outgoing(payload) };
            let result = patiently(feature, self.transport.send(message)).await;
            assert_as_declared(feature, declared, result.err().map(|error| error.kind));
        }
        let signals = [
            (
                "read_receipts",
                can.read_receipts,
                Signal::Read { chat: chat.clone(), message: target },
            ),
            (
                "typing",
                can.typing,
                Signal::Typing { chat: chat.clone(), answering: theirs.clone() },
            ),
            ("typing", can.typing, Signal::StoppedTyping { chat }),
        ];
        for (feature, declared, signal) in signals {
            let result = patiently(feature, self.transport.signal(signal)).await;
            assert_as_declared(feature, declared, result.err().map(|error| error.kind));
        }
        let download = patiently("downloading", self.transport.download("no such handle")).await;
        assert!(download.is_err(), "a download of a handle that it never gave must be an error");
    }

    fn outgoing(&self, payload: Payload) -> Outgoing {
        Outgoing::new(self.server.person(), payload)
    }

    async fn next_event(&mut self) -> TransportEvent {
        patiently("waiting for an event", self.events.next()).await.expect("the stream ended")
    }

    async fn next_message(&mut self) -> InboundMessage {
        loop {
            match self.next_event().await {
                TransportEvent::Messages(mut messages) if messages.iter().any(|m| !m.from_me) => {
                    assert_eq!(messages.len(), 1, "one message was delivered");
                    return messages.remove(0);
                }
                TransportEvent::Ack(ack) => ack.fire(),
                TransportEvent::Malformed(problem) => {
                    panic!("it could not read a message: {problem}")
                }
                _ => {}
            }
        }
    }
}

fn assert_as_declared(feature: &str, declared: bool, error: Option<TransportErrorKind>) {
    let expected = (!declared).then_some(TransportErrorKind::Unsupported);
    assert_eq!(error, expected, "the capability `{feature}` is {declared}");
}

async fn patiently<T>(step: &str, work: impl Future<Output = T>) -> T {
    within(&SystemClock, PATIENCE, work).await.unwrap_or_else(|| panic!("{step} took too long"))
}
