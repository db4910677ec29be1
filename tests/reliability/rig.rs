//! A simulated host that records all it is told, and whose agent obeys the message it gets.

use std::{future::pending, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use wa_channel::{
    AccountId, Address, BoxError, ChannelBuilder, Config, Hooks, MessageId, Running, SendError,
    Sent, Session, ThreadBindingStore, TransportError, TransportErrorKind, Turn,
    bindings::BindingKey,
    hooks::{
        DropReason, Dropped, LinkChanged, LinkState, MessageSent, Note, NoteCode, StatusChanged,
        Watched,
    },
    runtime::Clock,
    sim::{SendFault, SimulatedTransport, Simulation, WireEvent},
    whatsapp::transport::{Inbound, InboundMessage},
};

use crate::doubles::{Disk, Ids, Line};

pub(crate) const ANA: &str = "+15550000002";
pub(crate) const BEN: &str = "+15550000003";
pub(crate) const JOB: &str = "session:job";
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
/// How long the agent thinks about a message that starts with `slow`.
pub(crate) const THINKING: Duration = Duration::from_secs(20);

pub(crate) type Outcome = Result<Sent, SendError>;

/// A list that its clones share.
#[derive(Clone)]
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone> Log<T> {
    pub(crate) fn push(&self, item: T) {
        self.0.lock().push(item);
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().clone()
    }

    pub(crate) fn map<U>(&self, pick: impl FnMut(&T) -> U) -> Vec<U> {
        self.0.lock().iter().map(pick).collect()
    }
}

/// Admits everybody, with `settings` laid over `channels.whatsapp`.
pub(crate) fn config(settings: &Value) -> Config {
    let mut whatsapp = json!({
        "dmPolicy": "open",
        "allowFrom": ["*"],
        "groupPolicy": "open",
        "groups": { "*": { "requireMention": false } },
        "threadBindings": { "enabled": true },
        "takeoverMinutes": 0,
        "loopGuard": { "perMinute": 0, "perHour": 0 },
    });
    whatsapp.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    json!({ "channels": { "whatsapp": whatsapp } }).to_string().parse().unwrap()
}

pub(crate) fn message(id: &str, chat: &str, content: impl Into<Inbound>) -> InboundMessage {
    InboundMessage::new(id.parse().unwrap(), chat.parse().unwrap(), content)
}

pub(crate) fn in_group(id: &str, sender: &str, content: impl Into<Inbound>) -> InboundMessage {
    let mut message = message(id, "120363000000000001@g.us", content);
    message.participant = Some(sender.parse().unwrap());
    message
}

pub(crate) fn number(nth: usize) -> String {
    format!("+1555010{nth:04}")
}

pub(crate) fn error(kind: TransportErrorKind) -> TransportError {
    TransportError::new(kind, "simulated")
}

pub(crate) fn refuse(kind: TransportErrorKind) -> SendFault {
    SendFault::Refuse(error(kind))
}

pub(crate) fn job(running: &Running) -> Session {
    running.session(JOB.parse().unwrap())
}

pub(crate) fn setting(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|value| value.parse().expect(variable))
}

/// The session that a quote of `id` would reach.
pub(crate) async fn bound_session(
    store: &impl ThreadBindingStore,
    chat: &str,
    id: &MessageId,
) -> Option<String> {
    let (account_id, chat) = (AccountId::default(), chat.parse().unwrap());
    let binding = store.get(&BindingKey { account_id, chat, stanza_id: id.clone() }).await;
    binding.unwrap().map(|binding| binding.session_key.to_string())
}

