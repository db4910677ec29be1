//! Keeps a session's turns apart when its accounts run on different nodes.

use std::{sync::Arc, time::Duration};

use super::account::{Account, Role};
use crate::{
    SessionKey,
    state::{Lease, guarded},
};

const FIRST_WAIT: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Frees the lock when it is dropped. If the account is cut off, the end of its lease does.
pub(super) struct SessionLock {
    account: Arc<Account>,
    lease: Arc<dyn Lease>,
    session: SessionKey,
    token: u64,
}

/// Waits for the session, unless only this account can reach it.
pub(super) async fn lock(account: &Arc<Account>, session: &SessionKey) -> Option<SessionLock> {
    let Role::Holder(lease) = &account.role else { return None };
    if session.as_str().contains(&format!(":whatsapp:{}:dm:", account.state.account)) {
        return None;
    }
    let token = account.sequence.next();
    // Made before the first try, since a try that is given up on may yet succeed.
    let lock = SessionLock {
        account: Arc::clone(account),
        lease: Arc::clone(lease),
        session: session.clone(),
        token,
    };
    let mut wait = FIRST_WAIT;
    while !account.persist(|| guarded(|| lease.try_lock(session.as_str(), token))).await {
        account.clock().sleep(wait).await;
        wait = LONGEST_WAIT.min(wait * 2);
    }
    Some(lock)
}

impl Drop for SessionLock {
    fn drop(&mut self) {
        let (lease, session, token) = (Arc::clone(&self.lease), self.session.clone(), self.token);
        self.account.spawn(|account| async move {
            account.persist(|| guarded(|| lease.unlock(session.as_str(), token))).await
        });
    }
}
