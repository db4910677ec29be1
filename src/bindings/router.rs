//! The rules of reply-quote routing, over any binding store.

use std::{fmt, sync::Arc};

use chrono::{DateTime, Utc};
use futures::future::BoxFuture;

use super::{
    BindingKey, Fallback, Routed, ThreadBinding, ThreadBindingStore,
    marks::{self, Mark},
};
use crate::{
    AccountId, Address, MessageId, SessionKey, StoreError,
    config::ThreadConfig,
    hooks::Spawned,
    message::{Content, Quote},
    routing::{MatchedBy, Origin, Route, SessionKeyResolver},
    runtime::SystemClock,
    state::{Changes, Key, State, StateStore, guarded},
};

/// Sends a quoted reply to the session that sent the quoted message, and all else to the resolver.
///
/// ```
/// # futures::executor::block_on(async {
/// use wa_channel::bindings::{BindingKey, ThreadBinding, ThreadRouter};
/// use wa_channel::message::{Content, Quote};
/// use wa_channel::routing::{ConfigResolver, Origin};
/// use wa_channel::{AccountId, Address, Config, Peer, store::MemoryStore};
///
/// let resolver = ConfigResolver::new(&Config::default());
/// let router = ThreadRouter::new(Default::default(), MemoryStore::new(), resolver);
/// let (account, ana): (_, Address) = (AccountId::default(), "+15550000002".parse()?);
/// let now = chrono::Utc::now();
///
/// let key = BindingKey { account_id: account.clone(), chat: ana.clone(), stanza_id: "M1".parse()? };
/// router.record(ThreadBinding::new(key, "session:standup".parse()?, "main".parse()?, now)).await?;
///
/// let mut reply = Content::from("Shipped the parser");
/// reply.quote = Some(Quote::new("M1".parse()?));
/// let routed = router.route(&Origin::direct(&account, &Peer::from(ana)), &reply, now).await;
/// assert_eq!(routed.route.session_key, "session:standup");
/// # Ok::<(), wa_channel::BoxError>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct ThreadRouter {
    config: ThreadConfig,
    store: Arc<dyn ThreadBindingStore>,
    state: Arc<dyn StateStore>,
    resolver: Arc<dyn SessionKeyResolver>,
    session_exists: Option<Arc<SessionCheck>>,
}

pub(crate) type SessionCheck = dyn Fn(SessionKey) -> BoxFuture<'static, bool> + Send + Sync;

impl ThreadRouter {
    /// A router that follows `config`. Besides the bindings, `store` keeps who follows which thread.
    pub fn new(
        config: ThreadConfig,
        store: impl ThreadBindingStore + StateStore + 'static,
        resolver: impl SessionKeyResolver + 'static,
    ) -> Self {
        let store = Arc::new(store);
        Self::from_parts(config, Arc::clone(&store) as _, store, Arc::new(resolver), None)
    }

    pub(crate) fn from_parts(
        config: ThreadConfig,
        store: Arc<dyn ThreadBindingStore>,
        state: Arc<dyn StateStore>,
        resolver: Arc<dyn SessionKeyResolver>,
        session_exists: Option<Arc<SessionCheck>>,
    ) -> Self {
        Self { config, store, state, resolver, session_exists }
    }

    /// Keeps the bindings in a store of their own.
    #[must_use]
    pub fn with_binding_store(self, store: impl ThreadBindingStore + 'static) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// Asks `exists` before a quote enters a session. Without it, every session exists.
    #[must_use]
    pub fn with_session_check<T>(
        self,
        exists: impl Fn(SessionKey) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = bool> + Send + 'static,
    {
        Self { session_exists: Some(Arc::new(move |key| Box::pin(exists(key)))), ..self }
    }

    /// Whether a message sent to `chat` would be bound.
    #[must_use]
    pub fn binds(&self, chat: &Address) -> bool {
        self.config.spawn_sessions && self.covers(chat)
    }

    /// Binds a message that a session sent, unless the config says not to. Repeating it is safe.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn record(&self, mut binding: ThreadBinding) -> Result<(), StoreError> {
        if !self.binds(&binding.key.chat) {
            return Ok(());
        }
        binding.key.chat = binding.key.chat.canonical();
        guarded(|| self.store.upsert(binding)).await
    }

    /// As [`record`](Self::record), for the message that opens a session which `parent` spawned.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn spawn(
        &self,
        binding: ThreadBinding,
        parent: SessionKey,
    ) -> Result<(), StoreError> {
        if self.binds(&binding.key.chat) {
            let state = self.state(&binding.key.account_id);
            let mut changes = state.changes_at(binding.bound_at);
            let spawned = Spawned { parent, context: self.config.default_spawn_context };
            changes.put(spawn_key(&binding.session_key), &spawned);
            changes.commit().await?;
        }
        self.record(binding).await
    }

    /// Where `session` came from, if it was [spawned](Self::spawn).
    ///
    /// # Errors
    /// If the store fails.
    pub async fn spawned(&self, session: &SessionKey) -> Result<Option<Spawned>, StoreError> {
        Self::spawned_in(&self.state(&AccountId::default()), session).await
    }

    pub(crate) async fn spawned_in(
        state: &State,
        session: &SessionKey,
    ) -> Result<Option<Spawned>, StoreError> {
        state.get(&spawn_key(session)).await
    }

