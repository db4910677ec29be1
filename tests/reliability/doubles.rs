//! A store and a transport that take their time, as real ones do.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::{sync::RwLock, task::yield_now};
use wa_channel::{
    AccountId, Address, MessageId, StoreError, ThreadBindingStore, TransportError,
    WhatsAppTransport, async_trait,
    bindings::{BindingKey, ThreadBinding, ThreadLimits},
    runtime::Clock,
    sim::{ManualClock, SimulatedTransport, Simulation},
    store::{Batch, Entry, MemoryStore, StateStore},
    whatsapp::transport::{ByteStream, Capabilities, Connection, Outgoing, Signal},
};

/// Lets other tasks run on both sides of each write, and shows a write before it returns.
#[derive(Clone, Default)]
pub(crate) struct Disk {
    memory: MemoryStore,
    /// While a test holds this for writing, no commit returns.
    pub(crate) sync: Arc<RwLock<()>>,
    pub(crate) commits: Arc<Mutex<usize>>,
    pub(crate) bug: Bug,
}

/// Panics once, after as many calls as it has been told to let pass.
#[derive(Clone, Default)]
pub(crate) struct Bug(Arc<Mutex<Option<usize>>>);

impl Bug {
    pub(crate) fn strike_after(&self, calls: usize) {
        *self.0.lock() = Some(calls);
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.0.lock().is_some()
    }

    fn pass(&self) {
        let mut calls = self.0.lock();
        let left = calls.take();
        *calls = left.and_then(|left| left.checked_sub(1));
        assert_ne!(left, Some(0), "the host's code has a bug");
    }
}

async fn unhurried<T>(write: impl Future<Output = T>) -> T {
    let_others_run().await;
    let result = write.await;
    let_others_run().await;
    result
}

/// Tokio's own yield wakes late, and the simulation would take the wait for idleness.
async fn let_others_run() {
    let mut yielding = std::pin::pin!(yield_now());
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        yielding.as_mut().poll(context)
    })
    .await;
}

#[async_trait]
impl StateStore for Disk {
    async fn read(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        self.bug.pass();
        self.memory.read(key).await
    }

    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Entry)>, StoreError> {
        self.bug.pass();
        self.memory.scan(prefix, after, limit).await
    }

    async fn commit(&self, batch: Batch) -> Result<bool, StoreError> {
        self.bug.pass();
        *self.commits.lock() += 1;
        let applied = unhurried(self.memory.commit(batch)).await;
        drop(self.sync.read().await);
        self.bug.pass();
        applied
    }

    async fn purge(&self, now: DateTime<Utc>) -> Result<u64, StoreError> {
        self.memory.purge(now).await
    }
}

#[async_trait]
impl ThreadBindingStore for Disk {
    async fn upsert(&self, binding: ThreadBinding) -> Result<(), StoreError> {
        self.bug.pass();
        unhurried(self.memory.upsert(binding)).await
    }

    async fn get(&self, key: &BindingKey) -> Result<Option<ThreadBinding>, StoreError> {
        self.memory.get(key).await
    }

    async fn touch(&self, key: &BindingKey, at: DateTime<Utc>) -> Result<bool, StoreError> {
        self.memory.touch(key, at).await
    }

    async fn remove(&self, key: &BindingKey) -> Result<bool, StoreError> {
        self.memory.remove(key).await
    }

    async fn list(
        &self,
        account: Option<&AccountId>,
        after: Option<&BindingKey>,
        limit: usize,
    ) -> Result<Vec<ThreadBinding>, StoreError> {
        self.memory.list(account, after, limit).await
    }

    async fn prune(
        &self,
        account: &AccountId,
        limits: ThreadLimits,
        now: DateTime<Utc>,
    ) -> Result<u64, StoreError> {
        self.memory.prune(account, limits, now).await
    }
}

/// Who picks the id of a message that we send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ids {
    Ours,
    Servers,
}

impl Ids {
    pub(crate) fn for_seed(seed: u64) -> Self {
        if seed.is_multiple_of(2) { Self::Ours } else { Self::Servers }
    }
}

/// The default account's simulated transport, with ids that no other process repeats.
#[derive(Clone)]
pub(crate) struct Line {
    phone: SimulatedTransport,
    clock: ManualClock,
    ids: Ids,
    /// How long a send's answer, and a close, take.
    pub(crate) latency: Arc<Mutex<Duration>>,
    pub(crate) lookup_fault: Arc<Mutex<Option<TransportError>>>,
    pub(crate) bug: Bug,
}

impl Line {
    pub(crate) fn new(sim: &Simulation, ids: Ids) -> Self {
        let (phone, clock) = (sim.transport(&AccountId::default()), sim.clock().clone());
        Self {
            phone,
            clock,
            ids,
            latency: Arc::default(),
            lookup_fault: Arc::default(),
            bug: Bug::default(),
        }
    }

    async fn lag(&self) {
        let latency = *self.latency.lock();
        self.clock.sleep(latency).await;
    }
}

fn fresh_id() -> Option<MessageId> {
    format!("OUT{:X}", fastrand::u64(..)).parse().ok()
}

#[async_trait]
impl WhatsAppTransport for Line {
    async fn connect(&self) -> Result<Connection, TransportError> {
        self.phone.connect().await
    }

    async fn send(&self, mut message: Outgoing) -> Result<MessageId, TransportError> {
        message.id = message.id.or_else(fresh_id);
        let answer = self.phone.send(message).await;
        self.lag().await;
        answer
    }

    fn capabilities(&self) -> Capabilities {
        self.phone.capabilities()
    }

    fn new_message_id(&self) -> Option<MessageId> {
        self.bug.pass();
        fresh_id().filter(|_| self.ids == Ids::Ours)
    }

    fn id_token(&self, _: &MessageId) -> Option<MessageId> {
        self.bug.pass();
        None
    }

    async fn signal(&self, signal: Signal) -> Result<(), TransportError> {
        self.phone.signal(signal).await
    }

    async fn download(&self, handle: &str) -> Result<ByteStream, TransportError> {
        self.phone.download(handle).await
    }

    async fn look_up(&self, number: &Address) -> Result<Option<Address>, TransportError> {
        self.lookup_fault.lock().take().map_or(Ok(()), Err)?;
        self.phone.look_up(number).await
    }

    async fn close(&self) {
        self.lag().await;
    }
}
