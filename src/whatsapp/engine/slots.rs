//! The accounts of a running channel, and how one starts and stops.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::RwLock;

use super::{
    account::{Account, Role},
    health::AccountHealth,
    lifecycle::{self, Backlog},
    link,
    shared::{Shared, account_context},
    tasks::Tasks,
};
use crate::{
    AccountId, BoxError, StoreError, StoreErrorKind, TransportError, TransportErrorKind,
    error::contain,
    hooks::{LinkState, Note, NoteCode},
    runtime::{unblock, unless},
    state::Guarded,
    sync::KeyedLock,
    whatsapp::{
        ChannelError, LockError, SocketLock,
        records::boot::{self, Boot},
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

pub(super) struct Slots {
    pub(super) shared: Arc<Shared>,
    pub(super) transports: Transports,
    pub(super) tasks: Tasks,
    slots: RwLock<BTreeMap<AccountId, Slot>>,
    changing: KeyedLock<AccountId>,
}

enum Slot {
    /// It may have stopped since.
    Started(Arc<Account>),
    /// Its socket is the holder's alone, so this node has nothing to run.
    Elsewhere,
    Failed(String),
}

impl Slots {
    pub(super) fn new(shared: Arc<Shared>, transports: Transports) -> Self {
        let tasks = Tasks::new(Arc::clone(&shared.spawner));
        Self { shared, transports, tasks, slots: RwLock::default(), changing: KeyedLock::default() }
    }

    /// The account in whichever role, unless it has stopped.
    pub(super) fn get(&self, id: &AccountId) -> Option<Arc<Account>> {
        match self.slots.read().get(id)? {
            Slot::Started(account) if account.status.read(|status| !status.has_ended) => {
                Some(Arc::clone(account))
            }
            _ => None,
        }
    }

    /// Whether the account has been started in this run, with whatever result.
    pub(super) fn has_tried(&self, id: &AccountId) -> bool {
        self.slots.read().contains_key(id)
    }

    pub(super) fn all(&self) -> Vec<Arc<Account>> {
        let ids: Vec<_> = self.slots.read().keys().cloned().collect();
        ids.iter().filter_map(|id| self.get(id)).collect()
    }

    /// Keeps others from starting or stopping the account. Hold it around [`start`](Self::start) and
    /// [`stop`](Self::stop).
    pub(super) async fn change(&self, id: &AccountId) -> impl Sized + use<'_> {
        self.changing.lock(id.clone()).await
    }

    pub(super) async fn start(&self, id: &AccountId, role: Role) -> Result<(), ChannelError> {
        if let Some(account) = self.get(id) {
            if !account.status.read(|status| status.is_stopping()) {
                return Ok(());
            }
            account.status.until(|status| status.has_ended).await;
        }
        let result = self.launch(id, role).await;
        if let Err(error) = &result {
            tracing::warn!(account = %id, "the account did not start");
            self.slots.write().insert(id.clone(), Slot::Failed(error.to_string()));
            let note = Note::new(account_context(id), NoteCode::AccountFailed, error.to_string());
            self.shared.parts.hooks.watch(&note).await;
        }
        result
    }

    pub(super) async fn stop(&self, id: &AccountId, deadline: Duration) {
        if let Some(account) = self.get(id) {
            account.request_stop(deadline);
            account.status.until(|status| status.has_ended).await;
        }
    }

    /// A note that concerns no account in particular is told under the default one.
    pub(super) async fn note(&self, code: NoteCode, detail: &(impl ToString + Sync)) {
        let context = account_context(self.shared.config().default_account());
        self.shared.parts.hooks.watch(&Note::new(context, code, detail.to_string())).await;
    }

    pub(super) fn health(&self) -> Vec<AccountHealth> {
        let slots = self.slots.read();
        let health = slots.iter().map(|(id, slot)| match slot {
            Slot::Started(account) => AccountHealth::of(account),
            Slot::Elsewhere => AccountHealth::idle(id.clone(), LinkState::Stopped(None)),
            Slot::Failed(error) => {
                let cause = TransportError::new(TransportErrorKind::Permanent, error);
                AccountHealth::idle(id.clone(), LinkState::Stopped(Some(cause)))
            }
        });
        health.collect()
    }

    /// The lock comes first: no transport is built, let alone connected, without it.
    async fn launch(&self, id: &AccountId, role: Role) -> Result<(), ChannelError> {
        let config = self.shared.config();
        config.check_account(id)?;
        let auth_dir = config.settings(id).auth_dir;
        let lock = match &auth_dir {
            Some(_) if role == Role::Standby => return self.stand_aside(id),
            Some(dir) if !self.shared.parts.options.is_simulated => {
                Some(self.lock(dir.clone(), id.clone()).await?)
            }
            _ => None,
        };
        let transport = self.transport(AccountSetup { account: id.clone(), auth_dir }).await?;
        let mut state = self.shared.state(id);
        let boot = match &role {
            Role::Standby if !transport.capabilities().receives_anywhere => {
                return self.stand_aside(id);
            }
            Role::Standby => Boot::default(),
            Role::Alone => boot::begin(&state).await?,
            Role::Holder(lease) => {
                state.store = Guarded(Arc::clone(lease) as _);
                boot::begin(&state).await?
            }
        };
        let account = Account::new(Arc::clone(&self.shared), state, transport, boot, role);
        let backlog = match account.role {
            Role::Standby => Backlog::default(),
            _ => lifecycle::recover(&account).await?,
        };
        // A connect that outlasted the lease would displace the next holder's socket.
        let connecting = unless(lifecycle::lease_lost(&account), link::connect(&account));
        let Some(connection) = connecting.await else {
            lifecycle::close_transport(&account).await;
            return Err(StoreError::new(StoreErrorKind::Locked, "the lease ran out").into());
        };
        if let Some(cause) = connection.as_ref().err().filter(|error| !link::is_passing(error)) {
            let error = ChannelError::Connect { account: id.clone(), cause: cause.clone() };
            lifecycle::close_transport(&account).await;
            return Err(error);
        }
        self.slots.write().insert(id.clone(), Slot::Started(Arc::clone(&account)));
        // A reload during the connect would have missed this account.
        account.refresh_rules(None);
        let link = connection.as_ref().map(|connection| connection.state.clone()).ok();
        account.set_link(link.unwrap_or(LinkState::Connecting)).await;
        self.tasks.spawn(lifecycle::run(account, connection, backlog, lock));
        Ok(())
    }

    fn stand_aside(&self, id: &AccountId) -> Result<(), ChannelError> {
        self.slots.write().insert(id.clone(), Slot::Elsewhere);
        Ok(())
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
}
