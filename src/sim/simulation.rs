//! A channel's whole surroundings, under the test's control.

use std::{
    collections::BTreeMap,
    fmt,
    pin::pin,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use super::{
    ManualClock, SimulatedTransport, StoreFault,
    activity::{Activity, TrackingSpawner},
    store::SimulatedStore,
};
use crate::{
    AccountId, ChannelBuilder, ThreadBindingStore, WhatsAppChannel,
    runtime::{Clock, Spawner, ambient_spawner, later, unless},
    store::StateStore,
    whatsapp::{AccountSetup, ChannelError},
};

/// A manual clock and a simulated transport for each account, which outlive the channels that run
/// on them. Clones are the same simulation.
#[derive(Clone)]
pub struct Simulation {
    clock: ManualClock,
    spawner: TrackingSpawner,
    transports: Arc<Mutex<BTreeMap<AccountId, SimulatedTransport>>>,
    sends_numbered: Arc<AtomicU64>,
    store_fault: Arc<Mutex<Option<StoreFault>>>,
}

impl Simulation {
    /// A simulation on the current tokio runtime, whose clock stands at the present.
    ///
    /// # Errors
    /// If there is no such runtime. Use [`on`](Self::on) then.
    pub fn new() -> Result<Self, ChannelError> {
        Self::starting_at(Utc::now())
    }

    /// As [`new`](Self::new), with the clock at `start`.
    ///
    /// # Errors
    /// If there is no tokio runtime.
    pub fn starting_at(start: DateTime<Utc>) -> Result<Self, ChannelError> {
        let missing =
            || ChannelError::Setup("there is no tokio runtime: use `Simulation::on`".into());
        Ok(Self::with(ambient_spawner().ok_or_else(missing)?, start))
    }

    /// A simulation on any executor, with the clock at `start`.
    ///
    /// ```
    /// use wa_channel::{chrono::Utc, sim::Simulation};
    /// # use futures::executor::block_on;
    ///
    /// let sim = Simulation::on(|task| drop(std::thread::spawn(|| block_on(task))), Utc::now());
    /// ```
    pub fn on(spawner: impl Spawner + 'static, start: DateTime<Utc>) -> Self {
        Self::with(Arc::new(spawner), start)
    }

    fn with(inner: Arc<dyn Spawner>, start: DateTime<Utc>) -> Self {
        Self {
            clock: ManualClock::at(start),
            spawner: TrackingSpawner { activity: Activity::default(), inner },
            transports: Arc::default(),
            sends_numbered: Arc::default(),
            store_fault: Arc::default(),
        }
    }

    /// A builder that has this simulation's clock and transports, and `store`. Its channel leaves
    /// `authDir` alone, so it can run on the config of a live host.
    pub fn channel(&self, store: impl StateStore + ThreadBindingStore + 'static) -> ChannelBuilder {
        let (activity, fault) = (self.spawner.activity.clone(), Arc::clone(&self.store_fault));
        let simulation = self.clone();
        WhatsAppChannel::builder()
            .simulated()
            .store(SimulatedStore { inner: store, activity, fault })
            .clock(self.clock.clone())
            .spawner(self.spawner.clone())
            .transport_factory(async move |setup: AccountSetup| {
                Ok(simulation.transport(&setup.account))
            })
    }

    /// The transport of an account. Sends are numbered across all accounts.
    #[must_use]
    pub fn transport(&self, account: &AccountId) -> SimulatedTransport {
        let new = || SimulatedTransport::numbered_by(Arc::clone(&self.sends_numbered));
        self.transports.lock().entry(account.clone()).or_insert_with(new).clone()
    }

    /// The clock.
    #[must_use]
    pub fn clock(&self) -> &ManualClock {
        &self.clock
    }

    /// Makes the store fail in this way, or with `None` work again.
    pub fn fail_store(&self, fault: Option<StoreFault>) {
        *self.store_fault.lock() = fault;
    }

    /// Runs `task` beside the channel, as one that [`settle`](Self::settle) waits for.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawner.spawn(Box::pin(task));
    }

    /// Waits until the channel can do no more without a message or more time.
    ///
    /// An agent or hook that is waiting on anything else, such as a network, counts as settled.
    pub async fn settle(&self) {
        self.spawner.activity.quiet().await;
    }

    /// Lets `duration` pass, and everything happen that is due in it, each at its own time.
    pub async fn advance(&self, duration: Duration) {
        let end = later(self.clock.now(), duration);
        self.settle().await;
        while self.clock.now() < end {
            self.clock.advance_to(self.clock.next_wake().map_or(end, |next| next.min(end)));
            self.settle().await;
        }
    }

    /// Runs `work`, letting as much time pass as it needs.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(self.spawner.activity.track(work));
        loop {
            if let Some(output) = unless(self.settle(), work.as_mut()).await {
                return output;
            }
            match self.clock.next_wake() {
                Some(next) => self.clock.advance_to(next),
                None => return work.await,
            }
        }
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation").field("now", &self.clock.now()).finish_non_exhaustive()
    }
}
