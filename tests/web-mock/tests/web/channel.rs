//! The transport under the whole channel, and under the public suite.

use std::path::Path;

use tokio::sync::mpsc;
use wa_channel::{
    Hooks, MessageId, Running, Turn, WhatsAppChannel, async_trait,
    hooks::Dropped,
    store::SledStore,
    testing::{FarEnd, check_transport},
    web::Linking,
    whatsapp::{
        ChannelError, SocketLock,
        transport::{Inbound, InboundMessage},
    },
};
use web_mock::{ANA, OWNER, Server, attr, node, patiently};
use whatsapp_rust::prelude::{MessageBuilderExt, MessageExt, wa};

use crate::support::{World, ana, quoting};

struct Host {
    running: Running,
    /// The session and body of each turn, and the reason for each drop.
    news: mpsc::UnboundedReceiver<String>,
}

impl Host {
    async fn start(world: &World, state: &Path) -> Result<Self, ChannelError> {
        let config = serde_json::json!({ "channels": { "whatsapp": {
            "authDir": world.dir.path(),
            "allowFrom": [ana()],
            "threadBindings": { "enabled": true },
        } } });
        let (turns, news) = mpsc::unbounded_channel();
        let (hooks, drops) = (Hooks::new(), turns.clone());
        hooks.watch(async move |dropped: &Dropped| Ok(drops.send(dropped.reason.to_string())?));
        let channel = WhatsAppChannel::builder()
            .config(config.to_string().parse().unwrap())
            .linked_device(world.server.adopt(Linking::qr_code()))
            .store(SledStore::open(state).unwrap())
            .hooks(hooks)
            .build()?;
        let agent = async move |turn: Turn| {
            turn.reply("**Noted**").await?;
            Ok(turns.send(format!("{} {}", turn.session_key(), turn.body()))?)
        };
        Ok(Self { running: channel.start(agent).await?, news })
    }

    async fn next(&mut self) -> String {
        patiently(self.news.recv()).await.unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quoted_reply_reaches_the_jobs_session_after_a_restart() {
    let (world, state) = (World::linked().await, tempfile::tempdir().unwrap());
    let host = Host::start(&world, state.path()).await.unwrap();
    let job = host.running.session("session:standup".parse().unwrap());
    let nudge = patiently(job.send(ana(), "What did you ship?")).await.unwrap().ids.remove(0);
    let received = world.server.message(nudge.as_str()).await;
    assert_eq!(received.text_content(), Some("What did you ship?"));
    drop(job);
    host.running.stop().await;

    // The job wrote to her number. She answers while the host is down, under her LID alone.
    let from_lid = node!("message", "from" => ANA.by_lid());
    world.server.deliver(ANA, "M1", from_lid, quoting(&nudge, "The parser")).await;
    let mut host = Host::start(&world, state.path()).await.unwrap();
    assert_eq!(host.next().await, "session:standup The parser");
    world.server.ana_says("M2", wa::Message::text("Lunch?")).await;
    assert_eq!(host.next().await, "agent:main:main Lunch?");

    world.server.until(|state| state.queued.is_empty()).await;
    let replies = world.server.read(|state| state.sent[1..].to_vec());
    let replies: Vec<_> = replies.iter().map(|sent| sent.message.text_content()).collect();
    assert_eq!(replies, [Some("*Noted*"); 2]);
    host.running.stop().await;
}

#[tokio::test]
async fn only_a_message_that_starts_a_turn_is_marked_read() {
    let (world, state) = (World::linked().await, tempfile::tempdir().unwrap());
    let to_a_friend =
        node!("message", "from" => OWNER.by_lid(), "recipient" => "15550000003@s.whatsapp.net");
    world.server.deliver(OWNER, "DROPPED", to_a_friend, wa::Message::text("hi")).await;
    let mut host = Host::start(&world, state.path()).await.unwrap();
    assert_eq!(host.next().await, "own-message");
    world.server.ana_says("TAKEN", wa::Message::text("hi")).await;
    assert_eq!(host.next().await, "agent:main:main hi");

    let marked_read = |state: &web_mock::State| -> Vec<String> {
        let read = state.with_tag("receipt").filter(|receipt| attr(receipt, "type") == "read");
        read.map(|receipt| attr(receipt, "id")).collect()
    };
    world.server.until(|state| !marked_read(state).is_empty()).await;
    host.running.stop().await;
    assert_eq!(world.server.read(marked_read), ["TAKEN"]);
}

#[tokio::test]
async fn a_running_channel_keeps_others_from_its_credentials() {
    let (world, state) = (World::linked().await, tempfile::tempdir().unwrap());
    let host = Host::start(&world, state.path()).await.unwrap();
    let open = || world.server.adopt(Linking::qr_code()).open(world.dir.path());
    assert!(open().await.unwrap_err().to_string().contains("in use by process"));
    host.running.stop().await;

    let _device = open().await.unwrap();
    let refused = Host::start(&world, tempfile::tempdir().unwrap().path()).await.err().unwrap();
    assert!(refused.to_string().contains("in use by process"), "{refused}");
}

#[tokio::test]
async fn the_keys_survive_a_host_that_is_dropped_and_replaced() {
    let (world, state) = (World::linked().await, tempfile::tempdir().unwrap());
    let mut host = Host::start(&world, state.path()).await.unwrap();
    world.server.ana_says("M1", wa::Message::text("before")).await;
    assert_eq!(host.next().await, "agent:main:main before");
    world.server.until(|state| state.queued.is_empty()).await;
    drop(host);

    let lock_is_freed = async {
        while SocketLock::acquire(world.dir.path(), &Default::default()).is_err() {
            tokio::task::yield_now().await;
        }
    };
    patiently(lock_is_freed).await;
    let state = tempfile::tempdir().unwrap();
    let mut host = Host::start(&world, state.path()).await.unwrap();
    world.server.ana_says("M2", wa::Message::text("after")).await;
    assert_eq!(host.next().await, "agent:main:main after");
}

#[tokio::test]
async fn an_account_without_auth_dir_does_not_start() {
    let server = Server::start().await;
    let builder = WhatsAppChannel::builder().store(wa_channel::store::MemoryStore::new());
    let channel = builder.linked_device(server.adopt(Linking::qr_code())).build().unwrap();
    let refused = channel.start(async |_: Turn| Ok(())).await.unwrap_err();
    assert!(refused.to_string().contains("needs `authDir`"), "{refused}");
}

struct Mock(Server);

#[async_trait]
impl FarEnd for Mock {
    async fn deliver(&self, message: InboundMessage) {
        let Inbound::Content(content) = message.payload else { unreachable!() };
        let written = match content.quote {
            Some(quote) => quoting(&quote.id, &content.text),
            None => wa::Message::text(content.text),
        };
        self.0.ana_says(message.id.as_str(), written).await;
    }

    async fn text_of(&self, id: &MessageId) -> Option<String> {
        self.0.message(id.as_str()).await.text_content().map(String::from)
    }

    async fn is_acknowledged(&self, id: &MessageId) -> Option<bool> {
        Some(self.0.read(|state| !state.is_queued(id.as_str())))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_passes_the_transport_suite() {
    let world = World::linked().await;
    check_transport(&world.open(Linking::qr_code()).await, &Mock(world.server.clone())).await;
}
