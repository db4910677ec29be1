//! The rules of reply-quote routing, over any binding store.

use std::{fmt, sync::Arc};

use chrono::{DateTime, Utc};

use super::{BindingKey, ThreadBinding, ThreadBindingStore, ThreadLimits};
use crate::{
    AccountId, MessageId, StoreError,
    config::ThreadConfig,
    hooks::NoteCode,
    message::{Content, Quote},
    routing::{MatchedBy, Origin, Route, SessionKeyResolver},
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
    resolver: Arc<dyn SessionKeyResolver>,
}

/// What [`ThreadRouter::route`] decided.
#[derive(Debug)]
#[non_exhaustive]
pub struct Routed {
    /// Where the message goes.
    pub route: Route,
    /// Why its quote was not followed, if that is worth a note.
    pub fallback: Option<Fallback>,
}

/// Why a quote took the default route.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fallback {
    /// No binding has that id in this account and chat.
    #[error("the quoted message is not bound to a session")]
    Unknown,
    /// The binding has reached its idle or age limit.
    #[error("the quoted message's binding has expired")]
    Expired,
    /// The session belongs to other chats.
    #[error("the quoted message came from a session that the sender may not enter")]
    Forbidden,
    /// The binding could not be read.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Fallback {
    /// The code of the note that reports it.
    #[must_use]
    pub fn code(&self) -> NoteCode {
        match self {
            Self::Unknown => NoteCode::BindingUnknown,
            Self::Expired => NoteCode::BindingExpired,
            Self::Forbidden => NoteCode::BindingForbidden,
            Self::Store(_) => NoteCode::BindingStoreFailed,
        }
    }
}

impl ThreadRouter {
    /// A router that follows `config`.
    pub fn new(
        config: ThreadConfig,
        store: impl ThreadBindingStore + 'static,
        resolver: impl SessionKeyResolver + 'static,
    ) -> Self {
        Self { config, store: Arc::new(store), resolver: Arc::new(resolver) }
    }

    /// Binds a message that a session sent, unless the config says not to. Repeating it is safe.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn record(&self, mut binding: ThreadBinding) -> Result<(), StoreError> {
        if !(self.config.spawn_sessions && self.covers(&binding.key.chat)) {
            return Ok(());
        }
        binding.key.chat = binding.key.chat.canonical();
        self.store.upsert(binding).await
    }

    /// Routes a message that has passed the access policy. A quote that is followed renews its
    /// binding. A store failure is a [`Fallback`], and never loses the message.
    pub async fn route(
        &self,
        origin: &Origin<'_>,
        content: &Content,
        now: DateTime<Utc>,
    ) -> Routed {
        let quote = content.quote.as_ref().filter(|_| self.covers(origin.chat.id()));
        let fallback = match quote {
            None => None,
            Some(quote) => match self.follow(origin, &quote.id, now).await {
                Ok(routed) => return routed,
                Err(Fallback::Unknown) if quotes_self(origin, quote) => None,
                Err(fallback) => Some(fallback),
            },
        };
        Routed { route: self.resolver.resolve(origin), fallback }
    }

    /// Removes an account's expired bindings, and counts them.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn sweep(&self, account: &AccountId, now: DateTime<Utc>) -> Result<u64, StoreError> {
        // With the feature off its limits are not the operator's, so they must not cost any data.
        if !self.config.enabled {
            return Ok(0);
        }
        self.store.prune(account, self.config.into(), now).await
    }

    fn covers(&self, chat: &crate::Address) -> bool {
        self.config.enabled && (chat.is_person() || (chat.is_group() && self.config.groups))
    }

    async fn follow(
        &self,
        origin: &Origin<'_>,
        quoted: &MessageId,
        now: DateTime<Utc>,
    ) -> Result<Routed, Fallback> {
        let binding = self.find(origin, quoted).await?.ok_or(Fallback::Unknown)?;
        if binding.is_expired(self.config.into(), now) {
            return Err(Fallback::Expired);
        }
        if !self.may_enter(origin, &binding) {
            return Err(Fallback::Forbidden);
        }
        if !self.store.touch(&binding.key, now).await? {
            return Err(Fallback::Unknown);
        }
        let route = Route::new(binding.agent_id, binding.session_key, MatchedBy::ThreadBinding);
        Ok(Routed { route, fallback: None })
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
            if let Some(binding) = self.store.get(&key).await? {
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

impl From<ThreadConfig> for ThreadLimits {
    fn from(config: ThreadConfig) -> Self {
        let limit = |duration: std::time::Duration| Some(duration).filter(|d| !d.is_zero());
        Self { idle: limit(config.idle), max_age: limit(config.max_age) }
    }
}

impl fmt::Debug for ThreadRouter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadRouter").field("config", &self.config).finish_non_exhaustive()
    }
}
