//! The server: it logs a device in, queues messages until they are acknowledged, and takes sends.

use std::{collections::HashMap, sync::Arc};

use axum::{extract::ws::WebSocket, serve::ListenerExt};
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
    time::Instant,
};
use wa_channel::web::Linking;
use whatsapp_rust::{Jid, NodeBuilder, prelude::wa, wacore::time::now_secs, wacore_binary::Node};

use crate::{
    ANA, DEVICE, OWNER, Person, attr, http, node, noise::Socket, patiently, phone::Phone, queries,
};

#[derive(Clone)]
pub struct Server(Arc<Parts>);

struct Parts {
    port: u16,
    owner: Phone,
    ana: Phone,
    state: watch::Sender<State>,
}

/// What the server has seen, and how it is to behave.
#[derive(Default)]
pub struct State {
    /// Every stanza from the device.
    pub stanzas: Vec<Node>,
    /// The messages from the device, as their recipient decrypted them.
    pub sent: Vec<Sent>,
    /// Messages for the device that it has not acknowledged. Each login gets them again.
    pub queued: Vec<Node>,
    /// When the device asked for a socket.
    pub attempts: Vec<Instant>,
    pub logins: usize,
    /// Encrypted attachments, by path.
    pub files: HashMap<String, Vec<u8>>,
    pub is_linked: bool,
    /// It opens no sockets.
    pub is_down: bool,
    /// The present socket stays open and answers nothing.
    pub is_deaf: bool,
    /// It takes messages and does not say so.
    pub withholds_acks: bool,
    /// It acknowledges messages without passing them to a phone, as if that were far away.
    pub leaves_messages_sealed: bool,
    /// The group's disappearing-message timer, in seconds.
    pub group_timer: Option<u32>,
    pub refuses_messages_with: Option<&'static str>,
    pub refuses_logins_with: Option<Node>,
    /// Error codes, by the tag of a query's first child.
    pub refused_queries: HashMap<&'static str, &'static str>,
    pub(crate) device_keys: Vec<Node>,
    socket: Option<mpsc::UnboundedSender<Node>>,
}

#[derive(Clone)]
pub struct Sent {
    pub id: String,
    pub message: wa::Message,
}

impl State {
    pub fn with_tag<'a>(&'a self, tag: &'a str) -> impl Iterator<Item = &'a Node> {
        self.stanzas.iter().filter(move |stanza| stanza.tag == tag)
    }

    pub fn has_device_keys(&self) -> bool {
        !self.device_keys.is_empty()
    }

    pub fn is_queued(&self, id: &str) -> bool {
        self.queued.iter().any(|message| attr(message, "id") == id)
    }
}

impl Server {
    pub async fn start() -> Self {
        crate::time::share_with_client();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
        let (owner, ana) = (Phone::new().await, Phone::new().await);
        let server = Self(Arc::new(Parts { port, owner, ana, state: Default::default() }));
        tokio::spawn(axum::serve(listener, http::routes(server.clone())).into_future());
        server
    }

