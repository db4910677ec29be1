//! Collects what a host gives the channel.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use futures::future::BoxFuture;

use super::channel::{Blueprint, WhatsAppChannel};
use crate::{
    AccountId, BoxError, Config, HookRegistry, Hooks, MessageAction, SessionKey,
    SessionKeyResolver, ThreadBindingStore,
    actions::{PollAction, ReactAction, SendAction, SessionsSendAction},
    bindings::SessionCheck,
    channel::Tool,
    error::contain,
    hooks::Dispatcher,
    relay::Relay,
    runtime::{Clock, Spawner, SystemClock, within},
    store::StateStore,
    whatsapp::{
        AccountSetup, ChannelError, Wording,
        engine::{Options, Parts, Transports},
        extension::Extension,
        transport::WhatsAppTransport,
    },
};

/// Builds a [`WhatsAppChannel`]. It needs a store and a transport; the rest is optional.
#[must_use]
pub struct ChannelBuilder {
    config: Config,
    default_transport: Option<Arc<dyn WhatsAppTransport>>,
    transports: Transports,
    store: Option<(Arc<dyn StateStore>, Arc<dyn ThreadBindingStore>)>,
    bindings: Option<Arc<dyn ThreadBindingStore>>,
    hooks: Option<Arc<dyn HookRegistry>>,
    resolver: Option<Arc<dyn SessionKeyResolver>>,
    clock: Option<Arc<dyn Clock>>,
    spawner: Option<Arc<dyn Spawner>>,
    tools: Vec<Tool>,
    actions: Vec<Arc<dyn MessageAction>>,
    extensions: Vec<Arc<dyn Extension>>,
    session_exists: Option<Arc<HostCheck>>,
    wording: Wording,
    options: Options,
}

type HostCheck = dyn Fn(SessionKey) -> BoxFuture<'static, Result<bool, BoxError>> + Send + Sync;

/// The account's intake waits for the host's `session_exists`.
const CHECK_DEADLINE: Duration = Duration::from_secs(5);

impl WhatsAppChannel {
    /// Starts building a channel.
    pub fn builder() -> ChannelBuilder {
        ChannelBuilder {
            config: Config::default(),
            default_transport: None,
            transports: Transports::default(),
            store: None,
            bindings: None,
            hooks: None,
            resolver: None,
            clock: None,
            spawner: None,
            tools: Vec::new(),
            actions: vec![
                Arc::new(SendAction),
                Arc::new(ReactAction),
                Arc::new(PollAction),
                Arc::new(SessionsSendAction),
            ],
            extensions: vec![Arc::new(Relay::default())],
            session_exists: None,
            wording: Wording::default(),
            options: Options::default(),
        }
    }
}

impl ChannelBuilder {
    /// The config. Without one, nobody is admitted.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// The default account's transport. It is not connected until the account starts.
    pub fn transport(self, transport: impl WhatsAppTransport + 'static) -> Self {
        Self { default_transport: Some(Arc::new(transport)), ..self }
    }

    /// Another account's transport.
    pub fn account_transport(
        mut self,
        account: AccountId,
        transport: impl WhatsAppTransport + 'static,
    ) -> Self {
        self.transports.given.insert(account, Arc::new(transport));
        self
    }

    /// Builds the transport of any account that was given none. It is called when the account
    /// starts, once its `authDir` is locked, and every account in the config then starts.
    pub fn transport_factory<F, B, T>(mut self, factory: F) -> Self
    where
        F: AsyncFn(AccountSetup) -> Result<T, BoxError> + FnOnce(AccountSetup) -> B,
        F: Clone + Send + Sync + 'static,
        B: Future<Output = Result<T, BoxError>> + Send + 'static,
        T: WhatsAppTransport + 'static,
    {
        self.transports.factory = Some(Arc::new(move |setup| {
            let building = crate::channel::call_once(factory.clone(), setup);
            Box::pin(async { Ok(Arc::new(building.await?) as Arc<dyn WhatsAppTransport>) })
        }));
        self
    }

    /// Where all state is kept. `MemoryStore` forgets it with the process.
    pub fn store(self, store: impl StateStore + ThreadBindingStore + 'static) -> Self {
        let store = Arc::new(store);
        Self { store: Some((Arc::clone(&store) as _, store)), ..self }
    }

    /// Keeps thread bindings here instead of in the [`store`](Self::store).
    pub fn binding_store(self, store: impl ThreadBindingStore + 'static) -> Self {
        Self { bindings: Some(Arc::new(store)), ..self }
    }

    /// The hooks.
    pub fn hooks(self, hooks: impl HookRegistry + 'static) -> Self {
        Self { hooks: Some(Arc::new(hooks)), ..self }
    }

    /// Replaces the config's `bindings` and scopes with a resolver of your own.
    pub fn resolver(self, resolver: impl SessionKeyResolver + 'static) -> Self {
        Self { resolver: Some(Arc::new(resolver)), ..self }
    }

    /// Adds a tool that agents can call through their turn.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Adds an action to those that a model can ask for, or replaces the one of the same name.
    pub fn action(mut self, action: impl MessageAction + 'static) -> Self {
        self.actions.retain(|known| known.name() != action.name());
        self.actions.push(Arc::new(action));
        self
    }

