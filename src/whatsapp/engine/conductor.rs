//! On a shared store: keeps this node's accounts in step with the leases that it is given.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;

use super::{
    account::{Role, STOP_DEADLINE},
    slots::Slots,
};
use crate::{
    AccountId, StoreError, StoreErrorKind,
    hooks::{LinkState, NoteCode},
    runtime::{Clock, SystemClock, within},
    state::{Lease, Node, Share, guarded},
    whatsapp::{ChannelError, LockError},
};

/// Leases run on real time, whatever clock the channel has.
const BEAT: Duration = Duration::from_secs(1);
const BEAT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Conductor {
    node: Arc<dyn Node>,
    /// The accounts that this node is willing to run.
    wanted: Mutex<BTreeMap<AccountId, Standing>>,
    /// One beat at a time, so that an older answer cannot overwrite a newer one.
    beating: async_lock::Mutex<()>,
}

#[derive(Default)]
struct Standing {
    share: Option<Share>,
    /// The role that it was last started in. One that has stopped by itself keeps its role.
    role: Option<Role>,
    is_changing: bool,
}

impl Standing {
    fn due_role(&self) -> Role {
        let share = self.share.as_ref().filter(|share| share.lease.is_held() && !share.is_surplus);
        share.map_or(Role::Standby, |share| Role::Holder(Arc::clone(&share.lease)))
    }

    /// A lease that it is not to run under, and has to give back.
    fn spare_lease(&self) -> Option<Arc<dyn Lease>> {
        let share = self.share.as_ref().filter(|share| share.is_surplus && share.lease.is_held());
        share.map(|share| Arc::clone(&share.lease))
    }
}

impl Conductor {
    pub(super) fn new(node: Arc<dyn Node>) -> Self {
        Self { node, wanted: Mutex::default(), beating: async_lock::Mutex::default() }
    }

    pub(super) fn wants(&self, account: &AccountId) -> bool {
        self.wanted.lock().contains_key(account)
    }

    pub(super) fn wanted(&self) -> Vec<AccountId> {
        self.wanted.lock().keys().cloned().collect()
    }

    /// Starts each account in the role that the store gives this node.
    pub(super) async fn want(
        &self,
        slots: &Slots,
        ids: &[AccountId],
    ) -> Vec<Result<(), ChannelError>> {
        for id in ids {
            let has_stopped = slots.get(id).is_none();
            let mut wanted = self.wanted.lock();
            let standing = wanted.entry(id.clone()).or_default();
            standing.role.take_if(|_| has_stopped);
        }
        if let Err(error) = self.beat(slots).await {
            return ids.iter().map(|_| Err(error.duplicate().into())).collect();
        }
        join_all(ids.iter().map(|id| self.align(slots, id))).await
    }

    /// Gives up an account that has been stopped. The caller keeps it from changing meanwhile.
    pub(super) async fn forget(&self, id: &AccountId) {
        let share = self.wanted.lock().remove(id).and_then(|standing| standing.share);
        if let Some(share) = share {
            share.lease.release().await;
        }
    }

    pub(super) async fn leave(&self) {
        // If the store cannot be told, the leases run out by themselves.
        drop(within(&SystemClock, BEAT_TIMEOUT, guarded(|| self.node.leave())).await);
    }

    async fn beat(&self, slots: &Slots) -> Result<(), StoreError> {
        let _beating = self.beating.lock().await;
        let troubles =
            slots.health().into_iter().filter(|health| health.runs_here).filter_map(|health| {
                let trouble = match health.link {
                    LinkState::Connected => return None,
                    LinkState::Reconnecting { cause, .. } | LinkState::Stopped(Some(cause)) => {
                        cause.kind.to_string()
                    }
                    _ => "not connected".into(),
                };
                Some((health.account, trouble))
            });
        let (wanted, troubles): (_, Vec<_>) = (self.wanted(), troubles.collect());
        let beat = guarded(|| self.node.beat(&wanted, &troubles));
        let shares = within(&SystemClock, BEAT_TIMEOUT, beat).await;
        let shares = shares
            .ok_or_else(|| StoreError::new(StoreErrorKind::Io, "a heartbeat got no answer"))??;
        for share in shares {
            let lease = Arc::clone(&share.lease);
            let is_wanted = self
                .wanted
                .lock()
                .get_mut(&share.account)
                .map(|it| it.share = Some(share))
                .is_some();
            if !is_wanted {
                lease.release().await;
            }
        }
        Ok(())
    }

    /// Stops the account in the role that it had, if that is over, and starts it in the one that is due.
    async fn align(&self, slots: &Slots, id: &AccountId) -> Result<(), ChannelError> {
        let _changing = slots.change(id).await;
        let look = || {
            self.wanted.lock().get(id).map(|it| (it.role.clone(), it.due_role(), it.spare_lease()))
        };
        let Some((role, due, _)) = look() else { return Ok(()) };
        if role.as_ref() != Some(&due) {
            slots.stop(id, STOP_DEADLINE).await;
        }
        // The stop may have been long.
        let Some((_, now_due, spare)) = look() else { return Ok(()) };
        if role.as_ref() == Some(&due) && now_due != due {
            return Ok(());
        }
        if let Some(lease) = spare {
            lease.release().await;
        }
        if role.as_ref() == Some(&due) {
            return Ok(());
        }
        let started = slots.start(id, now_due.clone()).await;
        match &started {
            // Another node may well be able to run it.
            Err(error) if !is_passing(error) => self.forget(id).await,
            _ => drop(
                self.wanted
                    .lock()
                    .get_mut(id)
                    .map(|it| it.role = started.is_ok().then_some(now_due)),
            ),
        }
        started
    }
}

/// The last holder keeps a shared `authDir` locked until it notices, or dies.
fn is_passing(error: &ChannelError) -> bool {
    matches!(error, ChannelError::Store(_) | ChannelError::Lock(LockError::Held { .. }))
}

/// Beats until the channel stops. Starts and stops run beside it, so that they cannot delay a beat.
pub(super) async fn run(slots: Arc<Slots>, conductor: Arc<Conductor>) {
    let mut was_failing = false;
    loop {
        SystemClock.sleep(BEAT).await;
        let beat = conductor.beat(&slots).await;
        if let (Err(error), false) = (&beat, std::mem::replace(&mut was_failing, beat.is_err())) {
            let (told, error) = (Arc::clone(&slots), error.to_string());
            slots.tasks.spawn(async move { told.note(NoteCode::StoreFailed, &error).await });
        }
        let mut wanted = conductor.wanted.lock();
        for (id, standing) in wanted.iter_mut().filter(|(_, standing)| !standing.is_changing) {
            standing.is_changing =
                standing.role != Some(standing.due_role()) || standing.spare_lease().is_some();
            if standing.is_changing {
                let (own, conductor, id) = (Arc::clone(&slots), Arc::clone(&conductor), id.clone());
                slots.tasks.spawn(async move {
                    // A failure has been noted, and a passing one is tried again at the next beat.
                    drop(conductor.align(&own, &id).await);
                    conductor
                        .wanted
                        .lock()
                        .entry(id)
                        .and_modify(|standing| standing.is_changing = false);
                });
            }
        }
    }
}
