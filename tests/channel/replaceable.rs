//! Each trait works as `dyn`, and a host's own can stand in for ours.

use std::sync::Arc;

use futures::{FutureExt, channel::oneshot, executor::LocalPool, task::SpawnExt};
use futures::{StreamExt, channel::mpsc, future::BoxFuture};
use serde_json::{Value, json};
use wa_channel::actions::Refusal;
use wa_channel::channel::ActionRequest;
use wa_channel::config::ActionGates;
use wa_channel::hooks::Event;
use wa_channel::routing::{MatchedBy, Origin, Route};
use wa_channel::sim::Simulation;
use wa_channel::store::{MemoryStore, StateStore};
use wa_channel::*;

use crate::harness::{Backend, Log, Puppet, Rig, config, epoch, parse, verdict};
use crate::wire::*;

/// A host's own take on several traits. It logs what it is asked.
#[derive(Clone, Default)]
struct Own(Log<String>);

#[async_trait]
impl HookRegistry for Own {
    async fn dispatch(&self, event: Event<'_>) -> Flow {
        self.0.push(event.name().into());
        Flow::Continue
    }
}

impl SessionKeyResolver for Own {
    fn resolve(&self, origin: &Origin<'_>) -> Route {
        Route::new(parse("desk"), parse(&format!("ticket:{}", origin.sender)), MatchedBy::Default)
    }
}

impl MessageAction for Own {
    fn name(&self) -> &str {
        "wave"
    }

    fn description(&self) -> &str {
        "Wave."
    }

    fn schema(&self) -> Value {
        json!({ "type": "object" })
    }

    fn is_enabled(&self, _: &ActionGates) -> bool {
        true
    }

    fn parse(&self, params: &Value) -> Result<Action, Refusal> {
        Ok(Action::text("👋").to(params["to"].as_str().unwrap_or(ANA)))
    }
}

#[async_trait]
impl Channel for Own {
    fn id(&self) -> &str {
        "own"
    }

    fn actions(&self, _: &AccountId) -> Vec<Arc<dyn MessageAction>> {
        Vec::new()
    }

    async fn run(&self, _: Arc<dyn Agent>, stop: BoxFuture<'static, ()>) -> Result<(), BoxError> {
        stop.await;
        Ok(())
    }

    async fn perform(&self, request: ActionRequest) -> Result<Sent, SendError> {
        self.0.push(request.session.to_string());
        Ok(Sent::default())
    }
}

#[tokio::test]
async fn a_hosts_registry_gets_all_seven_hooks_in_order() {
    let own = Own::default();
    let hooks: Arc<dyn HookRegistry> = Arc::new(own.clone());
    let rig = Rig::with(json!({}), |builder| builder.hooks(hooks)).await;
    own.0.take();
    rig.hold(dm(ANA, "hi")).await.call_tool("send", json!({"text": "hello"})).await.unwrap();
    rig.sim.settle().await;
    let mut fired = own.0.take();
    // A send does not wait for its watchers, so the last two come in either order.
    fired[5..].sort();
    let expected = "message_received session_start before_agent_start before_tool_call \
                    message_sending after_tool_call message_sent";
    assert_eq!(fired.join(" "), expected);
}

#[tokio::test]
async fn a_hosts_resolver_and_binding_store_route_the_messages() {
    let resolver: Arc<dyn SessionKeyResolver> = Arc::new(Own::default());
    let bindings: Arc<dyn ThreadBindingStore> = Arc::new(MemoryStore::new());
    let keys = json!({"threadBindings": {}});
    let rig =
        Rig::with(keys, |builder| builder.resolver(resolver).binding_store(bindings.clone())).await;
    rig.hold(dm(ANA, "hi")).await.reply("hello").await.unwrap();
    let bound = bindings.list(None, None, 9).await.unwrap().remove(0);
    assert_eq!(
        [bound.session_key.as_str(), bound.agent_id.as_str()],
        ["ticket:+15550000002", "desk"]
    );
}

