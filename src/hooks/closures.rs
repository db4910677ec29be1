//! The registry that takes async closures.

use std::{borrow::Cow, fmt, panic::Location, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::RwLock;

use super::{
    Event, Flow, HookContext, HookRegistry, Intercepted, Note, NoteCode, Watched,
    events::EVENT_KINDS,
};
use crate::{
    AccountId, BoxError,
    error::contain,
    runtime::{Clock, SystemClock, within},
};

/// A set of hook closures. Clones share the set, so hooks can be added and removed at any time.
///
/// Each call runs a clone of the closure, so keep state that must last in an `Arc`. Hooks run by
/// priority, high first, then in the order added. If an editing hook fails, panics or passes its
/// deadline, the action is blocked. A watcher that does so changes nothing. Both give a [`Note`].
///
/// ```
/// use wa_channel::hooks::{Flow, HookContext, Hooks, MessageSending};
///
/// let hooks = Hooks::new();
/// let signature = hooks.with_priority(-1).intercept(async |out: &mut MessageSending| {
///     if out.is_text() {
///         out.content.push_str(" (bot)");
///     }
///     Ok(Flow::Continue)
/// });
///
/// let mut out = MessageSending::new(HookContext::new("whatsapp", Default::default()), "Hi".into());
/// let flow = futures::executor::block_on(hooks.dispatch(&mut out));
/// assert_eq!((flow, out.content.as_str()), (Flow::Continue, "Hi (bot)"));
/// assert!(hooks.remove(signature));
/// ```
#[derive(Clone)]
pub struct Hooks {
    set: Arc<Set>,
    scope: Scope,
}

/// Identifies a hook, so that it can be removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HookId(u64);

struct Set {
    clock: Box<dyn Clock>,
    table: RwLock<Table>,
}

#[derive(Default)]
struct Table {
    added: u64,
    /// Replaced whole on a change, so that a dispatch holds no lock.
    by_event: [Option<Arc<[Hook]>>; EVENT_KINDS],
}

#[derive(Clone, Debug)]
struct Scope {
    channel: Option<Cow<'static, str>>,
    account: Option<AccountId>,
    priority: i32,
    deadline: Duration,
}

type Outcome = Result<Flow, BoxError>;
type Call = dyn for<'a> Fn(Event<'a>) -> BoxFuture<'a, Outcome> + Send + Sync;

#[derive(Clone)]
struct Hook {
    id: HookId,
    scope: Scope,
    added_at: &'static Location<'static>,
    call: Arc<Call>,
}

mod sealed {
    /// Says that a closure's future is `Send`, which `AsyncFn` cannot say on stable Rust.
    pub trait SendFn<A, R>: FnOnce(A) -> <Self as SendFn<A, R>>::Future {
        type Future: Future<Output = R> + Send;
    }

    impl<A, R, F: FnOnce(A) -> T, T: Future<Output = R> + Send> SendFn<A, R> for F {
        type Future = T;
    }
}
use sealed::SendFn;

impl Hooks {
    /// An empty set.
    #[must_use]
    pub fn new() -> Self {
        Self::with_clock(SystemClock)
    }

    /// An empty set whose deadlines follow `clock`.
    pub fn with_clock(clock: impl Clock + 'static) -> Self {
        let deadline = Duration::from_secs(15);
        Self {
            set: Arc::new(Set { clock: Box::new(clock), table: RwLock::default() }),
            scope: Scope { channel: None, account: None, priority: 0, deadline },
        }
    }

    /// Adds a hook that observes an event.
    #[track_caller]
    pub fn watch<E, F>(&self, hook: F) -> HookId
    where
        E: Watched,
        F: AsyncFn(&E) -> Result<(), BoxError> + Clone + Send + Sync + 'static,
        F: for<'a> SendFn<&'a E, Result<(), BoxError>>,
    {
        self.add(E::INDEX, move |event| {
            let running = E::from_event(event).map(hook.clone());
            Box::pin(async { running.ok_or("wrong event")?.await.map(|()| Flow::Continue) })
        })
    }

    /// Adds a hook that may edit or cancel an event. It sees the edits of those before it.
    #[track_caller]
    pub fn intercept<E, F>(&self, hook: F) -> HookId
    where
        E: Intercepted,
        F: AsyncFn(&mut E) -> Result<Flow, BoxError> + Clone + Send + Sync + 'static,
        F: for<'a> SendFn<&'a mut E, Result<Flow, BoxError>>,
    {
        self.add(E::INDEX, move |event| {
            let running = E::from_event(event).map(hook.clone());
            Box::pin(async { running.ok_or("wrong event")?.await })
        })
    }

