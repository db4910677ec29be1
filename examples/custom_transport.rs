//! A transport over a TCP socket of JSON lines, such as a Baileys sidecar would serve.
//!
//! In: Baileys messages. Out: `{"id", "jid", "text"}` to send, and `{"ack": id}` once one is stored.
//! To play the sidecar, run `nc -l 127.0.0.1 7878`, then `cargo run --example custom_transport`,
//! and paste: `{"key":{"remoteJid":"15550000002@c.us","id":"M1"},"message":{"conversation":"hi"}}`

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::{io::AsyncWriteExt, net::TcpStream, net::tcp::OwnedWriteHalf, sync::Mutex};
use tokio_util::codec::{FramedRead, LinesCodec};
use wa_channel::TransportErrorKind::{OutcomeUnknown, Retryable};
use wa_channel::whatsapp::baileys::{self, MAX_JSON_BYTES};
use wa_channel::whatsapp::transport::{Ack, Connection, Outgoing, Payload, TransportEvent};
use wa_channel::{BoxError, MessageId, TransportError, Turn, WhatsAppChannel, WhatsAppTransport};

#[derive(Clone, Default)]
pub(crate) struct JsonLines {
    pub(crate) address: String,
    pub(crate) writer: Arc<Mutex<Option<OwnedWriteHalf>>>,
}

impl JsonLines {
    async fn write(self, line: Value) -> Result<(), TransportError> {
        let mut writer = self.writer.lock().await;
        let writer = writer.as_mut().ok_or(TransportError::new(Retryable, "not connected"))?;
        let written = writer.write_all(format!("{line}\n").as_bytes()).await;
        written.map_err(|error| TransportError::new(OutcomeUnknown, error))
    }

    fn events(&self, line: &str) -> Vec<TransportEvent> {
        let mut events = baileys::events(line);
        if let Some(TransportEvent::Messages(messages)) = events.last() {
            let ack = self.clone().write(json!({ "ack": messages.last().map(|last| &last.id) }));
            events.push(TransportEvent::Ack(Ack::new(|| drop(tokio::spawn(ack)))));
        }
        events
    }
}

#[wa_channel::async_trait]
impl WhatsAppTransport for JsonLines {
    async fn connect(&self) -> Result<Connection, TransportError> {
        let socket = TcpStream::connect(&self.address).await;
        let (reader, writer) = socket.map_err(|e| TransportError::new(Retryable, e))?.into_split();
        *self.writer.lock().await = Some(writer);
        let lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_JSON_BYTES));
        let this = self.clone();
        Ok(Connection::new(lines.flat_map(move |line| match line {
            Ok(line) => stream::iter(this.events(&line)).map(Ok).boxed(),
            Err(error) => stream::iter([Err(TransportError::new(Retryable, error))]).boxed(),
        })))
    }

    // This takes a written line as accepted. A sidecar that answers each send would be surer.
    async fn send(&self, message: Outgoing) -> Result<MessageId, TransportError> {
        let (Some(id), Payload::Text(text)) = (message.id, message.payload) else {
            return Err(TransportError::unsupported("way to send anything but text"));
        };
        self.clone().write(json!({ "id": id, "jid": message.chat, "text": text })).await?;
        Ok(id)
    }

    fn new_message_id(&self) -> Option<MessageId> {
        format!("3EB0{:018X}", fastrand::u128(..1 << 72)).parse().ok()
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:7878".into());
    let channel = WhatsAppChannel::builder()
        .config(r#"{ channels: { whatsapp: { allowFrom: ["+15550000002"] } } }"#.parse()?)
        .transport(JsonLines { address, ..JsonLines::default() })
        .store(wa_channel::store::MemoryStore::new())
        .build()?;
    let echo = async |turn: Turn| {
        turn.reply(format!("You said: **{}**", turn.body())).await?;
        Ok(())
    };
    let running = channel.start(echo).await?;
    tokio::signal::ctrl_c().await?;
    running.stop().await;
    Ok(())
}
