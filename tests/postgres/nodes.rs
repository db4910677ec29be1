//! Several hosts on one database, in one process.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use serde_json::json;
use wa_channel::{
    Address, ChannelBuilder, Hooks, Running, SendError, Sent, SessionKeyResolver, Turn,
    WhatsAppChannel,
    admin::Admin,
    hooks::{LinkState, MessageSent},
    routing::{ConfigResolver, Origin, Route},
    sim::{ManualClock, SendFault, SimulatedTransport, Simulation},
    store::{PostgresStore, StateStore},
    whatsapp::{
        SocketLock,
        transport::{Capabilities, InboundMessage, Pacing},
    },
};

use crate::{
    node,
    server::{client, database, until},
    whatsapp::WhatsApp,
};

const BEN: &str = "15550000003@s.whatsapp.net";
const ANA: &str = "15550000002@s.whatsapp.net";

fn held(host: &Running) -> Vec<String> {
    host.health().into_iter().filter(|it| it.runs_here).map(|it| it.account.to_string()).collect()
}

/// Node 1 holds the account, and node 2 does not.
async fn holder_and_standby(account: &str) -> (String, WhatsApp, Running, Running) {
    let (url, whatsapp) = (database().await, WhatsApp::start().await);
    let holder = node::start(&url, &whatsapp.address, 1, &[account]).await;
    let standby = node::start(&url, &whatsapp.address, 2, &[account]).await;
    assert_eq!((held(&holder).len(), held(&standby).len()), (1, 0));
    (url, whatsapp, holder, standby)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn accounts_spread_over_nodes_and_gather_when_one_stops() {
    let (url, whatsapp, accounts) =
        (database().await, WhatsApp::start().await, ["a", "b", "c", "d"]);
    let first = node::start(&url, &whatsapp.address, 1, &accounts).await;
    assert_eq!(held(&first), accounts);
    let second = node::start(&url, &whatsapp.address, 2, &accounts).await;
    until("each had two", async || held(&first).len() == 2 && held(&second).len() == 2).await;
    for account in held(&second) {
        until("only its holder had a socket", async || whatsapp.connected(&account) == [2]).await;
    }
    first.stop().await;
    until("the other had all", async || held(&second) == accounts).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_webhook_on_any_node_is_answered_by_the_holder() {
    let (_, whatsapp, _holder, _standby) = holder_and_standby("hook").await;
    until("both listened", async || whatsapp.connected("hook").len() == 2).await;
    for (node, text) in [(2, "M1"), (2, "M1"), (2, "M2")] {
        whatsapp.post("hook", node, ANA, text);
    }
    until("both were answered", async || whatsapp.shown("hook", ANA).len() >= 2).await;
    assert_eq!(whatsapp.shown("hook", ANA), ["M1", "M2"]);
    assert_eq!(whatsapp.seen.lock().unwrap().last_send["hook"].0, 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_send_on_any_node_leaves_from_the_holder_once() {
    let (_, whatsapp, holder, standby) = holder_and_standby("phone").await;
    let ana: Address = ANA.parse().unwrap();
    let job = |host: &Running| host.session("session:standup".parse().unwrap()).once("monday");
    let sent = job(&standby).send(&ana, "What did you ship?").await.unwrap();
    assert_eq!(job(&holder).send(&ana, "What did you ship?").await.unwrap().ids, sent.ids);
    until("it was shown", async || !whatsapp.shown("phone", ANA).is_empty()).await;
    assert_eq!(whatsapp.shown("phone", ANA), ["What did you ship?"]);
    assert_eq!(whatsapp.connected("phone"), [1]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn sends_that_wait_for_a_holder_keep_their_order() {
    let (url, whatsapp, holder, standby) = holder_and_standby("phone").await;
    // Dropping it is a crash, so the lease stays with it for some seconds.
    drop(holder);
    let (ana, database): (Address, _) = (ANA.parse().unwrap(), client(&url).await);
    let (job, texts) = (standby.session("session:standup".parse().unwrap()), 1..=40_i64);
    for count in texts.clone() {
        let sql = "SELECT count(*) FROM wa_state WHERE key LIKE 'asks%'";
        let is_stored =
            async || database.query_one(sql, &[]).await.unwrap().get::<_, i64>(0) == count;
        tokio::select! {
            sent = job.send(&ana, count.to_string()) => panic!("{sent:?} with no holder"),
            _ = until("it was stored", is_stored) => {}
        }
    }
    until("all were shown", async || whatsapp.shown("phone", ANA).len() >= 40).await;
    assert_eq!(whatsapp.shown("phone", ANA), texts.map(|it| it.to_string()).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_holder_waits_for_its_auth_dir_to_be_free() {
    let (url, whatsapp, dir) =
        (database().await, WhatsApp::start().await, tempfile::tempdir().unwrap());
    let lock = SocketLock::acquire(dir.path(), &Default::default()).unwrap();
    let accounts = json!({ "phone": { "authDir": dir.path() }, "other": {} });
    let host = node::start_with(&url, &whatsapp.address, 1, accounts).await;
    assert_eq!(held(&host), ["other"]);
    drop(lock);
    until("it ran", async || held(&host) == ["other", "phone"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_dead_letter_is_retried_once_however_many_ask() {
    let (url, sim) = (database().await, Simulation::starting_at(chrono::Utc::now()).unwrap());
    let store = PostgresStore::connect(&url).await.unwrap();
    let host = sim.channel(store.clone()).turn_attempts(1).build().unwrap();
    let host = host.start(async |_| Err("broken".into())).await.unwrap();
    let job = host.session("session:standup".parse().unwrap());
    job.sessions_send("session:other".parse().unwrap(), "news").await.unwrap();
    sim.settle().await;
    let id = host.admin().status().await.unwrap().remove(0).dead_letters.remove(0).id;
    host.stop().await;
    let retry =
        async |_| Admin::new(store.clone()).retry_dead_letter(&Default::default(), &id).await;
    assert_eq!(join_all((0..8).map(retry)).await.iter().filter(|it| it.is_ok()).count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn status_from_anywhere_names_the_holder() {
    let (url, _whatsapp, holder, standby) = holder_and_standby("phone").await;
    let outside = Admin::new(PostgresStore::connect(&url).await.unwrap());
    for admin in [holder.admin(), standby.admin(), outside] {
        until("it showed as connected", async || {
            let status = admin.status().await.unwrap().remove(0);
            status.link == LinkState::Connected && status.node.is_some()
        })
        .await;
    }
}

const SEND_DEADLINE: Duration = Duration::from_secs(600);

/// An echoing host with a clock and a transport of its own.
struct Desk {
    host: Running,
    clock: ManualClock,
    phone: SimulatedTransport,
    reports: Arc<Mutex<Vec<Result<Sent, SendError>>>>,
}

impl Desk {
    async fn start(url: &str, receives_anywhere: bool) -> Self {
        Self::start_with(url, receives_anywhere, |channel| channel).await
    }

    async fn start_with(
        url: &str,
        receives_anywhere: bool,
        adapt: fn(ChannelBuilder) -> ChannelBuilder,
    ) -> Self {
        let (clock, phone) = (ManualClock::at(chrono::Utc::now()), SimulatedTransport::new());
        let capabilities = Capabilities::builder().receives_anywhere(receives_anywhere);
        phone.set_capabilities(capabilities.pacing(Pacing::NONE).build());
        let (hooks, reports) = (Hooks::new(), Arc::new(Mutex::new(Vec::new())));
        let log = Arc::clone(&reports);
        hooks.watch(async move |sent: &MessageSent| {
            log.lock().unwrap().push(sent.result.clone());
            Ok(())
        });
        let config = json!({ "channels": { "whatsapp": { "allowFrom": [ANA, BEN] } } });
        let channel = WhatsAppChannel::builder()
            .config(config.to_string().parse().unwrap())
            .store(PostgresStore::connect(url).await.unwrap())
            .transport(phone.clone())
            .clock(clock.clone())
            .hooks(hooks);
        let echo = async |turn: Turn| Ok(turn.reply(turn.body()).await.map(drop)?);
        Self {
            host: adapt(channel).build().unwrap().start(echo).await.unwrap(),
            clock,
            phone,
            reports,
        }
    }

    async fn send(&self) -> Result<Sent, SendError> {
        self.host.session("session:standup".parse().unwrap()).send(ANA, "hello").await
    }
}

async fn rows(url: &str, kind: &str) -> usize {
    PostgresStore::connect(url).await.unwrap().scan(kind, None, 10).await.unwrap().len()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_send_that_no_holder_takes_fails_is_reported_once_and_never_leaves() {
    let url = database().await;
    let idle = PostgresStore::connect(&url).await.unwrap().cluster().unwrap().join();
    let keep_lease = async || idle.beat(&[Default::default()], &[]).await.unwrap().len() == 1;
    until("it had the lease", keep_lease).await;
    let desk = Desk::start(&url, false).await;
    let time_passes = async {
        until("it was stored", async || keep_lease().await && rows(&url, "asks").await == 1).await;
        desk.clock.advance(SEND_DEADLINE);
    };
    let (outcome, ()) = tokio::join!(desk.send(), time_passes);
    assert!(matches!(outcome, Err(SendError::Failed(_))), "{outcome:?}");
    assert_eq!(*desk.reports.lock().unwrap(), [outcome]);
    desk.host.stop().await;

    // By this one's clock, the deadline has not passed.
    idle.leave().await.unwrap();
    let next = Desk::start(&url, false).await;
    until("it was removed", async || rows(&url, "asks").await == 0).await;
    assert_eq!((next.phone.sent().len(), next.reports.lock().unwrap().len()), (0, 0));
    assert_eq!(rows(&url, "claim").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_send_that_its_holder_does_not_finish_is_unknown_and_reported_once() {
    let url = database().await;
    let (holder, standby) = (Desk::start(&url, false).await, Desk::start(&url, false).await);
    holder.phone.fail_sends([SendFault::Hang]);
    let time_passes = async {
        until("it had begun", async || rows(&url, "part").await == 1).await;
        standby.clock.advance(SEND_DEADLINE * 2);
    };
    let (outcome, ()) = tokio::join!(standby.send(), time_passes);
    assert!(matches!(outcome, Err(SendError::Unknown { .. })), "{outcome:?}");
    until("the holder ended it", async || {
        holder.clock.advance(SEND_DEADLINE);
        rows(&url, "asks").await == 0
    })
    .await;
    let reports = [&holder, &standby].map(|desk| desk.reports.lock().unwrap().len());
    assert_eq!(reports, [1, 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn an_address_of_an_unknown_kind_costs_no_message_that_is_stored_beside_it() {
    let desk = Desk::start(&database().await, true).await;
    let message = |id: &str, chat| {
        InboundMessage::new(id.parse().unwrap(), Address::from_wire(chat).unwrap(), id)
    };
    let mut hello = message("hello", ANA);
    hello.alt = Address::from_wire("15550000009@bot").ok();
    desk.phone.receive([message("story", "status@broadcast"), hello]);
    until("it was answered", async || desk.phone.sent().len() == 1).await;
    let status = desk.host.admin().status().await.unwrap().remove(0);
    assert_eq!(status.recent_drops[0].reason.to_string(), "ignored-chat");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_rejected_webhook_waits_for_the_holder_without_its_content() {
    let url = database().await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let idle = store.cluster().unwrap().join();
    let keep_lease = async || idle.beat(&[Default::default()], &[]).await.unwrap().len() == 1;
    until("it had the lease", keep_lease).await;
    let desk = Desk::start(&url, true).await;
    let message = |id: &str, chat, text: &str| {
        let mut message =
            InboundMessage::new(id.parse().unwrap(), Address::from_wire(chat).unwrap(), text);
        message.sender_name = Some(text.into());
        message
    };
    let mut in_group = message("M2", "456@g.us", "secret");
    in_group.participant = "+15550000009".parse().ok();
    desk.phone.receive([
        message("M1", "15550000009@s.whatsapp.net", "secret"),
        in_group,
        message("M3", ANA, "hello"),
    ]);
    until("it was stored", async || keep_lease().await && rows(&url, "mail").await == 1).await;
    let row =
        String::from_utf8(store.scan("mail", None, 1).await.unwrap().remove(0).1.value).unwrap();
    assert!(row.contains("hello") && !row.contains("secret"), "{row}");

    idle.leave().await.unwrap();
    until("it was answered", async || !desk.phone.sent().is_empty()).await;
    let status = desk.host.admin().status().await.unwrap().remove(0);
    assert_eq!(
        Vec::from_iter(status.recent_drops.iter().map(|it| it.reason.to_string())),
        ["not-allowed"; 2]
    );
    assert_eq!(Vec::from_iter(desk.phone.sent().iter().map(|it| it.payload.text())), ["hello"]);
}

struct PanicsOnBen;

impl SessionKeyResolver for PanicsOnBen {
    fn resolve(&self, origin: &Origin<'_>) -> Route {
        assert!(!origin.sender.is(&BEN.parse().unwrap()), "the resolver has a bug");
        ConfigResolver::new(&Default::default()).resolve(origin)
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_webhook_that_causes_a_panic_holds_up_no_other_and_waits_for_the_next_start() {
    let url = database().await;
    let desk = Desk::start_with(&url, true, |channel| channel.resolver(PanicsOnBen)).await;
    let message =
        |id: &str, chat: &str| InboundMessage::new(id.parse().unwrap(), chat.parse().unwrap(), id);
    desk.phone.receive([message("stuck", BEN)]);
    until("it was stored", async || rows(&url, "mail").await == 1).await;
    desk.phone.receive([message("later", ANA)]);
    until("it was answered", async || desk.phone.sent().len() == 1).await;
    until("its row was removed", async || rows(&url, "mail").await == 1).await;
    desk.host.stop().await;

    let mended = Desk::start(&url, true).await;
    until("it was answered", async || mended.phone.sent().len() == 1).await;
    assert_eq!(mended.phone.sent()[0].payload.text(), "stuck");
}
