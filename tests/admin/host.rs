//! A library host on sled and a simulation.

use std::{fmt::Debug, path::Path, str::FromStr, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use futures::future::{pending, try_join_all};
use parking_lot::Mutex;
use serde_json::{Value, json};
use wa_channel::{
    BoxError, ChannelBuilder, Running, ThreadBindingStore, Turn,
    bindings::{BindingKey, ThreadBinding},
    message::{Content, Quote},
    sim::{SimulatedTransport, Simulation},
    store::SledStore,
    whatsapp::transport::InboundMessage,
};

pub(crate) const OWNER: &str = "+15550000001";
pub(crate) const ANA: &str = "+15550000002";
pub(crate) const BEN: &str = "+15550000003";
pub(crate) const STRANGER: &str = "+15550000004";
pub(crate) const JOB: &str = "session:standup";
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
/// What a sender could use to clear the operator's screen and reverse the line.
pub(crate) const HOSTILE: &str = "\u{1b}[2J\t\u{202e}";
pub(crate) const ESCAPED: &str = r"\u{1b}[2J\t\u{202e}";

#[track_caller]
pub(crate) fn parse<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

/// Strangers pair on `default`, and are relayed on `shop`.
pub(crate) fn config() -> Value {
    json!({ "channels": { "whatsapp": {
        "owners": [OWNER],
        "allowFrom": [ANA, BEN],
        "dmPolicy": "pairing",
        "threadBindings": { "idleHours": 0.5, "followUnquoted": true },
        "accounts": { "default": {}, "shop": { "relay": { "enabled": true } } },
    } } })
}

pub(crate) fn message(id: &str, from: &str, text: &str, quoting: Option<&str>) -> InboundMessage {
    let mut content = Content::from(text);
    content.quote = quoting.map(|id| Quote::new(parse(id)));
    InboundMessage::new(parse(id), parse(from), content)
}

/// Keys sort in the order of `index`.
pub(crate) fn bulk_key(index: usize) -> BindingKey {
    let stanza_id = parse(&format!("BULK{index:06}"));
    BindingKey { account_id: parse("default"), chat: parse(BEN), stanza_id }
}

pub(crate) async fn add_bulk(store: &SledStore, count: usize, at: DateTime<Utc>) {
    let binding = |index| ThreadBinding::new(bulk_key(index), parse(JOB), parse("main"), at);
    try_join_all((0..count).map(|index| store.upsert(binding(index)))).await.unwrap();
}

pub(crate) struct Host {
    pub(crate) sim: Simulation,
    pub(crate) store: SledStore,
    pub(crate) running: Running,
    turns: Arc<Mutex<Vec<String>>>,
}

impl Host {
    pub(crate) async fn start(state: &Path, now: DateTime<Utc>) -> Self {
        Self::with(state, Simulation::starting_at(now).unwrap(), |builder| builder).await
    }

    /// Its agent replies `re <body>`. After that, `fail` fails three times and `hang` hangs once.
    pub(crate) async fn with(
        state: &Path,
        sim: Simulation,
        more: impl FnOnce(ChannelBuilder) -> ChannelBuilder,
    ) -> Self {
        let (store, turns) = (SledStore::open(state).unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let log = Arc::clone(&turns);
        let agent = async move |turn: Turn| -> Result<(), BoxError> {
            log.lock().push(format!("{}: {}", turn.session_key(), turn.body()));
            turn.reply(format!("re {}", turn.body())).await?;
            match (turn.body().as_str(), turn.attempt()) {
                ("fail", ..=3) => Err(format!("the model is down{HOSTILE}").into()),
                ("hang", 1) => pending().await,
                _ => Ok(()),
            }
        };
        let builder = more(sim.channel(store.clone()).config(parse(&config().to_string())));
        let running = builder.build().unwrap().start(agent).await.unwrap();
        sim.settle().await;
        Self { sim, store, running, turns }
    }

    pub(crate) fn phone(&self, account: &str) -> SimulatedTransport {
        self.sim.transport(&parse(account))
    }

    pub(crate) async fn receive(&self, account: &str, message: InboundMessage) {
        self.phone(account).receive([message]);
        self.sim.settle().await;
    }

    /// Leaves a dead letter of Ana's, which takes a few minutes.
    pub(crate) async fn fail_a_turn(&self, id: &str) {
        self.receive("default", message(id, ANA, "fail", None)).await;
        self.sim.advance(MINUTE * 5).await;
    }

    /// The turns since the last call, as `session: body`.
    pub(crate) async fn turns(&self) -> Vec<String> {
        self.sim.settle().await;
        std::mem::take(&mut self.turns.lock())
    }

    pub(crate) async fn sent(&self, account: &str, to: &str) -> Vec<String> {
        self.sim.settle().await;
        let sent = self.phone(account).sent().into_iter().filter(|sent| sent.chat == parse(to));
        sent.map(|sent| sent.payload.text().into()).collect()
    }

    pub(crate) async fn stop(self) {
        self.sim.run(self.running.stop()).await;
        self.sim.settle().await;
    }
}
