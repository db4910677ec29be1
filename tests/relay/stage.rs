//! A host that can be stopped and crashed, with a model whose mood the test sets.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use wa_channel::admin::{Admin, PendingCard};
use wa_channel::channel::TurnKind;
use wa_channel::hooks::{Dropped, Note};
use wa_channel::sim::{SendFault, SimulatedTransport, Simulation, WireEvent};
use wa_channel::store::MemoryStore;
use wa_channel::whatsapp::transport::{Outgoing, Signal};
use wa_channel::{
    Address, Agent, BoxError, ChannelBuilder, Hooks, Running, Session, TransportError,
    TransportErrorKind, Turn, async_trait,
};

use crate::harness::{Log, config, epoch, parse, peer, record};
use crate::wire::{ME, MY_LID, OWNER, STRANGER, Wire, dm, jid, with_content};

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const STRANGER_LID: &str = "900000000000004@lid";
pub(crate) const OTHER_STRANGER: &str = "+15550000005";
pub(crate) const SECOND_OWNER: &str = "+15550000006";
pub(crate) const RELAY_SESSION: &str = "agent:wa-relay:whatsapp:dm:+15550000004";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Mood {
    /// Says `re: <body>` to a message, `draft <n>` in a relay turn, and nothing to a session.
    #[default]
    Helpful,
    Says(String),
    Fails,
    Panics,
    /// Waits for another mood.
    Hangs,
}

#[derive(Clone, Default)]
pub(crate) struct Model {
    pub(crate) turns: Log<Turn>,
    mood: watch::Sender<Mood>,
    drafts: Arc<AtomicU32>,
}

impl Model {
    pub(crate) fn set(&self, mood: Mood) {
        self.mood.send_replace(mood);
    }
}

