//! What all accounts of a running channel have in common.

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use async_lock::Semaphore;
use parking_lot::RwLock;

use crate::{
    AccountId, Agent, Channel, Config, SessionKey, SessionKeyResolver, ThreadBindingStore,
    bindings::ThreadRouter,
    channel::Tool,
    hooks::{Dispatcher, HookContext},
    routing::ConfigResolver,
    runtime::{Clock, Spawner},
    store::StateStore,
    sync::KeyedLock,
    whatsapp::{AccessPolicy, records::State},
};

pub(crate) const CHANNEL_ID: &str = "whatsapp";

/// What the host gave the builder.
#[derive(Clone)]
pub(crate) struct Parts {
    pub(crate) state: Arc<dyn StateStore>,
    pub(crate) bindings: Arc<dyn ThreadBindingStore>,
    pub(crate) hooks: Dispatcher,
    pub(crate) resolver: Option<Arc<dyn SessionKeyResolver>>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) tools: Arc<[Tool]>,
    pub(crate) options: Options,
}

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) turn_attempts: u32,
    pub(crate) concurrent_turns: usize,
    pub(crate) send_deadline: Duration,
    pub(crate) media_root: Option<PathBuf>,
    /// A simulation runs on a live config, and must not touch the live host's credentials.
    pub(crate) is_simulated: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            turn_attempts: 3,
            concurrent_turns: 1024,
            send_deadline: Duration::from_secs(600),
            media_root: None,
            is_simulated: false,
        }
    }
}

pub(crate) struct Shared {
    pub(crate) parts: Parts,
    pub(crate) spawner: Arc<dyn Spawner>,
    pub(super) agent: Arc<dyn Agent>,
    pub(super) channel: Weak<dyn Channel>,
    /// A session such as `main` has a lane on each account, and its turns must not overlap.
    pub(super) sessions: KeyedLock<SessionKey>,
    pub(super) turn_slots: Semaphore,
    current: RwLock<Current>,
}

struct Current {
    config: Arc<Config>,
    resolver: Arc<dyn SessionKeyResolver>,
}

/// One account's config, compiled. It is replaced whole, so a message sees one version of it.
#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) policy: AccessPolicy,
    pub(crate) router: ThreadRouter,
    pub(crate) resolver: Arc<dyn SessionKeyResolver>,
    pub(crate) config: Arc<Config>,
}

impl Shared {
    pub(crate) fn new(
        parts: Parts,
        config: Arc<Config>,
        spawner: Arc<dyn Spawner>,
        agent: Arc<dyn Agent>,
        channel: Weak<dyn Channel>,
    ) -> Self {
        Self {
            turn_slots: Semaphore::new(parts.options.concurrent_turns),
            sessions: KeyedLock::default(),
            current: RwLock::new(compile(&parts, config)),
            parts,
            spawner,
            agent,
            channel,
        }
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        Arc::clone(&self.current.read().config)
    }

    pub(super) fn set_config(&self, config: Arc<Config>) {
        let compiled = compile(&self.parts, config);
        *self.current.write() = compiled;
    }

    pub(super) fn rules(&self, account: &AccountId) -> Rules {
        let Current { config, resolver } = &*self.current.read();
        let policy = AccessPolicy::new(config, account);
        let bindings = Arc::clone(&self.parts.bindings);
        let router = ThreadRouter::new(policy.settings.threads, bindings, Arc::clone(resolver));
        Rules { policy, router, resolver: Arc::clone(resolver), config: Arc::clone(config) }
    }

    pub(super) fn state(&self, account: &AccountId) -> State {
        let Parts { state, clock, .. } = &self.parts;
        State { store: Arc::clone(state), clock: Arc::clone(clock), account: account.clone() }
    }
}

fn compile(parts: &Parts, config: Arc<Config>) -> Current {
    let resolver = parts.resolver.clone().unwrap_or_else(|| Arc::new(ConfigResolver::new(&config)));
    Current { config, resolver }
}

pub(super) fn account_context(account: &AccountId) -> HookContext {
    HookContext::new(CHANNEL_ID, account.clone())
}
