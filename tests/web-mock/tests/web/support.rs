//! A device that is linked to a mock server.

use futures::StreamExt;
use tempfile::TempDir;
use wa_channel::{
    Address, MessageId, TransportError, WhatsAppTransport,
    hooks::LinkState,
    message::Content,
    web::{LinkedDevice, Linking},
    whatsapp::transport::{
        Ack, Connection, Inbound, InboundMessage, MessageRef, Outgoing, Payload, TransportEvent,
    },
};
use web_mock::{Server, patiently};
use whatsapp_rust::prelude::{MessageBuilderExt, wa};

pub fn ana() -> Address {
    "+15550000002".parse().unwrap()
}

pub fn id(text: &str) -> MessageId {
    text.parse().unwrap()
}

pub fn text(to: Address, text: &str) -> Outgoing {
    Outgoing::new(to, Payload::Text(text.into()))
}

pub fn reference(id: &str, from_me: bool, participant: Option<&str>) -> MessageRef {
    let fields = serde_json::json!({
        "id": id, "from_me": from_me, "participant": participant, "preview": "earlier",
    });
    serde_json::from_value(fields).unwrap()
}

pub fn quoting(quoted: &MessageId, text: &str) -> wa::Message {
    let context = wa::ContextInfo { stanza_id: Some(quoted.to_string()), ..Default::default() };
    wa::Message::text_with_context(text, context)
}

pub fn key(id: &str) -> wa::MessageKey {
    wa::MessageKey { id: Some(id.into()), ..Default::default() }
}

/// A server, and the credentials directory of a device.
pub struct World {
    pub server: Server,
    pub dir: TempDir,
}

impl World {
    pub async fn unlinked() -> Self {
        Self { server: Server::start().await, dir: tempfile::tempdir().unwrap() }
    }

    /// Links by QR code, and closes once the device has logged in and published its keys.
    pub async fn linked() -> Self {
        let world = Self::unlinked().await;
        let mut device = world.connect(Linking::qr_code()).await;
        world.server.scan(&device.qr_code().await);
        world.server.until(|state| state.has_device_keys()).await;
        device.close().await;
        world.server.change(|state| state.stanzas.clear());
        world
    }

    pub async fn connected() -> (Self, Device) {
        let world = Self::linked().await;
        let device = world.reconnect().await;
        (world, device)
    }

    pub async fn open(&self, linking: Linking) -> LinkedDevice {
        self.server.adopt(linking).open(self.dir.path()).await.unwrap()
    }

    pub async fn connect(&self, linking: Linking) -> Device {
        let transport = self.open(linking).await;
        Device { connection: transport.connect().await.unwrap(), transport }
    }

    pub async fn reconnect(&self) -> Device {
        let mut device = self.connect(Linking::qr_code()).await;
        device.connected().await;
        device
    }
}

pub struct Device {
    pub transport: LinkedDevice,
    pub connection: Connection,
}

impl Device {
    pub async fn event(&mut self) -> Result<TransportEvent, TransportError> {
        patiently(self.connection.events.next()).await.expect("the stream ended")
    }

    /// Skips events until `pick` takes one, and fires the acknowledgements among them.
    pub async fn find<T>(&mut self, mut pick: impl FnMut(TransportEvent) -> Option<T>) -> T {
        loop {
            match self.event().await.unwrap() {
                TransportEvent::Ack(ack) => ack.fire(),
                event => match pick(event) {
                    Some(found) => return found,
                    None => continue,
                },
            }
        }
    }

    /// The acknowledgement of the messages just read.
    pub async fn ack(&mut self) -> Ack {
        loop {
            if let TransportEvent::Ack(ack) = self.event().await.unwrap() {
                return ack;
            }
        }
    }

    pub async fn state<T>(&mut self, pick: impl Fn(LinkState) -> Option<T>) -> T {
        self.find(|event| if let TransportEvent::Link(state) = event { pick(state) } else { None })
            .await
    }

    pub async fn connected(&mut self) {
        self.state(|state| (state == LinkState::Connected).then_some(())).await;
    }

    pub async fn reconnecting(&mut self) {
        self.state(|state| matches!(state, LinkState::Reconnecting { .. }).then_some(())).await;
    }

    pub async fn qr_code(&mut self) -> String {
        self.state(|state| if let LinkState::QrCode(code) = state { Some(code) } else { None })
            .await
    }

    pub async fn messages(&mut self) -> Vec<InboundMessage> {
        self.find(|event| match event {
            TransportEvent::Messages(messages) => Some(messages),
            TransportEvent::Malformed(problem) => panic!("{problem}"),
            _ => None,
        })
        .await
    }

    pub async fn message(&mut self) -> InboundMessage {
        let [message] = self.messages().await.try_into().expect("one message");
        message
    }

    pub async fn content(&mut self) -> Content {
        match self.message().await.payload {
            Inbound::Content(content) => content,
            other => panic!("not content: {other:?}"),
        }
    }

    pub async fn end(&mut self) -> TransportError {
        loop {
            if let Err(end) = self.event().await {
                return end;
            }
        }
    }

    pub async fn send(&self, message: Outgoing) -> Result<MessageId, TransportError> {
        patiently(self.transport.send(message)).await
    }

    pub async fn close(self) {
        drop(self.connection);
        patiently(self.transport.close()).await;
    }
}