    /// Routes a message that has passed the access policy. A thread that is entered is renewed. A
    /// store failure is a [`Fallback`], and never loses the message.
    pub async fn route(
        &self,
        origin: &Origin<'_>,
        content: &Content,
        now: DateTime<Utc>,
    ) -> Routed {
        let state = self.state(origin.account);
        let mut changes = state.changes_at(now);
        let routed = async {
            let routed = self.route_within(&mut changes, origin, content).await?;
            if !changes.is_empty() {
                changes.commit().await?;
            }
            Ok(routed)
        };
        routed.await.unwrap_or_else(|error| self.by_default(origin, Some(Fallback::Store(error))))
    }

    /// Removes an account's expired bindings, and counts them.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn sweep(&self, account: &AccountId, now: DateTime<Utc>) -> Result<u64, StoreError> {
        match self.config.limits() {
            Some(limits) => guarded(|| self.store.prune(account, limits, now)).await,
            None => Ok(0),
        }
    }

    /// As [`route`](Self::route), with what it remembers left to the caller's own commit.
    pub(crate) async fn route_within(
        &self,
        changes: &mut Changes<'_>,
        origin: &Origin<'_>,
        content: &Content,
    ) -> Result<Routed, StoreError> {
        if !self.covers(origin.chat.id()) {
            return Ok(self.by_default(origin, None));
        }
        if let Some(text) = content.command("/main") {
            let starts_turn = !text.is_empty() || content.media.is_some();
            if starts_turn {
                marks::clear(changes, origin);
            } else {
                marks::set(changes, origin, &Mark::Leaving);
            }
            return Ok(Routed {
                text: Some(text.into()),
                starts_turn,
                ..self.by_default(origin, None)
            });
        }
        let follows = self.config.follow_unquoted;
        let fallback = match (marks::get(changes, origin).await?, &content.quote) {
            (Some(Mark::Leaving), _) => {
                marks::clear(changes, origin);
                None
            }
            (_, Some(quote)) => match self.enter(origin, &quote.id, changes.now).await {
                Ok(route) => {
                    if follows {
                        marks::set(changes, origin, &Mark::Following(quote.id.clone()));
                    }
                    return Ok(route.into());
                }
                Err(Fallback::Unknown) if quotes_self(origin, quote) => None,
                Err(fallback) => Some(fallback),
            },
            (Some(Mark::Following(id)), None) if follows => {
                match self.enter(origin, &id, changes.now).await {
                    Ok(route) => return Ok(route.into()),
                    Err(failure @ Fallback::Store(_)) => Some(failure),
                    Err(ended) => {
                        marks::clear(changes, origin);
                        Some(ended)
                    }
                }
            }
            _ => None,
        };
        Ok(self.by_default(origin, fallback))
    }

    fn by_default(&self, origin: &Origin<'_>, fallback: Option<Fallback>) -> Routed {
        Routed { fallback, ..self.resolver.resolve(origin).into() }
    }

    fn covers(&self, chat: &Address) -> bool {
        self.config.enabled && (chat.is_person() || (chat.is_group() && self.config.groups))
    }

    /// The router is always told the time, so this clock decides nothing.
    fn state(&self, account: &AccountId) -> State {
        State::new(Arc::clone(&self.state), Arc::new(SystemClock), account.clone())
    }

    async fn enter(
        &self,
        origin: &Origin<'_>,
        quoted: &MessageId,
        now: DateTime<Utc>,
    ) -> Result<Route, Fallback> {
        let binding = self.find(origin, quoted).await?.ok_or(Fallback::Unknown)?;
        if binding.is_expired(self.config.limits().unwrap_or_default(), now) {
            return Err(Fallback::Expired);
        }
        if !self.may_enter(origin, &binding) {
            return Err(Fallback::Forbidden);
        }
        if let Some(exists) = &self.session_exists
            && !exists(binding.session_key.clone()).await
        {
            return Err(Fallback::SessionMissing);
        }
        if !guarded(|| self.store.touch(&binding.key, now)).await? {
            return Err(Fallback::Unknown);
        }
        Ok(Route::new(binding.agent_id, binding.session_key, MatchedBy::ThreadBinding))
    }

    /// The message may have gone to one of the person's names, and the quote come from the other.
    async fn find(
        &self,
        origin: &Origin<'_>,
        quoted: &MessageId,
    ) -> Result<Option<ThreadBinding>, StoreError> {
        for chat in origin.chat.canonical_names() {
            let key =
                BindingKey { account_id: origin.account.clone(), chat, stanza_id: quoted.clone() };
            if let Some(binding) = guarded(|| self.store.get(&key)).await? {
                return Ok(Some(binding));
            }
        }
        Ok(None)
    }

    fn may_enter(&self, origin: &Origin<'_>, binding: &ThreadBinding) -> bool {
        if origin.from_owner || !self.resolver.is_private(&binding.session_key) {
            return true;
        }
        let agent = binding.session_key.agent().unwrap_or_else(|| binding.agent_id.clone());
        let own = self.resolver.resolve(&Origin { agent: Some(&agent), ..*origin });
        own.session_key == binding.session_key
    }
}

fn quotes_self(origin: &Origin<'_>, quote: &Quote) -> bool {
    !quote.is_ours && quote.author.as_ref().is_some_and(|author| origin.sender.is(author))
}

fn spawn_key(session: &SessionKey) -> Key {
    Key::global("spawn").text(session.as_str())
}

impl fmt::Debug for ThreadRouter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadRouter").field("config", &self.config).finish_non_exhaustive()
    }
}