    /// Adds a workflow, or replaces the one of the same name, such as the built-in [`Relay`].
    pub fn extension(mut self, extension: impl Extension + 'static) -> Self {
        self.extensions.retain(|known| known.name() != extension.name());
        self.extensions.push(Arc::new(extension));
        self
    }

    /// Asks the host before a quote enters a session, so that a quote for one that it has pruned
    /// takes the default route. A check that fails, or takes over 5 seconds, counts as a yes.
    pub fn session_exists<F, T>(self, check: F) -> Self
    where
        F: AsyncFn(SessionKey) -> Result<bool, BoxError> + FnOnce(SessionKey) -> T,
        F: Clone + Send + Sync + 'static,
        T: Future<Output = Result<bool, BoxError>> + Send + 'static,
    {
        let check =
            move |key| Box::pin(crate::channel::call_once(check.clone(), key)) as BoxFuture<'_, _>;
        Self { session_exists: Some(Arc::new(check)), ..self }
    }

    /// What the channel itself says in chats, in place of the English.
    pub fn wording(self, wording: Wording) -> Self {
        Self { wording, ..self }
    }

    /// The one directory from which attachments may be sent by path. Without it, none may.
    pub fn media_root(mut self, dir: impl Into<PathBuf>) -> Self {
        self.options.media_root = Some(dir.into());
        self
    }

    /// How often a turn is tried before it becomes a dead letter. 3 unless set.
    pub fn turn_attempts(mut self, attempts: u32) -> Self {
        self.options.turn_attempts = attempts;
        self
    }

    /// How many turns may run at once, over all accounts. 1,024 unless set.
    pub fn concurrent_turns(mut self, turns: usize) -> Self {
        self.options.concurrent_turns = turns;
        self
    }

    /// How long a send waits for a connection, a retry or a restart. 10 minutes unless set.
    pub fn send_deadline(mut self, deadline: Duration) -> Self {
        self.options.send_deadline = deadline;
        self
    }

    /// The source of time. The system's unless set.
    pub fn clock(self, clock: impl Clock + 'static) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    /// What runs the channel's tasks. Unless set, the tokio runtime that starts it. Without the
    /// feature `tokio` it must be set.
    pub fn spawner(self, spawner: impl Spawner + 'static) -> Self {
        Self { spawner: Some(Arc::new(spawner)), ..self }
    }

    pub(crate) fn simulated(mut self) -> Self {
        self.options.is_simulated = true;
        self
    }

    /// Makes the channel. It does no I/O.
    ///
    /// # Errors
    /// If the store, a transport or a [`spawner`](Self::spawner) that it needs is missing, two tools
    /// share a name, or a limit is zero.
    pub fn build(mut self) -> Result<WhatsAppChannel, ChannelError> {
        let fail = |problem: &str| Err(ChannelError::Setup(problem.into()));
        let Some((state, bindings)) = self.store else {
            return fail("the channel needs a store: call `store`");
        };
        if let Some(transport) = self.default_transport {
            let account = self.config.default_account().clone();
            if !self.config.account_ids().contains(&account) {
                return fail(
                    "`transport` is for the default account, which the config does not list: \
                             set `defaultAccount`, or call `account_transport`",
                );
            }
            if self.transports.given.insert(account, transport).is_some() {
                return fail("the default account was given two transports");
            }
        }
        if self.transports.given.is_empty() && self.transports.factory.is_none() {
            return fail("the channel needs a transport: call `transport` or `transport_factory`");
        }
        if self.spawner.is_none() && !cfg!(feature = "tokio") {
            return fail(
                "the channel needs an executor: call `spawner`, or turn on the feature `tokio`",
            );
        }
        if self.options.turn_attempts == 0 || self.options.concurrent_turns == 0 {
            return fail("`turn_attempts` and `concurrent_turns` must be at least 1");
        }
        let mut taken = foldhash::HashSet::default();
        let mut names =
            self.tools.iter().map(Tool::name).chain(self.actions.iter().map(|a| a.name()));
        if let Some(name) = names.find(|name| !taken.insert(*name)) {
            return fail(&format!("two tools or actions are named {name:?}"));
        }
        let clock = self.clock.unwrap_or_else(|| Arc::new(SystemClock));
        let parts = Parts {
            state,
            bindings: self.bindings.unwrap_or(bindings),
            hooks: Dispatcher(self.hooks.unwrap_or_else(|| Arc::new(Hooks::new()))),
            resolver: self.resolver,
            session_exists: self.session_exists.map(|check| guarded(check, Arc::clone(&clock))),
            clock,
            extensions: self.extensions.into(),
            wording: Arc::new(self.wording),
            tools: self.tools.into(),
            options: self.options,
        };
        let Self { config, transports, spawner, actions, .. } = self;
        Ok(WhatsAppChannel::new(Blueprint { parts, transports, spawner, actions }, config))
    }
}

fn guarded(check: Arc<HostCheck>, clock: Arc<dyn Clock>) -> Arc<SessionCheck> {
    Arc::new(move |session| {
        let (check, clock) = (Arc::clone(&check), Arc::clone(&clock));
        Box::pin(async move {
            let answer =
                within(&clock, CHECK_DEADLINE, contain(async { check(session).await })).await;
            answer.and_then(Result::ok).unwrap_or_else(|| {
                tracing::warn!("the `session_exists` check failed");
                true
            })
        })
    })
}

impl fmt::Debug for ChannelBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelBuilder").field("options", &self.options).finish_non_exhaustive()
    }
}
