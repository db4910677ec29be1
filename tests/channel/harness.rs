//! A running channel on a simulation, with an agent that the test steers.

use std::{fmt::Debug, ops::Deref, str::FromStr, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use futures::channel::oneshot;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use wa_channel::hooks::{Dropped, Note, Watched};
use wa_channel::runtime::Clock;
use wa_channel::sim::{SimulatedTransport, Simulation, WireEvent};
use wa_channel::store::{MemoryStore, SledStore};
use wa_channel::whatsapp::transport::Signal;
use wa_channel::{
    Action, Address, Agent, BoxError, ChannelBuilder, Config, Hooks, Peer, Running, SendError,
    Sent, Session, Turn, async_trait,
};

use crate::wire::{ANA, BEN, JOB_SESSION, ME, MY_LID, OWNER, Wire};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

#[track_caller]
pub(crate) fn parse<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub(crate) fn peer(name: &str) -> Peer {
    parse::<Address>(name).into()
}

pub(crate) fn epoch() -> DateTime<Utc> {
    parse("2027-01-04T09:00:00Z")
}

/// A config file with an owner and two contacts, and `keys` on top. No chat ever pauses.
pub(crate) fn file(keys: Value) -> Value {
    let mut whatsapp = json!({
        "owners": [OWNER],
        "allowFrom": [ANA, BEN],
        "takeoverMinutes": 0,
        "loopGuard": { "perMinute": 0, "perHour": 0 },
    });
    whatsapp.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    json!({ "channels": { "whatsapp": whatsapp } })
}

pub(crate) fn config(keys: Value) -> Config {
    parse(&file(keys).to_string())
}

/// The reason why a send was refused, or `sent`.
#[track_caller]
pub(crate) fn verdict(result: Result<Sent, SendError>) -> String {
    result.map_or_else(|error| error.refusal().expect("a refusal").to_string(), |_| "sent".into())
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// A list that closures share with the test.
#[derive(Debug)]
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub(crate) fn push(&self, item: T) {
        self.0.lock().push(item);
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock())
    }

    pub(crate) fn take_as<U>(&self, view: impl FnMut(T) -> U) -> Vec<U> {
        self.take().into_iter().map(view).collect()
    }

    #[track_caller]
    pub(crate) fn only(&self) -> T {
        let mut items = self.take();
        assert_eq!(items.len(), 1, "the number of entries");
        items.remove(0)
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

pub(crate) fn record<E: Watched + Clone>(hooks: &Hooks) -> Log<E> {
    let log = Log::default();
    let events = log.clone();
    hooks.watch(async move |event: &E| {
        events.push(event.clone());
        Ok(())
    });
    log
}

/// Records its turns and says nothing. It panics or fails if the message says `panic` or `fail`.
#[derive(Clone, Default)]
pub(crate) struct Puppet {
    pub(crate) turns: Log<Turn>,
    hold: Log<oneshot::Receiver<()>>,
}

#[async_trait]
impl Agent for Puppet {
    async fn take_turn(&self, turn: Turn) -> Result<(), BoxError> {
        self.turns.push(turn.clone());
        if let Some(release) = self.hold.take().pop() {
            let _ = release.await;
        }
        match turn.body().as_str() {
            "panic" => panic!("the agent broke"),
            "fail" => Err("billing: card declined".into()),
            _ => Ok(()),
        }
    }
}

/// A turn that keeps running until this is dropped.
pub(crate) struct Held {
    turn: Turn,
    _release: oneshot::Sender<()>,
}

impl Deref for Held {
    type Target = Turn;

    fn deref(&self) -> &Turn {
        &self.turn
    }
}

pub(crate) enum Backend {
    Memory(MemoryStore),
    /// Opened anew at each start.
    Sled(TempDir),
}

impl Backend {
    pub(crate) fn memory() -> Self {
        Self::Memory(MemoryStore::new())
    }

    pub(crate) fn sled() -> Self {
        Self::Sled(TempDir::new().unwrap())
    }
}

pub(crate) struct Rig {
    pub(crate) sim: Simulation,
    pub(crate) hooks: Hooks,
    /// The transport of the account that the test is speaking on.
    pub(crate) phone: SimulatedTransport,
    pub(crate) agent: Puppet,
    pub(crate) drops: Log<Dropped>,
    pub(crate) notes: Log<Note>,
    running: Option<Running>,
    backend: Backend,
}

impl Rig {
    pub(crate) async fn new(keys: Value) -> Self {
        Self::on(Backend::memory(), keys).await
    }

    pub(crate) async fn on(backend: Backend, keys: Value) -> Self {
        Self::open(backend, |builder| builder.config(config(keys))).await
    }

    pub(crate) async fn with(
        keys: Value,
        more: impl FnOnce(ChannelBuilder) -> ChannelBuilder,
    ) -> Self {
        Self::open(Backend::memory(), |builder| more(builder.config(config(keys)))).await
    }

    async fn open(backend: Backend, build: impl FnOnce(ChannelBuilder) -> ChannelBuilder) -> Self {
        let sim = Simulation::starting_at(epoch()).unwrap();
        let hooks = Hooks::with_clock(sim.clock().clone());
        let phone = sim.transport(&Default::default());
        phone.link_as(peer(ME).also_known_as(parse(MY_LID)));
        let (drops, notes, agent) = (record(&hooks), record(&hooks), Puppet::default());
        let mut rig = Self { sim, hooks, phone, agent, drops, notes, running: None, backend };
        rig.start(build).await;
        rig
    }

    async fn start(&mut self, build: impl FnOnce(ChannelBuilder) -> ChannelBuilder) {
        let builder = match &self.backend {
            Backend::Memory(store) => self.sim.channel(store.clone()),
            Backend::Sled(dir) => self.sim.channel(SledStore::open(dir.path().join("s")).unwrap()),
        };
        let channel = build(builder.hooks(self.hooks.clone())).build().unwrap();
        self.running = Some(channel.start(self.agent.clone()).await.unwrap());
        self.sim.settle().await;
    }

    pub(crate) async fn restart(&mut self, keys: Value) {
        self.sim.run(self.running.take().unwrap().stop()).await;
        self.sim.settle().await;
        self.start(|builder| builder.config(config(keys))).await;
    }

    pub(crate) fn switch_to(&mut self, account: &str) {
        self.phone = self.sim.transport(&parse(account));
    }

    pub(crate) fn now(&self) -> DateTime<Utc> {
        self.sim.clock().now()
    }

    pub(crate) async fn receive(&self, burst: impl IntoIterator<Item = Wire>) {
        self.phone.receive(burst.into_iter().map(|message| message.parsed()));
        self.sim.settle().await;
    }

    /// The reason why the message was dropped, or `turn`.
    pub(crate) async fn fate(&self, message: Wire) -> String {
        self.receive([message]).await;
        let mut fates = self.drops.take_as(|dropped| dropped.reason.to_string());
        fates.extend(self.agent.turns.take_as(|_| "turn".to_owned()));
        fates.join(" and ")
    }

    pub(crate) async fn turn(&self, message: Wire) -> Turn {
        self.receive([message]).await;
        self.agent.turns.only()
    }

    pub(crate) async fn session_of(&self, message: Wire) -> String {
        self.turn(message).await.session_key().to_string()
    }

    pub(crate) async fn hold(&self, message: Wire) -> Held {
        let (_release, released) = oneshot::channel();
        self.agent.hold.push(released);
        Held { turn: self.turn(message).await, _release }
    }

    pub(crate) fn session(&self, key: &str) -> Session {
        self.running.as_ref().unwrap().session(parse(key))
    }

    /// Performs an action as a scheduled job, and gives its [`verdict`].
    pub(crate) async fn job(&self, action: Action) -> String {
        let result = self.session(JOB_SESSION).perform(action).await;
        self.sim.settle().await;
        verdict(result)
    }

    /// Sends a message from a session, and gives its id.
    pub(crate) async fn nudge(&self, session: &str, to: &str) -> String {
        self.session(session).send(to, "What did you ship?").await.unwrap().ids[0].to_string()
    }

    pub(crate) fn bodies(&self) -> Vec<String> {
        self.agent.turns.take_as(|turn| turn.body())
    }

    pub(crate) fn note_codes(&self) -> Vec<String> {
        self.notes.take_as(|note| note.code.to_string())
    }

    pub(crate) fn texts(&self) -> Vec<String> {
        self.phone.sent().iter().map(|message| message.payload.text().into()).collect()
    }

    /// All that the other side could notice, in order.
    pub(crate) fn traffic(&self) -> Vec<&'static str> {
        let name = |event| match event {
            WireEvent::Sent(_) => Some("sent"),
            WireEvent::Signal(Signal::Read { .. }) => Some("read"),
            WireEvent::Signal(Signal::Typing { .. }) => Some("typing"),
            WireEvent::Signal(_) => Some("stopped"),
            _ => None,
        };
        self.phone.log().into_iter().filter_map(name).collect()
    }
}