#[tokio::test]
async fn the_last_store_given_keeps_all_state() {
    let store = MemoryStore::new();
    let rig =
        Rig::with(json!({"threadBindings": {}}), |builder| builder.store(store.clone())).await;
    rig.nudge(JOB_SESSION, ANA).await;
    let state: &dyn StateStore = &store;
    assert!(!state.scan("", None, 1).await.unwrap().is_empty());
    assert_eq!(store.list(None, None, 9).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_hosts_action_is_a_tool_under_the_same_target_rules() {
    let rig = Rig::with(json!({}), |builder| builder.action(Own::default())).await;
    let turn = rig.hold(dm(ANA, "hi")).await;
    assert!(turn.call_tool("wave", json!({ "to": BEN })).await.is_err());
    turn.call_tool("wave", json!({})).await.unwrap();
    assert_eq!(rig.texts(), ["👋"]);
}

#[tokio::test]
async fn a_session_speaks_through_a_hosts_channel_while_that_lives() {
    let own = Own::default();
    let channel: Arc<dyn Channel> = Arc::new(own.clone());
    let session = Session::new(&channel, parse(JOB_SESSION));
    assert_eq!(verdict(session.send(ANA, "hi").await), "sent");
    assert_eq!(own.0.take(), [JOB_SESSION]);
    drop(channel);
    assert_eq!(session.send(ANA, "hi").await, Err(SendError::NotRunning));
}

#[tokio::test]
async fn the_channel_runs_as_a_trait_object_until_told_to_stop() {
    let sim = Simulation::new().unwrap();
    let phone: Arc<dyn WhatsAppTransport> = Arc::new(sim.transport(&parse("default")));
    let builder = sim.channel(MemoryStore::new()).config(config(json!({}))).transport(phone);
    let channel: Arc<dyn Channel> = Arc::new(builder.build().unwrap());
    let (stop, stopped) = oneshot::channel::<()>();
    let running = channel.clone();
    sim.spawn(async move {
        running.run(Arc::new(Puppet::default()), stopped.map(drop).boxed()).await.unwrap()
    });
    let send =
        || channel.perform(ActionRequest::new(parse(JOB_SESSION), Action::text("hi").to(ANA)));
    sim.settle().await;
    assert_eq!((channel.id(), verdict(send().await).as_str()), ("whatsapp", "sent"));
    stop.send(()).unwrap();
    sim.settle().await;
    assert_eq!(send().await, Err(SendError::NotRunning));
}

/// Its future is boxed as `Send`, so it also shows that the futures which it awaits are.
fn converse(sim: Simulation) -> BoxFuture<'static, Vec<String>> {
    Box::pin(async move {
        let channel = sim.channel(MemoryStore::new()).config(config(json!({}))).build().unwrap();
        let echo = async |turn: Turn| {
            turn.call_tool("send", json!({ "text": turn.body() })).await?;
            Ok(())
        };
        let running = channel.start(echo).await.unwrap();
        let phone = sim.transport(&parse("default"));
        phone.receive([dm(ANA, "echo").parsed()]);
        sim.settle().await;
        running.session(parse(JOB_SESSION)).send(ANA, "job").await.unwrap();
        running.stop().await;
        phone.sent().iter().map(|sent| sent.payload.text().into()).collect()
    })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_channel_runs_across_threads() {
    assert_eq!(tokio::spawn(converse(Simulation::new().unwrap())).await.unwrap(), ["echo", "job"]);
}

#[test]
fn the_channel_runs_without_tokio() {
    let (tasks, spawned) = mpsc::unbounded::<BoxFuture<'static, ()>>();
    let mut pool = LocalPool::new();
    pool.spawner().spawn(spawned.for_each_concurrent(None, |task| task)).unwrap();
    let sim = Simulation::on(move |task| drop(tasks.unbounded_send(task)), epoch());
    assert_eq!(pool.run_until(converse(sim)), ["echo", "job"]);
}

#[test]
fn a_builder_says_what_it_lacks() {
    let lack = |builder: ChannelBuilder| builder.build().unwrap_err().to_string();
    assert!(lack(WhatsAppChannel::builder()).contains("store"));
    assert!(lack(WhatsAppChannel::builder().store(MemoryStore::new())).contains("transport"));
}

#[tokio::test]
async fn state_can_live_behind_a_trait_object() {
    let store = MemoryStore::new();
    Rig::on(Backend::Memory(store.clone()), json!({})).await.turn(dm(ANA, "hi")).await;
    let state: Arc<dyn StateStore> = Arc::new(store);
    assert_eq!(state.scan("", None, 1).await.unwrap().len(), 1);
}