pub(crate) struct Rig {
    pub(crate) ids: Ids,
    pub(crate) sim: Simulation,
    pub(crate) phone: SimulatedTransport,
    pub(crate) line: Line,
    pub(crate) disk: Disk,
    pub(crate) turns: Log<Turn>,
    pub(crate) reports: Log<MessageSent>,
    pub(crate) statuses: Log<StatusChanged>,
    notes: Log<Note>,
    drops: Log<Dropped>,
    links: Log<LinkChanged>,
    hooks: Hooks,
    config: Config,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(json!({}))
    }

    pub(crate) fn with(settings: Value) -> Self {
        Self::on(Ids::Ours, &settings)
    }

    /// One rig for each kind of transport.
    pub(crate) fn both() -> impl Iterator<Item = Self> {
        Self::both_with(json!({}))
    }

    pub(crate) fn both_with(settings: Value) -> impl Iterator<Item = Self> {
        [Ids::Ours, Ids::Servers].into_iter().map(move |ids| {
            println!("ids: {ids:?}");
            Self::on(ids, &settings)
        })
    }

    pub(crate) fn on(ids: Ids, settings: &Value) -> Self {
        let sim = Simulation::starting_at("2027-01-04T09:00:00Z".parse().unwrap()).unwrap();
        let hooks = Hooks::with_clock(sim.clock().clone());
        Self {
            ids,
            phone: sim.transport(&AccountId::default()),
            line: Line::new(&sim, ids),
            disk: Disk::default(),
            turns: Log::default(),
            reports: record(&hooks),
            statuses: record(&hooks),
            notes: record(&hooks),
            drops: record(&hooks),
            links: record(&hooks),
            config: config(settings),
            hooks,
            sim,
        }
    }

    pub(crate) fn builder(&self) -> ChannelBuilder {
        let builder = self.sim.channel(self.disk.clone()).transport(self.line.clone());
        builder.hooks(self.hooks.clone()).config(self.config.clone())
    }

    pub(crate) async fn start(&self) -> Running {
        self.launch(self.builder()).await
    }

    /// The agent replies `re <body>`. The body's first word can make it misbehave.
    pub(crate) async fn launch(&self, builder: ChannelBuilder) -> Running {
        let (turns, clock) = (self.turns.clone(), self.sim.clock().clone());
        let agent = async move |turn: Turn| -> Result<(), BoxError> {
            turns.push(turn.clone());
            let (body, is_first) = (turn.body(), turn.attempt() == 1);
            let order = body.split_whitespace().next().unwrap_or_default();
            match order {
                "fail" => return Err("the model is down".into()),
                "panic" => panic!("the agent has a bug"),
                "hang" => pending().await,
                "slow" => clock.sleep(THINKING).await,
                _ => {}
            }
            turn.reply(format!("re {body}")).await?;
            match order {
                "then-hang" if is_first => pending().await,
                "then-fail" if is_first => Err("the transcript was not saved".into()),
                _ => Ok(()),
            }
        };
        let running = builder.build().unwrap().start(agent).await.unwrap();
        self.sim.settle().await;
        running
    }

    /// Cuts the channel off as a crash would.
    pub(crate) async fn crash(&self, running: Running) {
        drop(running);
        self.sim.settle().await;
    }

    pub(crate) async fn crash_and_start(&self, running: Running) -> Running {
        self.crash(running).await;
        self.start().await
    }

    /// Lets time pass until `work` is done, and fails rather than wait for ever.
    pub(crate) async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let too_long = self.sim.clock().sleep(24 * HOUR);
        let bounded = async {
            tokio::select! {
                biased;
                output = work => output,
                () = too_long => panic!("it did not end in a day"),
            }
        };
        self.sim.run(bounded).await
    }

    /// How much time `work` takes.
    pub(crate) async fn time(&self, work: impl Future) -> Duration {
        let start = self.sim.clock().now();
        self.run(work).await;
        (self.sim.clock().now() - start).to_std().unwrap()
    }

    pub(crate) async fn receive(&self, messages: impl IntoIterator<Item = InboundMessage>) {
        self.phone.receive(messages);
        self.sim.settle().await;
    }

    /// Delivers each body as a message whose id is that body.
    pub(crate) async fn say(&self, chat: &str, bodies: &[&str]) {
        self.receive(bodies.iter().map(|body| message(&body.replace(' ', "-"), chat, *body))).await;
    }

    pub(crate) async fn send(&self, session: &Session, to: &str, text: &str) -> Outcome {
        self.run(session.send(to, text)).await
    }

    /// Starts a send without letting time pass. The log gets its outcome.
    pub(crate) async fn begin_send(&self, session: &Session, to: &str, text: &str) -> Log<Outcome> {
        let (session, to, text) =
            (session.clone(), to.parse::<Address>().unwrap(), text.to_owned());
        let log = Log::default();
        let outcome = log.clone();
        self.sim.spawn(async move { outcome.push(session.send(&to, text).await) });
        self.sim.settle().await;
        log
    }

    /// Drops the connection, and keeps it down for `outage`.
    pub(crate) async fn disconnect_for(&self, outage: Duration) {
        self.phone.disconnect(error(TransportErrorKind::Retryable).retry_after(outage));
        self.sim.settle().await;
    }

    /// The text of all that the server took, repeats included.
    pub(crate) fn wire(&self) -> Vec<String> {
        self.phone.sent().iter().map(|sent| sent.payload.text().to_owned()).collect()
    }

    pub(crate) fn wire_ids(&self) -> Vec<MessageId> {
        self.phone.sent().into_iter().filter_map(|sent| sent.id).collect()
    }

    pub(crate) fn acked(&self) -> Vec<String> {
        let acked = self.phone.log().into_iter().filter_map(|event| match event {
            WireEvent::Acked(id) => Some(id.to_string()),
            _ => None,
        });
        acked.collect()
    }

    pub(crate) fn connects(&self) -> usize {
        self.phone.log().iter().filter(|event| **event == WireEvent::Connected).count()
    }

    /// Each turn so far, as `body#attempt`.
    pub(crate) fn attempts(&self) -> Vec<String> {
        self.turns.map(|turn| format!("{}#{}", turn.body(), turn.attempt()))
    }

    pub(crate) fn notes(&self, code: NoteCode) -> usize {
        self.notes.all().iter().filter(|note| note.code == code).count()
    }

    pub(crate) fn drops(&self) -> Vec<DropReason> {
        self.drops.map(|dropped| dropped.reason)
    }

    pub(crate) fn links(&self) -> Vec<LinkState> {
        self.links.map(|link| link.state.clone())
    }

    pub(crate) async fn assert_bound_to_job(&self, ids: &[MessageId]) {
        assert!(!ids.is_empty());
        for id in ids {
            assert_eq!(bound_session(&self.disk, ANA, id).await.as_deref(), Some(JOB));
        }
    }
}

fn record<E: Watched + Clone>(hooks: &Hooks) -> Log<E> {
    let log = Log::default();
    let events = log.clone();
    hooks.watch(async move |event: &E| {
        events.push(event.clone());
        Ok(())
    });
    log
}
