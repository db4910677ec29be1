//! An account from its start to its stop.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures::{
    channel::mpsc,
    future::{OptionFuture, join, join3},
};

use super::{
    account::{Account, Role},
    asks, delivery, first_contact, intake, link, mail, turns,
};
use crate::{
    StoreError, TransportError, TransportErrorKind,
    hooks::{LinkState, NoteCode},
    runtime::{Clock, SystemClock, between, later, unless, within},
    sync::Flag,
    whatsapp::{
        SocketLock,
        records::{boot, queue::Cursor, status},
        transport::Connection,
    },
};

pub(super) const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
/// How long each last step of a stop may take: storing what has arrived, and closing.
const GRACE: Duration = Duration::from_secs(10);

const LEASE_CHECK: Duration = Duration::from_millis(200);

/// The lanes that earlier boots left work in.
#[derive(Default)]
pub(super) struct Backlog {
    turns: Vec<Cursor>,
    sends: Vec<Cursor>,
}

pub(super) async fn recover(account: &Account) -> Result<Backlog, StoreError> {
    let backlog =
        Backlog { turns: account.inbox.recover().await?, sends: account.outbox.recover().await? };
    let held_until = first_contact::try_load(account).await?.held_until;
    account.vitals.lock().first_contacts_held_until = held_until;
    save_thread_limits(account).await?;
    Ok(backlog)
}

/// Leaves them for `threadbindings expire`.
pub(super) async fn save_thread_limits(account: &Account) -> Result<(), StoreError> {
    let mut changes = account.state.changes();
    changes.put(
        status::thread_limits(&account.state),
        &account.rules().policy.settings.threads.limits(),
    );
    changes.commit().await.map(drop)
}

/// Runs the account until it is told to stop, or has to.
pub(super) async fn run(
    account: Arc<Account>,
    connection: Result<Connection, TransportError>,
    backlog: Backlog,
    lock: Option<SocketLock>,
) {
    backlog.sends.into_iter().for_each(|cursor| delivery::start_lane(&account, cursor));
    backlog.turns.into_iter().for_each(|cursor| turns::start_lane(&account, cursor));
    if account.role != Role::Standby {
        account.spawn(sweep_bindings);
        account.spawn(asks::serve);
    }

    let (clock, closed) = (account.clock(), Flag::default());
    // Intake goes on while the turns finish, because their sends may need the stream to be read.
    let wind_down = async {
        account.status.until(|status| status.is_stopping()).await;
        let allowed = account.status.read(|status| status.stop_within).unwrap_or_default();
        let deadline = later(clock.now(), allowed);
        within(clock, allowed, account.tasks.idle()).await;
        closed.raise();
        deadline
    };
    let out_of_time = async {
        closed.raised().await;
        clock.sleep(GRACE).await;
    };
    let serving = join(unless(out_of_time, receive(&account, connection, &closed)), wind_down);
    let deadline = match unless(lease_lost(&account), serving).await {
        Some((_, deadline)) => deadline,
        None => {
            account.tasks.abort();
            account.request_stop(Duration::ZERO);
            clock.now()
        }
    };

    account.set_link(LinkState::Stopped(None)).await;
    let drained = within(clock, between(clock.now(), deadline), account.tasks.idle()).await;
    account.tasks.abort();
    account.tasks.idle().await;
    close_transport(&account).await;
    // A task that was cut short may have been storing the end of a turn, which will then run again.
    let is_clean = drained.is_some() && account.running_turns.load(Relaxed) == 0;
    if is_clean && account.role != Role::Standby && !account.has_lost_lease() {
        // If this fails, the next start only takes more care than it needs to.
        drop(within(clock, GRACE, boot::end_cleanly(&account.state, account.boot)).await);
    }
    drop(lock);
    account.inbox.depth.clear();
    account.outbox.depth.clear();
    account.status.update(|status| status.has_ended = true);
}

/// Takes what arrives until `closed`, and then stores what is in hand.
async fn receive(
    account: &Arc<Account>,
    connection: Result<Connection, TransportError>,
    closed: &Flag,
) {
    let (to_intake, for_intake) = mpsc::channel(intake::QUEUE_LENGTH);
    let collect = Some(to_intake.clone()).filter(|_| account.role != Role::Standby);
    let collect = OptionFuture::from(
        collect.map(|intake| unless(closed.raised(), mail::collect(account, intake))),
    );
    let cluster = account.shared.cluster.as_deref();
    let supervise = async {
        let supervise =
            |events| unless(closed.raised(), link::supervise(account, connection, events));
        match cluster
            .filter(|_| account.capabilities.receives_anywhere && account.role != Role::Alone)
        {
            Some(cluster) => {
                let (to_mail, for_mail) = mpsc::channel(intake::QUEUE_LENGTH);
                drop(to_intake);
                join(supervise(to_mail), mail::post(account, cluster, for_mail)).await.0
            }
            None => supervise(to_intake).await,
        }
    };
    join3(supervise, collect, intake::run(account, for_intake)).await;
}

pub(super) async fn lease_lost(account: &Account) {
    if !matches!(account.role, Role::Holder(_)) {
        return std::future::pending().await;
    }
    while !account.has_lost_lease() {
        SystemClock.sleep(LEASE_CHECK).await;
    }
}

pub(super) async fn close_transport(account: &Account) {
    let closing = async {
        account.transport.close().await;
        Ok(())
    };
    drop(account.call_transport(GRACE, TransportErrorKind::Permanent, closing).await);
}

/// Cuts the account off at once, as a crash would.
pub(super) fn abort(account: &Account) {
    account.tasks.abort();
    account.request_stop(Duration::ZERO);
    account
        .status
        .update(|status| (status.link, status.has_ended) = (LinkState::Stopped(None), true));
}

async fn sweep_bindings(account: Arc<Account>) {
    let sweeping = async {
        loop {
            let (rules, now) = (account.rules(), account.clock().now());
            if let Err(error) = rules.router.sweep(&account.state.account, now).await {
                account.note(account.context(), NoteCode::StoreFailed, error).await;
            }
            account.clock().sleep(SWEEP_INTERVAL).await;
        }
    };
    unless::<()>(account.status.until(|status| status.is_stopping()), sweeping).await;
}
