//! The accounts of a running channel: starting, stopping and reloading them.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use futures::future::{BoxFuture, join_all};
use parking_lot::RwLock;

use super::{
    account::{Account, STOP_DEADLINE},
    health::AccountHealth,
    lifecycle::{self, SWEEP_INTERVAL},
    link,
    shared::{Shared, account_context},
    tasks::Tasks,
};
use crate::{
    AccountId, BoxError, Config, StoreError, TransportError, TransportErrorKind,
    error::contain,
    hooks::{LinkState, Note, NoteCode},
    runtime::unblock,
    sync::KeyedLock,
    whatsapp::{
        ChannelError, LockError, SocketLock,
        records::{boot, status},
        transport::WhatsAppTransport,
    },
};

/// What a transport factory is told about the account that is starting.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AccountSetup {
    /// The account.
    pub account: AccountId,
    /// Its `authDir`, which the channel has created and locked.
    pub auth_dir: Option<PathBuf>,
}

pub(crate) type TransportFactory = dyn Fn(AccountSetup) -> BoxFuture<'static, Result<Arc<dyn WhatsAppTransport>, BoxError>>
    + Send
    + Sync;

#[derive(Clone, Default)]
pub(crate) struct Transports {
    pub(crate) given: BTreeMap<AccountId, Arc<dyn WhatsAppTransport>>,
    pub(crate) factory: Option<Arc<TransportFactory>>,
}

pub(crate) struct Engine {
    pub(crate) shared: Arc<Shared>,
    transports: Transports,
    /// Holds accounts that have stopped too, and why those that could not start did not.
    accounts: RwLock<BTreeMap<AccountId, Result<Arc<Account>, String>>>,
    /// Keeps an account's starts and stops apart. `None` does the same for reloads.
    changing: KeyedLock<Option<AccountId>>,
    tasks: Tasks,
}

impl Engine {
    pub(crate) fn new(shared: Shared, transports: Transports) -> Self {
        Self {
            tasks: Tasks::new(Arc::clone(&shared.spawner)),
            shared: Arc::new(shared),
            transports,
            accounts: RwLock::default(),
            changing: KeyedLock::default(),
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
        let wanted = self.wanted(&config);
        let results = join_all(wanted.iter().map(|id| self.start_account(id))).await;
        if !results.iter().any(Result::is_ok) {
            results.into_iter().collect::<Result<(), _>>()?;
        }
        self.tasks.spawn(purge_expired(Arc::clone(&self.shared)));
        Ok(())
    }

    fn wanted(&self, config: &Config) -> Vec<AccountId> {
        let mut ids: Vec<_> = self.transports.given.keys().cloned().collect();
        ids.extend(self.transports.factory.iter().flat_map(|_| config.account_ids()));
        ids.sort();
        ids.dedup();
        ids.retain(|id| config.settings(id).enabled);
        ids
    }

    /// The account, if it is running.
    pub(crate) fn account(&self, id: &AccountId) -> Option<Arc<Account>> {
        let account = self.accounts.read().get(id)?.clone().ok()?;
        account.status.read(|status| !status.has_ended).then_some(account)
    }

    pub(crate) fn running(&self) -> Vec<Arc<Account>> {
        let ids: Vec<_> = self.accounts.read().keys().cloned().collect();
        ids.iter().filter_map(|id| self.account(id)).collect()
    }

    pub(crate) async fn start_account(&self, id: &AccountId) -> Result<(), ChannelError> {
        let _changing = self.changing.lock(Some(id.clone())).await;
        if let Some(account) = self.account(id) {
            if !account.status.read(|status| status.is_stopping()) {
                return Ok(());
            }
            account.status.until(|status| status.has_ended).await;
        }
        if !self.shared.config().settings(id).enabled {
            return Err(ChannelError::Disabled(id.clone()));
        }
        let result = self.launch(id).await;
        if let Err(error) = &result {
            tracing::warn!(account = %id, "the account did not start");
            self.accounts.write().insert(id.clone(), Err(error.to_string()));
            let note = Note::new(account_context(id), NoteCode::AccountFailed, error.to_string());
            self.shared.parts.hooks.watch(&note).await;
        }
        result
    }

    /// The lock comes first: no transport is built, let alone connected, without it.
    async fn launch(&self, id: &AccountId) -> Result<(), ChannelError> {
        let config = self.shared.config();
        let settings = config.settings(id);
        config.check_account(id)?;
        let lock =
            match settings.auth_dir.clone().filter(|_| !self.shared.parts.options.is_simulated) {
                Some(dir) => Some(self.lock(dir, id.clone()).await?),
                None => None,
            };
        let transport = self
            .transport(AccountSetup { account: id.clone(), auth_dir: settings.auth_dir })
            .await?;
        let state = self.shared.state(id);
        let boot = boot::begin(&state).await?;
        self.save_thread_limits(id).await?;
        let account = Arc::new(Account::new(Arc::clone(&self.shared), state, transport, boot));
        let backlog = lifecycle::recover(&account).await?;
        let connection = link::connect(&account).await;
        if let Some(cause) = connection.as_ref().err().filter(|error| !link::is_passing(error)) {
            let error = ChannelError::Connect { account: id.clone(), cause: cause.clone() };
            lifecycle::close_transport(&account).await;
            return Err(error);
        }
        self.accounts.write().insert(id.clone(), Ok(Arc::clone(&account)));
        // A reload during the connect would have missed this account.
        account.refresh_rules(None);
        let link = connection.as_ref().map(|connection| connection.state.clone()).ok();
        account.set_link(link.unwrap_or(LinkState::Connecting)).await;
        self.tasks.spawn(lifecycle::run(account, connection, backlog, lock));
        Ok(())
    }

    /// Leaves them for `threadbindings expire`.
    async fn save_thread_limits(&self, id: &AccountId) -> Result<(), StoreError> {
        let state = self.shared.state(id);
        let mut changes = state.changes();
        changes.put(
            status::thread_limits(&state),
            &self.shared.config().settings(id).threads.limits(),
        );
        changes.commit().await.map(drop)
    }

    /// The account if it is running. It neither starts nor stops while the guard is held.
    pub(crate) async fn hold(
        &self,
        id: &AccountId,
    ) -> (Option<Arc<Account>>, impl Sized + use<'_>) {
        let guard = self.changing.lock(Some(id.clone())).await;
        (self.account(id), guard)
    }

    #[cfg(unix)]
    pub(crate) async fn note(&self, code: NoteCode, detail: &(impl ToString + Sync)) {
        note(&self.shared, code, detail).await;
    }

    /// Runs one of the channel's own tasks, until the channel stops.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    async fn lock(&self, dir: PathBuf, account: AccountId) -> Result<SocketLock, LockError> {
        let path = dir.clone();
        let lock =
            unblock(&*self.shared.spawner, move || SocketLock::acquire(path, &account)).await;
        lock.map_err(|cause| LockError::Io { dir, cause })?
    }

