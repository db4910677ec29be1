//! The running channel as a whole: starting, reloading and stopping it, alone or as one of many nodes.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;

use super::{
    account::{Account, Role, STOP_DEADLINE},
    conductor::{self, Conductor},
    forwarding,
    health::AccountHealth,
    lifecycle::{self, SWEEP_INTERVAL},
    requests,
    shared::Shared,
    slots::{Slots, Transports},
};
use crate::{
    AccountId, Config, SendError, Sent, StoreError, StoreErrorKind,
    actions::{Refusal, RefusalReason},
    channel::ActionRequest,
    hooks::NoteCode,
    state::guarded,
    whatsapp::{ChannelError, records::boot},
};

pub(crate) struct Engine {
    pub(crate) shared: Arc<Shared>,
    slots: Arc<Slots>,
    /// Set on a store that several nodes share.
    conductor: Option<Arc<Conductor>>,
    reloading: async_lock::Mutex<()>,
}

impl Engine {
    pub(crate) fn new(shared: Shared, transports: Transports) -> Self {
        let shared = Arc::new(shared);
        // A simulation must never be handed a real account's lease, and swallow its sends.
        let cluster = shared.cluster.as_ref().filter(|_| !shared.parts.options.is_simulated);
        Self {
            conductor: cluster.map(|cluster| Arc::new(Conductor::new(cluster.join()))),
            slots: Arc::new(Slots::new(Arc::clone(&shared), transports)),
            reloading: async_lock::Mutex::default(),
            shared,
        }
    }

    /// Starts the accounts that have a transport. It fails only if every one of them does.
    pub(crate) async fn start(&self) -> Result<(), ChannelError> {
        let config = self.shared.config();
        config
            .warnings()
            .iter()
            .for_each(|warning| tracing::warn!("{}", crate::address::mask(warning)));
        boot::check_not_half_imported(&self.shared.state(config.default_account())).await?;
        match (&self.conductor, &self.shared.cluster) {
            (Some(conductor), _) => {
                self.spawn(conductor::run(Arc::clone(&self.slots), Arc::clone(conductor)))
            }
            (None, Some(cluster)) if !guarded(|| cluster.holders()).await?.is_empty() => {
                let problem = "a simulation cannot run on a database that live nodes are using";
                return Err(StoreError::new(StoreErrorKind::Locked, problem).into());
            }
            _ => {}
        }
        let results = self.start_all(&self.wanted(&config)).await;
        if !results.iter().any(Result::is_ok) {
            results.into_iter().collect::<Result<(), _>>()?;
        }
        self.spawn(purge_expired(Arc::clone(&self.slots)));
        Ok(())
    }

    pub(crate) async fn start_account(&self, id: &AccountId) -> Result<(), ChannelError> {
        if !self.shared.config().settings(id).enabled {
            return Err(ChannelError::Disabled(id.clone()));
        }
        self.start_all(std::slice::from_ref(id)).await.into_iter().collect()
    }

    pub(crate) async fn stop_account(&self, id: &AccountId, deadline: Duration) {
        // Asked first, because a handover that is under way would take the usual deadline.
        self.slots.get(id).into_iter().for_each(|account| account.request_stop(deadline));
        let _changing = self.slots.change(id).await;
        self.slots.stop(id, deadline).await;
        if let Some(conductor) = &self.conductor {
            conductor.forget(id).await;
        }
    }

    /// When this returns, none of the channel's tasks holds a store or a transport.
    pub(crate) async fn stop(&self, deadline: Duration) {
        join_all(self.started().iter().map(|id| self.stop_account(id, deadline))).await;
        self.abort();
        self.slots.tasks.idle().await;
        if let Some(conductor) = &self.conductor {
            conductor.leave().await;
        }
    }

    pub(crate) fn abort(&self) {
        self.slots.tasks.abort();
        self.slots.all().iter().for_each(|account| lifecycle::abort(account));
    }

    pub(crate) async fn reload(&self, config: Config) -> Result<(), ChannelError> {
        let _reloading = self.reloading.lock().await;
        let (started, before) = (self.started(), self.shared.config());
        started.iter().try_for_each(|id| config.check_account(id))?;
        let (was_wanted, wanted) = (self.wanted(&before), self.wanted(&config));
        let is_in = |ids: &[AccountId], id| ids.binary_search(id).is_ok();
        let mut to_start: Vec<_> =
            wanted.iter().filter(|id| !is_in(&was_wanted, id)).cloned().collect();
        let mut to_stop = Vec::new();
        for id in &started {
            let settings = config.settings(id);
            if !settings.enabled || (is_in(&was_wanted, id) && !is_in(&wanted, id)) {
                to_stop.push(id);
            } else if settings.auth_dir != before.settings(id).auth_dir {
                to_stop.push(id);
                to_start.push(id.clone());
            }
        }
        self.shared.set_config(Arc::new(config));
        // An account that is leaving keeps its old rules, since the new config may not mean it.
        let mut staying = self.slots.all();
        staying.retain(|account| to_stop.binary_search(&&account.state.account).is_err());
        staying.iter().for_each(|account| account.refresh_rules(None));
        for account in staying.iter().filter(|account| account.role != Role::Standby) {
            if let Err(error) = lifecycle::save_thread_limits(account).await {
                account.note(account.context(), NoteCode::StoreFailed, error).await;
            }
        }
        join_all(to_stop.iter().map(|id| self.stop_account(id, STOP_DEADLINE))).await;
        // Their failures are in the notes and in the health snapshot, as at the start.
        self.start_all(&to_start).await;
        Ok(())
    }

