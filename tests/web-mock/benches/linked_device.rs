//! Times the real client against the mock on loopback, through a channel on sled.
//!
//! The phones' Signal work is done before the clock starts, or not at all. The mock's Noise framing
//! is timed with the rest. `TMPDIR` names the disk.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/web/support.rs"]
mod support;

use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use wa_channel::{
    MessageId, Running, TransportError, Turn, WhatsAppChannel, WhatsAppTransport, async_trait,
    store::SledStore,
    web::{LinkedDevice, Linking},
    whatsapp::transport::{Capabilities, Connection, Outgoing, Pacing, Signal},
};
use web_mock::{ANA, node, patiently};
use whatsapp_rust::prelude::{MessageBuilderExt, wa};

use crate::support::{World, ana};

const STATEMENT: &str = "Thanks for checking my order. I will be at home all day tomorrow.";
/// The agent answers only this.
const QUESTION: &str = "Could you check my order and tell me when it will arrive? Thanks!";
const ANSWER: &str = "It should arrive **tomorrow**, before noon.";
const ROUNDS: usize = 500;
const BURST: u32 = 50;

#[tokio::main]
async fn main() {
    let state = tempfile::tempdir().unwrap();
    let mut bench = Bench::start(SledStore::open(&state).unwrap()).await;
    // The first exchange sets up the Signal session.
    bench.receive(QUESTION, 1).await;
    bench.world.server.change(|state| state.leaves_messages_sealed = true);

    report("socket to turn, one at a time", ROUNDS, async || bench.receive(STATEMENT, 1).await)
        .await;
    report("socket to turn, bursts of 50", 40, async || bench.receive(STATEMENT, BURST).await)
        .await;
    report("send to the server's ack", ROUNDS, async || bench.send().await).await;
    report("socket to the ack of a reply", ROUNDS, async || bench.receive(QUESTION, 1).await).await;
    bench.running.stop().await;
}

async fn report(work: &str, rounds: usize, mut round: impl AsyncFnMut() -> Duration) {
    let mut times = Vec::with_capacity(rounds);
    for _ in 0..rounds {
        times.push(round().await);
    }
    times.sort();
    let [p50, p90] = [50, 90].map(|percent| times[rounds * percent / 100].as_micros());
    println!("{work}: p50 {p50} µs, p90 {p90} µs for each message");
}

struct Bench {
    world: World,
    running: Running,
    /// When each turn was done.
    turns: mpsc::UnboundedReceiver<Instant>,
    received: usize,
}

impl Bench {
    async fn start(store: SledStore) -> Self {
        let world = World::linked().await;
        let config = serde_json::json!({ "channels": { "whatsapp": {
            "allowFrom": [ana()],
            "threadBindings": { "enabled": true },
            "loopGuard": { "perMinute": 0, "perHour": 0 },
        } } });
        let channel = WhatsAppChannel::builder()
            .config(config.to_string().parse().unwrap())
            .transport(Unpaced(world.open(Linking::qr_code()).await))
            .store(store);
        let (done, turns) = mpsc::unbounded_channel();
        let agent = async move |turn: Turn| {
            if turn.body() == QUESTION {
                turn.reply(ANSWER).await?;
            }
            Ok(done.send(Instant::now())?)
        };
        let running = channel.build().unwrap().start(agent).await.unwrap();
        Self { world, running, turns, received: 0 }
    }

    /// The time for each of `count` messages that one person sends at once.
    async fn receive(&mut self, text: &str, count: u32) -> Duration {
        let (server, mut stanzas) = (&self.world.server, Vec::new());
        for _ in 0..count {
            self.received += 1;
            let id = format!("3A{:018X}", self.received);
            let stanza = node!("message", "from" => ANA.by_lid(), "sender_pn" => ANA.by_number());
            stanzas.push(server.seal(ANA, &id, stanza, wa::Message::text(text)).await);
        }
        let start = Instant::now();
        stanzas.into_iter().for_each(|stanza| server.queue(stanza));
        let mut end = start;
        for _ in 0..count {
            end = patiently(self.turns.recv()).await.unwrap();
        }
        server.until(|state| state.queued.is_empty()).await;
        (end - start) / count
    }

    async fn send(&self) -> Duration {
        let job = self.running.session("session:orders".parse().unwrap());
        let start = Instant::now();
        patiently(job.send(ana(), ANSWER)).await.unwrap();
        start.elapsed()
    }
}

/// A linked device may send only one message a second to a chat.
struct Unpaced(LinkedDevice);

#[async_trait]
impl WhatsAppTransport for Unpaced {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.0.capabilities();
        capabilities.pacing = Pacing::NONE;
        capabilities
    }

    async fn connect(&self) -> Result<Connection, TransportError> {
        self.0.connect().await
    }

    async fn send(&self, message: Outgoing) -> Result<MessageId, TransportError> {
        self.0.send(message).await
    }

    fn new_message_id(&self) -> Option<MessageId> {
        self.0.new_message_id()
    }

    async fn signal(&self, signal: Signal) -> Result<(), TransportError> {
        self.0.signal(signal).await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}
