//! One running account: its state, and the means that all of its tasks use.

use std::{
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use chrono::{DateTime, Utc};
use futures::channel::oneshot;
use parking_lot::{Mutex, RwLock};
use tracing::Span;

use super::{
    loop_guard::Answers,
    pacing::Pacer,
    shared::{Shared, account_context},
    tasks::Tasks,
};
use crate::{
    Address, AddressKind, Peer, StoreError, TransportError, TransportErrorKind,
    actions::{SendError, Sent},
    error::contain,
    hooks::{self, DropReason, HookContext, LinkChanged, LinkState, Note, NoteCode},
    runtime::{Clock, backoff, within},
    state::{Batch, Lease},
    sync::{KeyedLock, Watched},
    whatsapp::rules::Rules,
    whatsapp::{
        extension::{AccountView, Ledger},
        records::{
            Changes, State,
            boot::Boot,
            contacts::{self, Contact},
            control,
            inbox::INBOX,
            outbox::OUTBOX,
            queue::{Cursor, Queue, Row, Sequence},
        },
        transport::{Capabilities, WhatsAppTransport},
    },
};

/// How long a stop waits for the work in hand, unless the host says otherwise.
pub(crate) const STOP_DEADLINE: Duration = Duration::from_secs(30);
const LONGEST_STORE_BACKOFF: Duration = Duration::from_secs(30);
/// Past this many queued rows, a turn or a send starts a trace of its own.
const MAX_SPANS: usize = 4096;

pub(crate) struct Account {
    pub(crate) shared: Arc<Shared>,
    pub(crate) state: State,
    pub(super) transport: Arc<dyn WhatsAppTransport>,
    pub(super) capabilities: Capabilities,
    pub(super) boot: Boot,
    pub(super) role: Role,
    /// The spans of queued rows, so that a message's turn and sends are traced with it.
    spans: Mutex<foldhash::HashMap<u64, Span>>,
    pub(super) sequence: Arc<Sequence>,
    pub(super) inbox: Queue,
    pub(super) outbox: Queue,
    pub(super) tasks: Tasks,
    pub(super) status: Watched<Status>,
    pub(super) vitals: Mutex<Vitals>,
    pub(super) running_turns: AtomicUsize,
    /// Lanes of the inbox whose next job is not due yet.
    pub(super) resting_lanes: AtomicUsize,
    pub(super) sending: Sending,
    pub(super) answers: Answers,
    /// How many workers each lane of the inbox has, so that a job can wait behind a session's turns.
    pub(super) workers: Watched<foldhash::HashMap<Arc<str>, usize>>,
    ledger_lock: Arc<async_lock::Mutex<()>>,
    rules: RwLock<Arc<Rules>>,
}

/// What this node is to an account.
#[derive(Clone)]
pub(super) enum Role {
    /// The only one that uses the store.
    Alone,
    /// The one that runs it, among several.
    Holder(Arc<dyn Lease>),
    /// It only stores what arrives, for the holder.
    Standby,
}

impl PartialEq for Role {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Holder(one), Self::Holder(other)) => Arc::ptr_eq(one, other),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

pub(super) struct Status {
    pub(super) link: LinkState,
    /// How many times the link has come up.
    pub(super) connections: u64,
    /// Set once the account is to stop: how long its work may take.
    pub(super) stop_within: Option<Duration>,
    pub(super) has_ended: bool,
}

impl Status {
    pub(super) fn is_connected(&self) -> bool {
        self.link == LinkState::Connected
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stop_within.is_some()
    }

    /// Nothing more will be sent in this run.
    pub(super) fn is_stranded(&self) -> bool {
        self.is_stopping() && !self.is_connected()
    }
}

#[derive(Default)]
pub(super) struct Vitals {
    pub(super) last_inbound: Option<DateTime<Utc>>,
    pub(super) store_error: Option<String>,
    pub(super) first_contacts_held_until: Option<DateTime<Utc>>,
}

/// What the callers and the workers of the outbox share.
#[derive(Default)]
pub(super) struct Sending {
    pub(super) waiters: Mutex<foldhash::HashMap<u64, oneshot::Sender<Result<Sent, SendError>>>>,
    /// Counts finished sends, for callers who wait on a repeated idempotency key.
    pub(super) finished: Watched<u64>,
    pub(super) pacer: Pacer,
    /// Held for a chat while a send's id is not known yet, so that its echo can wait for it.
    pub(super) awaiting_id: KeyedLock<Address>,
    pub(super) receipts: async_lock::Mutex<()>,
    pub(super) first_contacts: async_lock::Mutex<()>,
}

impl Account {
    pub(super) fn new(
        shared: Arc<Shared>,
        state: State,
        transport: Arc<dyn WhatsAppTransport>,
        boot: Boot,
        role: Role,
    ) -> Arc<Self> {
        let rules = RwLock::new(Arc::new(shared.rules(&state.account)));
        let sequence = Arc::new(Sequence::for_boot(boot.count));
        let link = LinkState::Connecting;
        Arc::new_cyclic(|own| {
            let state = state.with_salvage(own.clone());
            Self {
                rules,
                capabilities: transport.capabilities(),
                inbox: Queue::new(state.clone(), INBOX, Arc::clone(&sequence)),
                outbox: Queue::new(state.clone(), OUTBOX, Arc::clone(&sequence)),
                tasks: Tasks::new(Arc::clone(&shared.spawner)),
                status: Watched::new(Status {
                    link,
                    connections: 0,
                    stop_within: None,
                    has_ended: false,
                }),
                vitals: Mutex::default(),
                running_turns: AtomicUsize::new(0),
                resting_lanes: AtomicUsize::new(0),
                sending: Sending::default(),
                answers: Answers::default(),
                workers: Watched::default(),
                ledger_lock: Arc::default(),
                shared,
                state,
                transport,
                boot,
                role,
                spans: Mutex::default(),
                sequence,
            }
        })
    }

    pub(crate) fn rules(&self) -> Arc<Rules> {
        Arc::clone(&self.rules.read())
    }

    /// Compiles the current config again, with `me` as the linked number if it is given.
    pub(super) fn refresh_rules(&self, me: Option<Peer>) {
        let mut current = self.rules.write();
        let mut rules = self.shared.rules(&self.state.account);
        if let Some(me) = me.or_else(|| current.policy.me().cloned()) {
            // The number first, so that our own session key is the same whichever name came first.
            let hidden = me.names().find(|name| name.kind() != AddressKind::Phone).cloned();
            let me = match (me.phone(), hidden) {
                (Some(phone), Some(hidden)) => Peer::from(phone.clone()).also_known_as(hidden),
                _ => me,
            };
            rules.policy = rules.policy.linked_as(me);
        }
        *current = Arc::new(rules);
    }

    pub(crate) fn clock(&self) -> &dyn Clock {
        &*self.state.clock
    }

    pub(crate) fn context(&self) -> HookContext {
        account_context(&self.state.account)
    }

    /// The person or group at `address`, under every name that is known.
    pub(crate) async fn contact(
        &self,
        rules: &Rules,
        changes: &Changes<'_>,
        address: &Address,
    ) -> Result<Contact, StoreError> {
        match rules.policy.me().filter(|me| me.is(address)) {
            Some(me) => Ok(Contact { peer: me.clone(), is_keyed: true }),
            None => contacts::find(changes, address).await,
        }
    }

    pub(super) fn view<'a>(&'a self, rules: &'a Rules) -> AccountView<'a> {
        AccountView { id: &self.state.account, rules, max_text: self.capabilities.max_text }
    }

    /// Opens a ledger, once no other is open.
    pub(crate) async fn ledger<'a>(&'a self, extension: &'a str) -> Ledger<'a> {
        let lock = self.ledger_lock.lock_arc().await;
        Ledger::new(self.state.changes(), extension, Some(lock))
    }

    pub(super) fn diverts_strangers(&self, rules: &Rules) -> bool {
        self.shared
            .parts
            .extensions
            .iter()
            .any(|extension| extension.takes_strangers(&self.view(rules)))
    }

    /// Whether `person` may write to the agent directly, with pairing taken into account.
    pub(super) async fn check_person(
        &self,
        rules: &Rules,
        changes: &Changes<'_>,
        person: &Peer,
    ) -> Result<Result<(), DropReason>, StoreError> {
        let verdict = rules.policy.check_person(person);
        let could_be_paired = verdict == Err(DropReason::Pairing) && !self.diverts_strangers(rules);
        Ok(if could_be_paired && control::is_approved(changes, person).await? {
            Ok(())
        } else {
            verdict
        })
    }

    /// Tells the watchers of `event`, without waiting for slow ones.
    pub(crate) async fn emit(&self, event: impl hooks::Watched) {
        let hooks = self.shared.parts.hooks.clone();
        self.tasks.start(async move { hooks.watch(&event).await }).await;
    }

    pub(crate) async fn note(&self, context: HookContext, code: NoteCode, detail: impl ToString) {
        // The detail may hold numbers or text, so only the host's own hooks get it.
        tracing::info!(account = %self.state.account, %code, "note");
        self.emit(Note::new(context, code, detail.to_string())).await;
    }

    pub(super) async fn set_link(&self, link: LinkState) {
        let changed = self.status.update(|status| {
            // A stop is final for this run, whatever the transport still says.
            let changed = status.link != link && !matches!(status.link, LinkState::Stopped(_));
            if changed {
                status.link = link.clone();
                status.connections += u64::from(status.is_connected());
            }
            changed
        });
        if changed {
            self.emit(LinkChanged::new(self.context(), link)).await;
        }
    }

    pub(super) fn request_stop(&self, within: Duration) {
        self.status.update(|status| status.stop_within = status.stop_within.or(Some(within)));
    }

    /// Stops the account for something that only a person can mend.
    pub(super) async fn give_up(&self, cause: TransportError) {
        tracing::warn!(account = %self.state.account, kind = ?cause.kind, "the account stopped");
        self.request_stop(STOP_DEADLINE);
        self.set_link(LinkState::Stopped(Some(cause))).await;
    }

    /// Runs one of the account's tasks, and reports it if the host's code panics in it.
    pub(super) fn spawn<T>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> T)
    where
        T: Future<Output = ()> + Send + 'static,
    {
        // Boxed first, or each future around it would hold a copy of its many kilobytes.
        let (account, task) = (Arc::clone(self), Box::pin(task(Arc::clone(self))));
        self.tasks.spawn(async move { account.guard(task).await });
    }

    pub(super) async fn guard(&self, work: impl Future<Output = ()>) {
        let outcome = contain(async {
            work.await;
            Ok(())
        });
        if let Err(panic) = outcome.await {
            self.note(self.context(), NoteCode::TaskPanicked, panic).await;
        }
    }

    /// Whether another node may have the account by now.
    pub(super) fn has_lost_lease(&self) -> bool {
        matches!(&self.role, Role::Holder(lease) if !lease.is_held())
    }

    pub(super) fn keep_span(&self, row: u64, span: Span) {
        if !span.is_disabled() {
            let mut spans = self.spans.lock();
            if spans.len() < MAX_SPANS {
                spans.insert(row, span);
            }
        }
    }

    pub(super) fn take_span(&self, row: u64) -> Option<Span> {
        self.spans.lock().remove(&row)
    }

    /// Calls the transport. A panic in it, or no answer in time, is an error of the kind `doubt`.
    pub(super) async fn call_transport<T>(
        &self,
        limit: Duration,
        doubt: TransportErrorKind,
        call: impl Future<Output = Result<T, TransportError>>,
    ) -> Result<T, TransportError> {
        match within(self.clock(), limit, contain(async { Ok(call.await) })).await {
            Some(Ok(result)) => result,
            Some(Err(panic)) => Err(TransportError::new(doubt, format!("the transport {panic}"))),
            None => Err(TransportError::new(doubt, format!("no answer in {limit:?}"))),
        }
    }

    /// Repeats a store operation until it works, telling the host of each failure. Whatever waits on
    /// it stays unacknowledged and in order meanwhile.
    pub(crate) async fn persist<T, F>(&self, mut operation: impl FnMut() -> F) -> T
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut failures = 0;
        loop {
            match operation().await {
                Ok(value) if failures == 0 => return value,
                Ok(value) => {
                    self.vitals.lock().store_error = None;
                    return value;
                }
                Err(error) => {
                    failures += 1;
                    // Boxed, so that the usual path does not carry this one's state.
                    Box::pin(self.wait_out(error, failures)).await;
                }
            }
        }
    }

    async fn wait_out(&self, error: StoreError, failures: u32) {
        tracing::error!(account = %self.state.account, kind = ?error.kind(), "the store failed");
        self.vitals.lock().store_error = Some(error.to_string());
        self.note(self.context(), NoteCode::StoreFailed, error).await;
        self.clock().sleep(backoff(failures, LONGEST_STORE_BACKOFF)).await;
    }

    /// Commits what `write` stages, however many tries it takes.
    pub(crate) async fn save(
        &self,
        durability: Durability,
        write: impl Fn(&mut Changes<'_>) + Sync,
    ) {
        self.persist(|| async {
            let mut changes = self.state.changes();
            write(&mut changes);
            let relaxed = durability == Durability::Soon;
            self.state.store.commit(Batch { relaxed, ..changes.into_batch() }).await
        })
        .await;
    }

    /// The next rows of a lane and the bound that was seen, or `None` once the lane is given up.
    pub(super) async fn next_rows<T: serde::de::DeserializeOwned>(
        &self,
        queue: &Queue,
        cursor: &Cursor,
        limit: usize,
    ) -> Option<(Vec<Row<T>>, u64)> {
        loop {
            let (rows, bound) = self.persist(|| queue.peek(cursor, limit)).await;
            if !rows.is_empty() {
                return Some((rows, bound));
            }
            if queue.retire(cursor, bound) {
                return None;
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    /// Synced before the call returns.
    Now,
    /// Synced with the next commit, or within moments.
    Soon,
}