#[async_trait]
impl Agent for Model {
    async fn take_turn(&self, turn: Turn) -> Result<(), BoxError> {
        self.turns.push(turn.clone());
        let mood = self.mood.subscribe().wait_for(|mood| *mood != Mood::Hangs).await?.clone();
        let reply = match (mood, turn.kind()) {
            (Mood::Says(text), _) => text,
            (Mood::Fails, _) => return Err("billing: card declined".into()),
            (Mood::Panics, _) => panic!("the agent broke"),
            (_, TurnKind::Relay) => format!("draft {}", self.drafts.fetch_add(1, Relaxed) + 1),
            (_, TurnKind::Message) => format!("re: {}", turn.body()),
            _ => return Ok(()),
        };
        turn.reply(reply).await?;
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Exit {
    Graceful,
    Abrupt,
}

pub(crate) const EXITS: [Exit; 2] = [Exit::Graceful, Exit::Abrupt];

pub(crate) struct Stage {
    pub(crate) sim: Simulation,
    pub(crate) hooks: Hooks,
    /// The transport of the account that the test is speaking on.
    pub(crate) phone: SimulatedTransport,
    pub(crate) model: Model,
    /// Who takes turns from the next start on. At first it is `model`.
    pub(crate) agent: Arc<dyn Agent>,
    pub(crate) drops: Log<Dropped>,
    pub(crate) notes: Log<Note>,
    keys: Value,
    setup: Box<dyn Fn(ChannelBuilder) -> ChannelBuilder>,
    store: MemoryStore,
    running: Option<Running>,
}

/// `keys`, with the relay on.
pub(crate) fn relayed(mut keys: Value) -> Value {
    keys["relay"] = json!({ "enabled": true });
    keys
}

pub(crate) fn reaction(chat: &str, target: &str, emoji: &str) -> Wire {
    let key = json!({ "remoteJid": jid(chat), "id": target });
    with_content(chat, json!({ "reactionMessage": { "key": key, "text": emoji } }))
}

pub(crate) fn refusal() -> SendFault {
    SendFault::Refuse(TransportError::new(TransportErrorKind::Permanent, "secret detail"))
}

impl Stage {
    pub(crate) async fn relay() -> Self {
        Self::new(relayed(json!({}))).await
    }

    pub(crate) async fn new(keys: Value) -> Self {
        Self::with(keys, |builder| builder).await
    }

    pub(crate) async fn with(
        keys: Value,
        setup: impl Fn(ChannelBuilder) -> ChannelBuilder + 'static,
    ) -> Self {
        let sim = Simulation::starting_at(epoch()).unwrap();
        let hooks = Hooks::with_clock(sim.clock().clone());
        let phone = sim.transport(&Default::default());
        phone.link_as(peer(ME).also_known_as(parse(MY_LID)));
        let (drops, notes, model) = (record(&hooks), record(&hooks), Model::default());
        let (setup, store, agent) = (Box::new(setup), MemoryStore::new(), Arc::new(model.clone()));
        let mut stage = Self {
            sim,
            hooks,
            phone,
            model,
            agent,
            drops,
            notes,
            keys,
            setup,
            store,
            running: None,
        };
        stage.start().await;
        stage
    }

    pub(crate) async fn start(&mut self) {
        let builder = self.sim.channel(self.store.clone()).hooks(self.hooks.clone());
        let channel = (self.setup)(builder.config(config(self.keys.clone()))).build().unwrap();
        let agent = Arc::clone(&self.agent);
        let agent = async move |turn: Turn| agent.take_turn(turn).await;
        self.running = Some(channel.start(agent).await.unwrap());
        self.sim.settle().await;
    }

    pub(crate) async fn stop(&mut self, exit: Exit) {
        match (self.running.take().unwrap(), exit) {
            (running, Exit::Graceful) => self.sim.run(running.stop()).await,
            (running, Exit::Abrupt) => drop(running),
        }
        self.sim.settle().await;
    }

    pub(crate) async fn restart(&mut self, exit: Exit) {
        self.stop(exit).await;
        self.start().await;
    }

    /// The running host's, or else one on its store.
    pub(crate) fn admin(&self) -> Admin {
        let stopped = || Admin::new(self.store.clone()).with_clock(self.sim.clock().clone());
        self.running.as_ref().map_or_else(stopped, Running::admin)
    }

    pub(crate) fn busy_sessions(&self) -> usize {
        self.running.as_ref().unwrap().health()[0].busy_sessions
    }

    pub(crate) fn session(&self, key: &str) -> Session {
        self.running.as_ref().unwrap().session(parse(key))
    }

    pub(crate) async fn set_mood(&self, mood: Mood) {
        self.model.set(mood);
        self.sim.settle().await;
    }

    pub(crate) async fn receive(&self, burst: impl IntoIterator<Item = Wire>) {
        self.phone.receive(burst.into_iter().map(|message| message.parsed()));
        self.sim.settle().await;
    }

    pub(crate) async fn say(&self, from: &str, text: &str) {
        self.receive([dm(from, text)]).await;
    }

    /// The reason why the message was dropped, or `turn`.
    pub(crate) async fn fate(&self, message: Wire) -> String {
        drop((self.drops.take(), self.model.turns.take()));
        self.receive([message]).await;
        let mut fates = self.drops.take_as(|dropped| dropped.reason.to_string());
        fates.extend(self.model.turns.take_as(|_| "turn".to_owned()));
        fates.join(" and ")
    }

    pub(crate) async fn turn(&self, message: Wire) -> Turn {
        self.model.turns.take();
        self.receive([message]).await;
        self.model.turns.only()
    }

    /// Has the stranger write, and gives the id of the owner's card.
    pub(crate) async fn card(&self) -> String {
        self.say(STRANGER, "Is the bike for sale?").await;
        self.last_id(OWNER)
    }

    /// Has the owner quote `card`, and gives the last thing that the owner was told.
    pub(crate) async fn answer(&self, card: &str, text: &str) -> String {
        self.receive([dm(OWNER, text).quoting(card)]).await;
        self.last_text(OWNER)
    }

    pub(crate) async fn cards(&self) -> Vec<PendingCard> {
        self.admin().relay_cards(&Default::default()).await.unwrap()
    }

    /// What a chat shows. The server keeps one of the messages that share an id.
    pub(crate) fn chat(&self, name: &str) -> Vec<Outgoing> {
        let (name, mut ids) = (parse::<Address>(name), std::collections::HashSet::new());
        let sent = self.phone.sent().into_iter();
        sent.filter(|message| message.chat == name && ids.insert(message.id.clone())).collect()
    }

    pub(crate) fn texts(&self, name: &str) -> Vec<String> {
        self.chat(name).iter().map(|message| message.payload.text().into()).collect()
    }

    #[track_caller]
    pub(crate) fn last_text(&self, name: &str) -> String {
        self.texts(name).pop().expect("a message")
    }

    #[track_caller]
    pub(crate) fn last_id(&self, name: &str) -> String {
        self.chat(name).pop().and_then(|message| message.id).expect("a message").to_string()
    }

    pub(crate) fn has_signalled(&self, name: &str) -> bool {
        self.phone.log().iter().any(|event| {
            matches!(event, WireEvent::Signal(
                Signal::Read { chat, .. } | Signal::Typing { chat, .. } | Signal::StoppedTyping { chat }
            ) if *chat == parse::<Address>(name))
        })
    }

    #[track_caller]
    pub(crate) fn assert_untouched(&self, name: &str) {
        assert_eq!(self.texts(name), [""; 0], "sent to {name}");
        assert!(!self.has_signalled(name), "{name} was signalled");
    }

    pub(crate) fn note_codes(&self) -> Vec<String> {
        self.notes.take_as(|note| note.code.to_string())
    }
}