    /// Runs the hooks for an event of your own making: `&event` if it is watched, and `&mut event`
    /// if it is intercepted.
    pub fn dispatch<'a>(&'a self, event: impl Into<Event<'a>>) -> BoxFuture<'a, Flow> {
        HookRegistry::dispatch(self, event.into())
    }

    /// Removes a hook, and says whether it was there.
    pub fn remove(&self, id: HookId) -> bool {
        let mut table = self.set.table.write();
        let mut lists = table.by_event.iter_mut().flatten();
        let Some(hooks) = lists.find(|hooks| hooks.iter().any(|hook| hook.id == id)) else {
            return false;
        };
        *hooks = hooks.iter().filter(|hook| hook.id != id).cloned().collect();
        true
    }

    /// The same set. Hooks added through the result run only for this channel.
    #[must_use]
    pub fn for_channel(&self, channel: impl Into<Cow<'static, str>>) -> Self {
        self.scoped(Scope { channel: Some(channel.into()), ..self.scope.clone() })
    }

    /// The same set. Hooks added through the result run only for this account.
    #[must_use]
    pub fn for_account(&self, account: AccountId) -> Self {
        self.scoped(Scope { account: Some(account), ..self.scope.clone() })
    }

    /// The same set. Hooks added through the result have this priority instead of 0.
    #[must_use]
    pub fn with_priority(&self, priority: i32) -> Self {
        self.scoped(Scope { priority, ..self.scope.clone() })
    }

    /// The same set. Hooks added through the result have this deadline instead of 15 seconds.
    #[must_use]
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        self.scoped(Scope { deadline, ..self.scope.clone() })
    }

    fn scoped(&self, scope: Scope) -> Self {
        Self { set: Arc::clone(&self.set), scope }
    }

    #[track_caller]
    fn add<C>(&self, index: usize, call: C) -> HookId
    where
        C: for<'a> Fn(Event<'a>) -> BoxFuture<'a, Outcome> + Send + Sync + 'static,
    {
        let mut table = self.set.table.write();
        table.added += 1;
        let (id, scope) = (HookId(table.added), self.scope.clone());
        let mut hooks = table.by_event[index].as_deref().unwrap_or_default().to_vec();
        let place = hooks.partition_point(|hook| hook.scope.priority >= scope.priority);
        hooks.insert(place, Hook { id, scope, added_at: Location::caller(), call: Arc::new(call) });
        table.by_event[index] = Some(hooks.into());
        id
    }

    async fn run(&self, hook: &Hook, event: Event<'_>) -> Outcome {
        let running = contain(async { (hook.call)(event).await });
        let deadline = hook.scope.deadline;
        let outcome = within(&*self.set.clock, deadline, running).await;
        outcome.unwrap_or_else(|| Err(format!("passed its deadline of {deadline:?}").into()))
    }
}

#[async_trait]
impl HookRegistry for Hooks {
    async fn dispatch(&self, mut event: Event<'_>) -> Flow {
        let hooks = self.set.table.read().by_event[event.index()].clone();
        for hook in hooks.as_deref().unwrap_or_default() {
            if !hook.scope.covers(event.context()) {
                continue;
            }
            let error = match self.run(hook, event.reborrow()).await {
                Ok(Flow::Continue) => continue,
                Ok(cancel) => return cancel,
                Err(error) => error,
            };
            tracing::warn!(event = event.name(), added_at = %hook.added_at, "a hook failed");
            let detail = format!("the {} hook added at {}: {error}", event.name(), hook.added_at);
            if !matches!(event, Event::Note(_)) {
                let note = Note::new(event.context().clone(), NoteCode::HookFailed, detail.clone());
                let _ = self.dispatch(&note).await;
            }
            if event.is_intercepted() {
                return Flow::Cancel(detail);
            }
        }
        Flow::Continue
    }
}

impl Scope {
    fn covers(&self, context: &HookContext) -> bool {
        self.channel.as_ref().is_none_or(|channel| *channel == context.channel)
            && self.account.as_ref().is_none_or(|account| *account == context.account)
    }
}

impl Default for Hooks {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").field("scope", &self.scope).finish_non_exhaustive()
    }
}
