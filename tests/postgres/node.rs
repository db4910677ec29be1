//! A host on PostgreSQL whose agent echoes, and whose transport talks to the stand-in.

use std::{
    io::Write,
    sync::{Arc, Mutex},
};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_util::codec::{FramedRead, LinesCodec};
use wa_channel::{
    MessageId, Running, SendError, TransportError,
    TransportErrorKind::Retryable,
    Turn, WhatsAppChannel, WhatsAppTransport,
    message::Content,
    store::PostgresStore,
    whatsapp::transport::{
        Ack, Capabilities, Connection, InboundMessage, Outgoing, Pacing, Payload, TransportEvent,
    },
};

use crate::whatsapp::{Line, is_webhook};

struct Link {
    server: String,
    account: String,
    node: u32,
    socket: Mutex<Option<Arc<std::net::TcpStream>>>,
}

/// Straight into the kernel, so that a kill cannot lose a line that counts as written.
fn write(mut socket: &std::net::TcpStream, line: &Line) -> std::io::Result<()> {
    socket.write_all((serde_json::to_string(line)? + "\n").as_bytes())
}

impl Link {
    fn write(&self, line: Line) -> Result<(), TransportError> {
        let written = self.socket.lock().unwrap().as_ref().and_then(|it| write(it, &line).ok());
        written.ok_or(TransportError::new(Retryable, "not connected"))
    }
}

fn new_id() -> MessageId {
    format!("{:X}", fastrand::u128(..)).parse().unwrap()
}

#[wa_channel::async_trait]
impl WhatsAppTransport for Link {
    async fn connect(&self) -> Result<Connection, TransportError> {
        let socket = TcpStream::connect(&self.server).await.unwrap().into_std().unwrap();
        socket.set_nodelay(true).unwrap();
        let reader = TcpStream::from_std(socket.try_clone().unwrap()).unwrap();
        let writer = Arc::new(socket);
        *self.socket.lock().unwrap() = Some(Arc::clone(&writer));
        self.write(Line::Hello { account: self.account.clone(), node: self.node })?;
        Ok(Connection::new(FramedRead::new(reader, LinesCodec::new()).flat_map(move |line| {
            let Some(Ok(Line::Message { chat, text })) =
                line.ok().map(|it| serde_json::from_str(&it))
            else {
                return stream::iter(vec![Err(TransportError::new(Retryable, "the link dropped"))]);
            };
            let (content, writer) = (Content::from(text.as_str()), Arc::clone(&writer));
            let message =
                InboundMessage::new(text.parse().unwrap(), chat.parse().unwrap(), content);
            let ack = Ack::new(move || drop(write(&writer, &Line::Ack { text })));
            stream::iter(vec![
                Ok(TransportEvent::Messages(vec![message])),
                Ok(TransportEvent::Ack(ack)),
            ])
        })))
    }

    async fn send(&self, message: Outgoing) -> Result<MessageId, TransportError> {
        let Payload::Text(text) = message.payload else { panic!("only text is sent") };
        let (chat, id) =
            (message.chat.jid().to_string(), message.id.as_ref().map(ToString::to_string));
        self.write(Line::Send { chat, text, id })?;
        Ok(message.id.unwrap_or_else(new_id))
    }

    fn capabilities(&self) -> Capabilities {
        let anywhere = is_webhook(&self.account);
        Capabilities::builder().receives_anywhere(anywhere).pacing(Pacing::NONE).build()
    }

    fn new_message_id(&self) -> Option<MessageId> {
        (!is_webhook(&self.account)).then(new_id)
    }

    async fn close(&self) {
        self.socket.lock().unwrap().take();
    }
}

pub(crate) async fn start(url: &str, server: &str, node: u32, accounts: &[&str]) -> Running {
    let accounts = accounts.iter().map(|it| (it.to_string(), json!({})));
    start_with(url, server, node, accounts.collect()).await
}

pub(crate) async fn start_with(url: &str, server: &str, node: u32, settings: Value) -> Running {
    let accounts: Vec<_> = settings.as_object().unwrap().keys().collect();
    let config = json!({ "channels": { "whatsapp": {
        "defaultAccount": accounts[0], "sendTo": ["*"], "dmPolicy": "open", "allowFrom": ["*"], "accounts": settings, "loopGuard": { "perMinute": 0, "perHour": 0 },
    } } });
    let mut builder = WhatsAppChannel::builder()
        .config(config.to_string().parse().unwrap())
        .store(PostgresStore::connect(url).await.unwrap());
    let mut links = std::collections::HashMap::new();
    for account in accounts {
        let (server, socket) = (server.into(), Mutex::default());
        let link = Arc::new(Link { server, account: account.to_string(), node, socket });
        links.insert(account.to_string(), Arc::clone(&link));
        builder = builder.account_transport(account.parse().unwrap(), link);
    }
    let links = Arc::new(links);
    let echo = move |turn: Turn| {
        let links = Arc::clone(&links);
        async move {
            match turn.reply(turn.body()).await {
                Err(SendError::Unknown { .. }) => {
                    links[turn.account().as_str()].write(Line::Doubt { text: turn.body() })?;
                }
                sent => drop(sent?),
            }
            Ok(())
        }
    };
    builder.build().unwrap().start(echo).await.unwrap()
}
