//! A transport that costs nothing and keeps nothing, and an agent that reports each turn.

use std::sync::{Arc, Mutex};

use futures::{
    StreamExt,
    channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded},
};
use serde_json::{Value, json};
use wa_channel::{
    ChannelBuilder, Config, MessageId, Running, TransportError, Turn, WhatsAppTransport,
    whatsapp::transport::{
        Capabilities, Connection, InboundMessage, Outgoing, Pacing, TransportEvent,
    },
};

use crate::Result;

#[derive(Clone, Default)]
pub(crate) struct Feed {
    pub(crate) is_webhook: bool,
    events: Arc<Mutex<Option<UnboundedSender<TransportEvent>>>>,
}

impl Feed {
    pub(crate) fn webhook() -> Self {
        Self { is_webhook: true, ..Self::default() }
    }

    pub(crate) fn receive(&self, messages: impl IntoIterator<Item = InboundMessage>) {
        let event = TransportEvent::Messages(messages.into_iter().collect());
        self.events.lock().unwrap().as_ref().unwrap().unbounded_send(event).unwrap();
    }
}

#[wa_channel::async_trait]
impl WhatsAppTransport for Feed {
    async fn connect(&self) -> std::result::Result<Connection, TransportError> {
        let (events, stream) = unbounded();
        *self.events.lock().unwrap() = Some(events);
        Ok(Connection::new(stream.map(Ok)))
    }

    async fn send(&self, message: Outgoing) -> std::result::Result<MessageId, TransportError> {
        Ok(message.id.unwrap_or_else(random_id))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::builder().pacing(Pacing::NONE).receives_anywhere(self.is_webhook).build()
    }

    fn new_message_id(&self) -> Option<MessageId> {
        (!self.is_webhook).then(random_id)
    }
}

pub(crate) fn random_id() -> MessageId {
    format!("3EB0{:018X}", fastrand::u128(..1 << 72)).parse().unwrap()
}

pub(crate) fn chat(index: usize) -> wa_channel::Address {
    format!("+1555{}", 2_000_000 + index).parse().unwrap()
}

pub(crate) fn question(chat_index: usize) -> InboundMessage {
    let text = "Could you check my order and tell me when it will arrive? Thanks!";
    InboundMessage::new(random_id(), chat(chat_index), text)
}

/// A desk that anyone may write to, as fast as they like, with `settings` added.
pub(crate) fn open_desk(mut settings: Value) -> Result<Config> {
    settings["dmPolicy"] = json!("open");
    settings["allowFrom"] = json!(["*"]);
    settings["threadBindings"] = json!({ "enabled": true });
    settings["loopGuard"] = json!({ "perMinute": 0, "perHour": 0 });
    Ok(json!({ "channels": { "whatsapp": settings } }).to_string().parse()?)
}

/// Its agent answers if `replies`, and then reports `of(turn)`.
pub(crate) async fn start<T: Send + Sync + 'static>(
    channel: ChannelBuilder,
    replies: bool,
    of: fn(&Turn) -> T,
) -> Result<(Running, UnboundedReceiver<T>)> {
    let (report, reports) = unbounded();
    let agent = async move |turn: Turn| {
        if replies {
            turn.reply("It should arrive **tomorrow**, before noon.").await?;
        }
        Ok(report.unbounded_send(of(&turn))?)
    };
    Ok((channel.build()?.start(agent).await?, reports))
}

/// `VmRSS` or `VmHWM` of this process, in MB.
pub(crate) fn memory(field: &str) -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().nth(1));
    Ok(kib.ok_or("no such field")?.parse::<f64>()? * 1024.0 / 1e6)
}