    /// Points a device at this server.
    pub fn adopt(&self, linking: Linking) -> Linking {
        linking.with_mock_server(self.0.port)
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.0.state.borrow())
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut output = None;
        self.0.state.send_modify(|state| output = Some(change(state)));
        output.unwrap()
    }

    pub async fn until(&self, holds: impl FnMut(&State) -> bool) {
        patiently(self.0.state.subscribe().wait_for(holds)).await.unwrap();
    }

    /// Waits for the message `id` to be decrypted.
    pub async fn message(&self, id: &str) -> wa::Message {
        let find = |state: &State| state.sent.iter().find(|sent| sent.id == id).cloned();
        self.until(|state| find(state).is_some()).await;
        self.read(find).unwrap().message
    }

    /// Writes a stanza to the device, if it has a socket.
    pub fn push(&self, stanza: NodeBuilder) {
        self.read(|state| state.socket.as_ref().map(|socket| socket.send(stanza.build()).is_ok()));
    }

    pub fn hang_up(&self) {
        self.change(|state| state.socket = None);
    }

    /// The owner scans a code.
    pub fn scan(&self, qr_code: &str) {
        let [jid, lid] = [OWNER.by_number(), OWNER.by_lid()].map(|name| name.with_device(DEVICE));
        let parts = [
            node!("device-identity").bytes(self.0.owner.approve(qr_code)),
            node!("device", "jid" => jid, "lid" => lid),
            node!("biz", "name" => "Owner"),
        ];
        self.push(order("scanned", node!("pair-success").children(parts.map(NodeBuilder::build))));
    }

    /// Ana writes from her LID, with her number beside it.
    pub async fn ana_says(&self, id: &str, message: wa::Message) {
        let stanza = node!("message", "from" => ANA.by_lid(), "sender_pn" => ANA.by_number());
        self.deliver(ANA, id, stanza, message).await;
    }

    /// Encrypts `message` on the sender's phone, and queues it in `stanza`.
    pub async fn deliver(
        &self,
        sender: Person,
        id: &str,
        stanza: NodeBuilder,
        message: wa::Message,
    ) {
        self.queue(self.seal(sender, id, stanza, message).await);
    }

    /// Encrypts `message` on the sender's phone, and puts it in `stanza`.
    pub async fn seal(
        &self,
        sender: Person,
        id: &str,
        stanza: NodeBuilder,
        message: wa::Message,
    ) -> Node {
        self.until(State::has_device_keys).await;
        let keys = self.read(|state| state.device_keys.clone());
        let enc = self.phone(sender).encrypt(&message, keys).await;
        let stanza = stanza.attr("id", id).attr("type", "text").attr("t", now_secs().to_string());
        stanza.children([enc]).build()
    }

    /// Writes a message to the device, and keeps it until it is acknowledged.
    pub fn queue(&self, stanza: Node) {
        self.change(|state| {
            state.socket.iter().for_each(|socket| drop(socket.send(stanza.clone())));
            state.queued.push(stanza);
        });
    }

    pub(crate) fn phone(&self, person: Person) -> &Phone {
        if person == OWNER { &self.0.owner } else { &self.0.ana }
    }

    pub(crate) async fn serve(self, socket: WebSocket) {
        let Some((mut socket, login)) = Socket::accept(socket).await else { return };
        let (sender, mut outbox) = mpsc::unbounded_channel();
        self.change(|state| {
            greeting(state, &login).into_iter().for_each(|stanza| sender.send(stanza).unwrap());
            (state.socket, state.is_deaf) = (Some(sender), false);
        });
        loop {
            tokio::select! {
                stanza = outbox.recv() => match stanza {
                    Some(stanza) => socket.write(&stanza).await,
                    None => return,
                },
                stanza = socket.read() => match stanza {
                    Some(_) if self.read(|state| state.is_deaf) => {}
                    Some(stanza) => {
                        let answer = self.take(&stanza).await;
                        self.change(|state| state.stanzas.push(stanza));
                        if let Some(answer) = answer {
                            socket.write(&answer).await;
                        }
                    }
                    None => return,
                },
            }
        }
    }

    async fn take(&self, stanza: &Node) -> Option<Node> {
        match (&*stanza.tag, &*attr(stanza, "type")) {
            ("iq", "get" | "set") => Some(queries::answer(self, stanza)),
            ("iq", "result") if attr(stanza, "id") == "scanned" => {
                self.change(|state| state.is_linked = true);
                Some(node!("stream:error", "code" => "515").build())
            }
            ("message", _) => self.take_message(stanza).await,
            ("receipt" | "ack", kind) if kind != "read" && kind != "retry" => {
                let list = stanza.get_optional_child("list").and_then(Node::children);
                let ids: Vec<_> =
                    list.into_iter().flatten().chain([stanza]).map(|of| attr(of, "id")).collect();
                self.change(|state| state.queued.retain(|one| !ids.contains(&attr(one, "id"))));
                None
            }
            _ => None,
        }
    }

    async fn take_message(&self, stanza: &Node) -> Option<Node> {
        let (id, to) = (attr(stanza, "id"), attr(stanza, "to").parse::<Jid>().unwrap());
        let ack = node!("ack", "class" => "message", "id" => &*id, "from" => &to);
        if let Some(code) = self.read(|state| state.refuses_messages_with) {
            return Some(ack.attr("error", code).build());
        }
        if self.read(|state| state.leaves_messages_sealed) {
            return Some(ack.build());
        }
        let mut message = None;
        let copies = stanza.get_optional_child("participants").and_then(Node::children);
        for copy in copies.into_iter().flatten() {
            let person = Person::named(&attr(copy, "jid").parse::<Jid>().unwrap().user).unwrap();
            let read = self.phone(person).decrypt(copy.get_optional_child("enc").unwrap()).await;
            if person == ANA || message.is_none() {
                message = Some(read);
            }
        }
        if let Some(enc) = stanza.get_optional_child("enc").filter(|e| attr(e, "type") == "skmsg") {
            message = Some(self.0.ana.decrypt_in_group(&to, enc).await);
        }
        self.change(|state| {
            state.sent.extend(message.map(|message| Sent { id, message }));
            (!state.withholds_acks).then(|| ack.build())
        })
    }
}

fn greeting(state: &mut State, login: &wa::ClientPayload) -> Vec<Node> {
    if login.username.is_none() {
        let references = [node!("ref").bytes(*b"first").build()];
        return vec![order("offer", node!("pair-device").children(references)).build()];
    }
    if let Some(refusal) = &state.refuses_logins_with {
        return vec![refusal.clone()];
    }
    if !state.is_linked {
        return vec![node!("failure", "reason" => "401").build()];
    }
    state.logins += 1;
    let lid = OWNER.by_lid().with_device(DEVICE);
    let mut stanzas = vec![node!("success", "lid" => lid).build()];
    stanzas.extend(state.queued.iter().cloned().map(|mut message| {
        message.attrs.insert("offline", "1");
        message
    }));
    let end = node!("offline", "count" => state.queued.len().to_string()).build();
    stanzas.push(node!("ib").children([end]).build());
    stanzas
}

fn order(id: &str, content: NodeBuilder) -> NodeBuilder {
    node!("iq", "id" => id, "type" => "set", "from" => "s.whatsapp.net").children([content.build()])
}
