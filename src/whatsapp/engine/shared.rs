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
    bindings::{SessionCheck, ThreadRouter},
    channel::Tool,
    hooks::{Dispatcher, HookContext},
    routing::ConfigResolver,
    runtime::{Clock, Spawner},
    state::{Cluster, StateStore},
    sync::KeyedLock,
    whatsapp::{
        AccessPolicy, CHANNEL_ID, Wording, extension::Extension, records::State, rules::Rules,
    },
};

/// What the host gave the builder.
#[derive(Clone)]
pub(crate) struct Parts {
    pub(crate) state: Arc<dyn StateStore>,
    pub(crate) bindings: Arc<dyn ThreadBindingStore>,
    pub(crate) hooks: Dispatcher,
    pub(crate) resolver: Option<Arc<dyn SessionKeyResolver>>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) tools: Arc<[Tool]>,
    pub(crate) extensions: Arc<[Arc<dyn Extension>]>,
    pub(crate) session_exists: Option<Arc<SessionCheck>>,
    pub(crate) wording: Arc<Wording>,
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
    /// Set if several nodes share the store.
    pub(super) cluster: Option<Arc<dyn Cluster>>,
    pub(super) agent: Arc<dyn Agent>,
    pub(super) channel: Weak<dyn Channel>,
    /// A session such as `main` has a lane on each account, and its turns must not overlap.
    pub(super) sessions: KeyedLock<SessionKey>,
    pub(super) turn_slots: Semaphore,
    current: RwLock<Current>,
}

struct Current {
    config: Arc<Config>,
    from_config: Arc<ConfigResolver>,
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
            cluster: parts.state.cluster(),
            current: RwLock::new(compile(config)),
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
        let compiled = compile(config);
        *self.current.write() = compiled;
    }

    pub(super) fn rules(&self, account: &AccountId) -> Rules {
        let Current { config, from_config } = &*self.current.read();
        let Parts { bindings, state, resolver, session_exists, .. } = &self.parts;
        let policy = AccessPolicy::new(config, account);
        let resolver = resolver.clone().unwrap_or_else(|| Arc::clone(from_config) as _);
        let router = ThreadRouter::from_parts(
            policy.settings.threads,
            Arc::clone(bindings),
            Arc::clone(state),
            Arc::clone(&resolver),
            session_exists.clone(),
        );
        Rules {
            policy,
            router,
            resolver,
            from_config: Arc::clone(from_config),
            config: Arc::clone(config),
        }
    }

    pub(super) fn state(&self, account: &AccountId) -> State {
        let Parts { state, clock, .. } = &self.parts;
        State::new(Arc::clone(state), Arc::clone(clock), account.clone())
    }
}

fn compile(config: Arc<Config>) -> Current {
    Current { from_config: Arc::new(ConfigResolver::new(&config)), config }
}

pub(super) fn account_context(account: &AccountId) -> HookContext {
    HookContext::new(CHANNEL_ID, account.clone())
}