    async fn transport(
        &self,
        setup: AccountSetup,
    ) -> Result<Arc<dyn WhatsAppTransport>, ChannelError> {
        let account = setup.account.clone();
        match (self.transports.given.get(&account), &self.transports.factory) {
            (Some(transport), _) => Ok(Arc::clone(transport)),
            (None, Some(factory)) => {
                let built = contain(async { factory(setup).await }).await;
                built.map_err(|cause| ChannelError::Factory { account, cause })
            }
            (None, None) => Err(ChannelError::NoTransport(account)),
        }
    }

    pub(crate) async fn stop_account(&self, id: &AccountId, deadline: Duration) {
        let _changing = self.changing.lock(Some(id.clone())).await;
        if let Some(account) = self.account(id) {
            account.request_stop(deadline);
            account.status.until(|status| status.has_ended).await;
        }
    }

    /// When this returns, none of the channel's tasks holds a store or a transport.
    pub(crate) async fn stop(&self, deadline: Duration) {
        let running = self.running();
        join_all(running.iter().map(|account| self.stop_account(&account.state.account, deadline)))
            .await;
        self.abort();
        self.tasks.idle().await;
    }

    pub(crate) fn abort(&self) {
        self.tasks.abort();
        self.running().iter().for_each(|account| lifecycle::abort(account));
    }

    pub(crate) async fn reload(&self, config: Config) -> Result<(), ChannelError> {
        let _reloading = self.changing.lock(None).await;
        let (running, before) = (self.running(), self.shared.config());
        running.iter().try_for_each(|account| config.check_account(&account.state.account))?;
        let (was_wanted, wanted) = (self.wanted(&before), self.wanted(&config));
        let mut to_start: Vec<_> =
            wanted.iter().filter(|id| was_wanted.binary_search(id).is_err()).collect();
        let mut to_stop = Vec::new();
        for id in running.iter().map(|account| &account.state.account) {
            let settings = config.settings(id);
            let is_unlisted =
                was_wanted.binary_search(id).is_ok() && wanted.binary_search(id).is_err();
            if is_unlisted || !settings.enabled {
                to_stop.push(id);
            } else if settings.auth_dir != before.settings(id).auth_dir {
                to_stop.push(id);
                to_start.push(id);
            }
        }
        self.shared.set_config(Arc::new(config));
        // An account that is leaving keeps its old rules, since the new config may not mean it.
        let leaving: foldhash::HashSet<_> = to_stop.iter().copied().collect();
        for account in
            self.running().iter().filter(|account| !leaving.contains(&account.state.account))
        {
            account.refresh_rules(None);
            if let Err(error) = self.save_thread_limits(&account.state.account).await {
                account.note(account.context(), NoteCode::StoreFailed, error).await;
            }
        }
        join_all(to_stop.iter().map(|id| self.stop_account(id, STOP_DEADLINE))).await;
        // Their failures are in the notes and in the health snapshot, as at the start.
        join_all(to_start.iter().map(|id| self.start_account(id))).await;
        Ok(())
    }

    pub(crate) fn health(&self) -> Vec<AccountHealth> {
        let accounts = self.accounts.read();
        let health = accounts.iter().map(|(id, account)| match account {
            Ok(account) => AccountHealth::of(account),
            Err(error) => {
                let cause = TransportError::new(TransportErrorKind::Permanent, error);
                AccountHealth::idle(id.clone(), LinkState::Stopped(Some(cause)))
            }
        });
        health.collect()
    }
}

async fn purge_expired(shared: Arc<Shared>) {
    let (store, clock) = (&shared.parts.state, &shared.parts.clock);
    loop {
        if let Err(error) = store.purge(clock.now()).await {
            note(&shared, NoteCode::StoreFailed, &error).await;
        }
        clock.sleep(SWEEP_INTERVAL).await;
    }
}

/// A note that concerns no account in particular is told under the default one.
async fn note(shared: &Shared, code: NoteCode, detail: &(impl ToString + Sync)) {
    let context = account_context(shared.config().default_account());
    shared.parts.hooks.watch(&Note::new(context, code, detail.to_string())).await;
}