    /// Performs an action here, or has the node that holds its account do so.
    pub(crate) async fn perform(&self, request: ActionRequest) -> Result<Sent, SendError> {
        let id = request.account.clone().map_or_else(|| self.implied_account(), Ok)?;
        let here = self.account(&id);
        // A turn acts only where it runs. If its account has moved, it runs again there.
        let can_forward =
            request.turn.is_none() && self.conductor.as_ref().is_some_and(|it| it.wants(&id));
        let is_leaving =
            |account: &Arc<Account>| account.status.read(|status| status.is_stopping());
        match (here, &self.shared.cluster) {
            (here, Some(cluster)) if can_forward && here.as_ref().is_none_or(is_leaving) => {
                forwarding::forward(&self.shared, &**cluster, &id, request).await
            }
            (here, _) => requests::perform(&here.ok_or(SendError::NotRunning)?, request).await,
        }
    }

    /// The default account, or if there is no such account, the only one. A guess among several
    /// would write from the wrong number, so stopped and disabled accounts count too.
    fn implied_account(&self) -> Result<AccountId, Refusal> {
        let (config, Transports { given, factory }) =
            (self.shared.config(), &self.slots.transports);
        let default = config.default_account();
        if given.contains_key(default) || self.slots.has_tried(default) {
            return Ok(default.clone());
        }
        let mut ids = config.account_ids();
        // That is all that a config with no accounts gives, and it has no transport.
        if ids == [AccountId::default()] && factory.is_none() {
            ids.clear();
        }
        ids.extend(given.keys().cloned());
        ids.sort();
        ids.dedup();
        match ids.as_slice() {
            ids if ids.contains(default) => Ok(default.clone()),
            [only] => Ok(only.clone()),
            _ => Err(Refusal::new(
                RefusalReason::InvalidTarget,
                "there are several accounts: call `on_account`, or set `defaultAccount`",
            )),
        }
    }

    /// The account, if its lanes run here.
    pub(crate) fn account(&self, id: &AccountId) -> Option<Arc<Account>> {
        self.slots.get(id).filter(|account| account.role != Role::Standby)
    }

    /// The accounts that have been started and have not stopped, in order.
    pub(crate) fn started(&self) -> Vec<AccountId> {
        match &self.conductor {
            Some(conductor) => conductor.wanted(),
            None => self.slots.all().iter().map(|account| account.state.account.clone()).collect(),
        }
    }

    /// The account if it runs here. It neither starts nor stops while the guard is held.
    pub(crate) async fn hold(
        &self,
        id: &AccountId,
    ) -> (Option<Arc<Account>>, impl Sized + use<'_>) {
        let guard = self.slots.change(id).await;
        (self.account(id), guard)
    }

    pub(crate) fn health(&self) -> Vec<AccountHealth> {
        self.slots.health()
    }

    #[cfg(unix)]
    pub(crate) async fn note(&self, code: NoteCode, detail: &(impl ToString + Sync)) {
        self.slots.note(code, detail).await;
    }

    /// Runs one of the channel's own tasks, until the channel stops.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.slots.tasks.spawn(task);
    }

    async fn start_all(&self, ids: &[AccountId]) -> Vec<Result<(), ChannelError>> {
        if let Some(conductor) = &self.conductor {
            return conductor.want(&self.slots, ids).await;
        }
        let starts = ids.iter().map(|id| async move {
            let _changing = self.slots.change(id).await;
            self.slots.start(id, Role::Alone).await
        });
        join_all(starts).await
    }

    fn wanted(&self, config: &Config) -> Vec<AccountId> {
        let Transports { given, factory } = &self.slots.transports;
        let mut ids: Vec<_> = given.keys().cloned().collect();
        ids.extend(factory.iter().flat_map(|_| config.account_ids()));
        ids.sort();
        ids.dedup();
        ids.retain(|id| config.settings(id).enabled);
        ids
    }
}

async fn purge_expired(slots: Arc<Slots>) {
    let (store, clock) = (&slots.shared.parts.state, &slots.shared.parts.clock);
    loop {
        if let Err(error) = guarded(|| store.purge(clock.now())).await {
            slots.note(NoteCode::StoreFailed, &error).await;
        }
        clock.sleep(SWEEP_INTERVAL).await;
    }
}
