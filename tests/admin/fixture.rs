//! A state directory that version 0.1.0 wrote, which every later version must open.
//!
//! Never replace it. To add one for a new format, extend [`write_every_kind`] and run:
//!
//! ```text
//! WA_FIXTURE=tests/admin/fixtures/state-NEW cargo test --test admin writes_every_kind
//! ```

use std::{collections::BTreeSet, path::Path, process::Command};

use chrono::{DateTime, Utc};
use serde_json::Value;
use wa_channel::{
    Action, MessageId, TransportError, WhatsAppTransport, async_trait,
    bindings::ThreadLimits,
    hooks::DeliveryStatus,
    sim::{SendFault, SimulatedTransport, Simulation},
    store::{Batch, Entry, StateStore, Write},
    whatsapp::transport::{Capabilities, Connection, Outgoing, Receipt, TransportEvent},
};

use crate::{host::*, scene::Scene};

pub(crate) const EXPORT: &str = include_str!("fixtures/state-0.1.0.jsonl");
const ARCHIVE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/admin/fixtures/state-0.1.0.tar.gz");
const CHILD: &str = "session:incident";
const KINDS: &str = "approved boot dead drops ext first-contacts inbox kept limits met name once \
                     outbox pairing part pause receipt seen sent session spawn takeover thread token typed";

fn epoch() -> DateTime<Utc> {
    parse("2027-01-04T09:00:00Z")
}

/// Gives its messages tokens, as the Cloud API does.
struct WithTokens(SimulatedTransport);

#[async_trait]
impl WhatsAppTransport for WithTokens {
    async fn connect(&self) -> Result<Connection, TransportError> {
        self.0.connect().await
    }

    async fn send(&self, message: Outgoing) -> Result<MessageId, TransportError> {
        self.0.send(message).await
    }

    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn new_message_id(&self) -> Option<MessageId> {
        self.0.new_message_id()
    }

    fn id_token(&self, id: &MessageId) -> Option<MessageId> {
        Some(parse(&id.as_str().to_lowercase()))
    }
}

/// Leaves a turn and a send unfinished, and something of every other kind.
pub(crate) async fn write_every_kind(state: &Path) {
    let sim = Simulation::starting_at(epoch()).unwrap();
    let transport = WithTokens(sim.transport(&Default::default()));
    let host = Host::with(state, sim, |builder| builder.transport(transport)).await;
    let (job, phone) = (host.running.session(parse(JOB)), host.phone("default"));
    job.once("monday").send(ANA, "What did you ship?").await.unwrap();
    let limits = ThreadLimits { idle: None, max_age: Some(MINUTE * 600) };
    let opening = Action::text("The build is red").to(BEN).with_thread_limits(limits);
    job.spawn(parse(CHILD)).perform(opening).await.unwrap();
    phone.emit(TransportEvent::Receipt(Receipt::new(parse("OUT1"), DeliveryStatus::Read)));
    host.fail_a_turn("FAILS").await;
    host.receive("default", message("FOLLOWS", ANA, "the parser", Some("OUT1"))).await;
    host.receive("default", message("PAIRS", STRANGER, "hello", None)).await;
    host.receive("shop", message("ASKS", STRANGER, "Are you open?", None)).await;
    host.running.admin().approve(&parse("default"), &parse("+15550000005")).await.unwrap();
    let mut typed = message("TYPED", ANA, "I will take this", None);
    typed.from_me = true;
    host.receive("shop", typed).await;
    host.receive("shop", message("KEPT", ANA, "thanks", None)).await;
    host.receive("default", message("HANGS", OWNER, "hang", None)).await;
    host.receive("default", message("WAITS", OWNER, "waiting", None)).await;
    phone.fail_sends([SendFault::Hang]);
    host.sim.spawn(async move { drop(job.send(BEN, "Still there?").await) });
    host.sim.settle().await;

    // Not JSON, and long enough for a file of its own.
    let entry = Some(Entry { value: vec![0xff; 4200], expires_at: None });
    let mut batch = Batch::default();
    batch.writes.push(Write { key: "the host's own".into(), entry });
    host.store.commit(batch).await.unwrap();
    drop(host.running);
    host.sim.settle().await;
}

fn kinds(export: &str) -> BTreeSet<String> {
    let kind = |line: Value| Some(line["state"]["key"].as_str()?.split('\u{1f}').next()?.into());
    export.lines().map(parse).filter_map(kind).collect()
}

fn tar(mode: &str, archive: impl AsRef<Path>, scene: &Scene) {
    let mut tar = Command::new("tar");
    tar.arg(mode).arg(archive.as_ref()).arg("-C").arg(scene.root()).arg("state");
    assert!(tar.status().unwrap().success());
}

#[tokio::test]
async fn this_version_writes_every_kind_of_record() {
    let scene = Scene::empty();
    write_every_kind(&scene.state).await;
    let export = scene.text("export").await;
    assert_eq!(kinds(&export), KINDS.split_whitespace().map(String::from).collect());
    if let Ok(name) = std::env::var("WA_FIXTURE") {
        std::fs::write(format!("{name}.jsonl"), export).unwrap();
        tar("-czf", format!("{name}.tar.gz"), &scene);
    }
}

#[tokio::test]
async fn the_kept_state_directory_opens_whole_and_its_work_goes_on() {
    let scene = Scene::empty();
    tar("-xzf", ARCHIVE, &scene);
    assert_eq!(scene.text("export").await, EXPORT);
    assert_work_goes_on(&scene).await;
}

#[tokio::test]
async fn the_kept_export_imports_and_its_work_goes_on() {
    let scene = Scene::empty();
    scene.file("backup", EXPORT);
    scene.text("import backup").await;
    assert_work_goes_on(&scene).await;
}

async fn assert_work_goes_on(scene: &Scene) {
    let sim = Simulation::starting_at(epoch() + MINUTE * 6).unwrap();
    // A new simulation would otherwise give out the ids that the store holds.
    for _ in 0..20 {
        sim.transport(&parse("default")).new_message_id();
    }
    let host = Host::with(&scene.state, sim, |builder| builder).await;
    assert_eq!(host.turns().await, ["agent:main:main: hang", "agent:main:main: waiting"]);
    assert_eq!(host.sent("default", OWNER).await, ["re waiting"]);
    assert_eq!(host.sent("default", BEN).await, ["Still there?"]);
    let job = host.running.session(parse(JOB));
    assert_eq!(job.once("monday").send(ANA, "again").await.unwrap().ids[0].as_str(), "OUT1");

    for (account, message) in [
        ("default", message("FOLLOWS", ANA, "a duplicate", None)),
        ("shop", message("N1", ANA, "paused", None)),
        ("default", message("N2", ANA, "followed", None)),
        ("default", message("N3", BEN, "quoted", Some("OUT2"))),
        ("default", message("N4", "+15550000005", "approved", None)),
    ] {
        host.receive(account, message).await;
    }
    let approved = "agent:main:whatsapp:dm:+15550000005: approved".into();
    assert_eq!(
        host.turns().await,
        [format!("{JOB}: followed"), format!("{CHILD}: quoted"), approved]
    );

    scene.text(&format!("relay send {}", scene.column("relay list", "id").await[0])).await;
    assert_eq!(host.sent("shop", STRANGER).await, ["re Are you open?"]);
    scene
        .text(&format!("deadletters retry {}", scene.column("deadletters list", "id").await[0]))
        .await;
    assert_eq!(host.turns().await, [format!("agent:main:whatsapp:dm:{ANA}: fail")]);
}
