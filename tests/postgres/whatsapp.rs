//! A stand-in for WhatsApp on loopback, which nodes in any process connect to.
//!
//! Accounts named `hook…` work like the Cloud API: a message can reach any node, and the server picks
//! the ids. The rest work like a linked device: the newest socket gets everything, and the sender
//! picks the ids, by which the server drops repeats.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{mpsc, watch},
};
use tokio_util::codec::{Framed, LinesCodec};

#[derive(Serialize, Deserialize)]
pub(crate) enum Line {
    Hello {
        account: String,
        node: u32,
    },
    /// Inbound, with the text as its id.
    Message {
        chat: String,
        text: String,
    },
    Ack {
        text: String,
    },
    Send {
        chat: String,
        text: String,
        id: Option<String>,
    },
    /// A turn's send ended as `Unknown`.
    Doubt {
        text: String,
    },
}

pub(crate) fn is_webhook(account: &str) -> bool {
    account.starts_with("hook")
}

struct Socket {
    account: String,
    node: u32,
    lines: mpsc::UnboundedSender<Line>,
}

#[derive(Default)]
pub(crate) struct Seen {
    sockets: Vec<Socket>,
    ids: HashSet<String>,
    /// What each chat of each account has been shown, in order.
    pub(crate) shown: BTreeMap<(String, String), Vec<String>>,
    pub(crate) doubts: HashSet<String>,
    /// The node that each account last sent from, and when.
    pub(crate) last_send: BTreeMap<String, (u32, Instant)>,
}

#[derive(Clone)]
pub(crate) struct WhatsApp {
    pub(crate) address: String,
    pub(crate) seen: Arc<Mutex<Seen>>,
    acks: watch::Sender<HashSet<String>>,
}

impl WhatsApp {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let this = Self { address, seen: Arc::default(), acks: watch::Sender::default() };
        let server = this.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(socket));
            }
        });
        this
    }

    async fn serve(self, socket: TcpStream) -> Option<()> {
        socket.set_nodelay(true).ok()?;
        let mut socket = Framed::new(socket, LinesCodec::new());
        let parse = |text: String| serde_json::from_str::<Line>(&text).ok();
        let Line::Hello { account, node } = parse(socket.next().await?.ok()?)? else { return None };
        let (lines, mut queued) = mpsc::unbounded_channel();
        self.seen.lock().unwrap().sockets.push(Socket { account: account.clone(), node, lines });
        loop {
            tokio::select! {
                line = queued.recv() => socket.send(serde_json::to_string(&line?).unwrap()).await.ok()?,
                text = socket.next() => self.take(&account, node, parse(text?.ok()?)?),
            }
        }
    }

    fn take(&self, account: &str, node: u32, line: Line) {
        let mut seen = self.seen.lock().unwrap();
        match line {
            Line::Ack { text } => self.acks.send_modify(|acks| acks.extend([text])),
            Line::Doubt { text } => seen.doubts.extend([text]),
            Line::Send { chat, text, id } => {
                seen.last_send.insert(account.into(), (node, Instant::now()));
                if id.is_none_or(|id| seen.ids.insert(id)) {
                    seen.shown.entry((account.into(), chat)).or_default().push(text);
                }
            }
            Line::Hello { .. } | Line::Message { .. } => panic!("a node sent the server's line"),
        }
    }

    /// The nodes that have a socket open for `account`, oldest first.
    pub(crate) fn connected(&self, account: &str) -> Vec<u32> {
        let seen = self.seen.lock().unwrap();
        let open = seen.sockets.iter().filter(|it| it.account == account && !it.lines.is_closed());
        open.map(|it| it.node).collect()
    }

    pub(crate) fn post(&self, account: &str, node: u32, chat: &str, text: &str) {
        let seen = self.seen.lock().unwrap();
        let socket = seen.sockets.iter().rfind(|it| it.account == account && it.node == node);
        drop(socket.unwrap().lines.send(Line::Message { chat: chat.into(), text: text.into() }));
    }

    /// Delivers a message again and again, until some node acknowledges it.
    pub(crate) async fn deliver(&self, account: &str, chat: &str, text: &str) {
        let mut acks = self.acks.subscribe();
        loop {
            let mut nodes = self.connected(account);
            if let Some(node) =
                if is_webhook(account) { fastrand::choice(nodes) } else { nodes.pop() }
            {
                self.post(account, node, chat, text);
            }
            let acked = acks.wait_for(|acks| acks.contains(text));
            if tokio::time::timeout(Duration::from_millis(300), acked).await.is_ok() {
                return;
            }
        }
    }

    pub(crate) fn shown(&self, account: &str, chat: &str) -> Vec<String> {
        let seen = self.seen.lock().unwrap();
        seen.shown.get(&(account.into(), chat.into())).cloned().unwrap_or_default()
    }
}
