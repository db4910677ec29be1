//! The conformance suite for transports, on right and wrong ones.

#[expect(dead_code, reason = "the example's `main`")]
#[path = "../../examples/custom_transport.rs"]
mod example;

use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, tcp::OwnedWriteHalf};
use tokio::sync::{Mutex, watch};
use wa_channel::sim::SimulatedTransport;
use wa_channel::testing::{FarEnd, check_transport};
use wa_channel::whatsapp::transport::{
    Capabilities, Connection, Inbound, InboundMessage, Outgoing, Payload, Signal, TransportEvent,
};
use wa_channel::{MessageId, TransportError, WhatsAppTransport, async_trait};

use crate::harness::{assert_has, parse};
use crate::wire::dm;

#[tokio::test]
async fn the_simulated_transport_conforms_whoever_picks_the_ids() {
    let (ours, servers) = (SimulatedTransport::new(), SimulatedTransport::new());
    servers.assign_ids();
    for transport in [ours, servers] {
        check_transport(&transport, &transport).await;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    MangledText,
    IgnoredId,
    EarlyAck,
    HiddenCapabilities,
}

struct Flawed(SimulatedTransport, Flaw);

#[async_trait]
impl WhatsAppTransport for Flawed {
    async fn connect(&self) -> Result<Connection, TransportError> {
        let (events, flaw) = (self.0.connect().await?.events, self.1);
        Ok(Connection::new(events.filter_map(move |event| async move {
            match event {
                Ok(TransportEvent::Ack(ack)) if flaw == Flaw::EarlyAck => ack.fire(),
                other => return Some(other),
            }
            None
        })))
    }

    async fn send(&self, mut message: Outgoing) -> Result<MessageId, TransportError> {
        match (self.1, &mut message.payload) {
            (Flaw::MangledText, Payload::Text(text)) => text.retain(|c| c.is_ascii()),
            (Flaw::IgnoredId, _) => message.id = Some(parse("ANOTHER")),
            _ => {}
        }
        self.0.send(message).await
    }

    fn capabilities(&self) -> Capabilities {
        if self.1 == Flaw::HiddenCapabilities {
            Capabilities::default()
        } else {
            self.0.capabilities()
        }
    }

    fn new_message_id(&self) -> Option<MessageId> {
        self.0.new_message_id()
    }

    async fn signal(&self, signal: Signal) -> Result<(), TransportError> {
        self.0.signal(signal).await
    }
}

#[tokio::test]
async fn the_suite_names_what_a_wrong_transport_gets_wrong() {
    for (flaw, complaint) in [
        (Flaw::MangledText, "the server's text"),
        (Flaw::IgnoredId, "the id that it offered"),
        (Flaw::EarlyAck, "acknowledged before"),
        (Flaw::HiddenCapabilities, "`media`"),
    ] {
        let transport = Flawed(SimulatedTransport::new(), flaw);
        let checking = AssertUnwindSafe(check_transport(&transport, &transport.0));
        let panic = checking.catch_unwind().await.expect_err(complaint);
        let message = panic.downcast_ref::<String>().map(String::as_str);
        assert_has(message.or(panic.downcast_ref().copied()).unwrap(), complaint);
    }
}

/// The example's far end.
#[derive(Default)]
struct Sidecar {
    writer: Mutex<Option<OwnedWriteHalf>>,
    heard: watch::Sender<Vec<Value>>,
}

impl Sidecar {
    async fn serve(&self, listener: TcpListener) {
        while let Ok((socket, _)) = listener.accept().await {
            let (reader, writer) = socket.into_split();
            *self.writer.lock().await = Some(writer);
            let mut lines = BufReader::new(reader).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                self.heard.send_modify(|heard| heard.push(parse(&line)));
            }
        }
    }
}

#[async_trait]
impl FarEnd for Sidecar {
    async fn deliver(&self, message: InboundMessage) {
        let Inbound::Content(content) = message.payload else { panic!("not content") };
        let quoted = content.quote.as_ref().map_or("", |quote| quote.id.as_str());
        let wire = dm(&message.chat.jid(), &content.text).id(message.id.as_str()).quoting(quoted);
        let mut writer = self.writer.lock().await;
        writer.as_mut().unwrap().write_all(format!("{}\n", wire.0).as_bytes()).await.unwrap();
    }

    async fn text_of(&self, id: &MessageId) -> Option<String> {
        let text = |heard: &Vec<Value>| {
            heard.iter().find(|line| line["id"] == id.as_str())?["text"].as_str().map(String::from)
        };
        text(&*self.heard.subscribe().wait_for(|heard| text(heard).is_some()).await.ok()?)
    }

    async fn is_acknowledged(&self, id: &MessageId) -> Option<bool> {
        Some(self.heard.borrow().iter().any(|line| line["ack"] == id.as_str()))
    }
}

#[tokio::test]
async fn the_example_transport_conforms_over_loopback() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let transport = example::JsonLines { address, ..Default::default() };
    let sidecar = Sidecar::default();
    tokio::select! {
        () = check_transport(&transport, &sidecar) => {}
        () = sidecar.serve(listener) => panic!("the sidecar stopped"),
    }
}
