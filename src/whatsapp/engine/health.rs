//! A snapshot of how an account is doing.

use std::sync::atomic::Ordering::Relaxed;

use chrono::{DateTime, Utc};

use super::account::{Account, Role};
use crate::{AccountId, hooks::LinkState};

/// How an account is doing. A quiet account is not a dead one: look at `link`, not `last_inbound`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccountHealth {
    /// The account.
    pub account: AccountId,
    /// Whether this node runs it. On a shared store, all else is only this node's view.
    pub runs_here: bool,
    /// Its connection.
    pub link: LinkState,
    /// When a message last arrived in this run.
    pub last_inbound: Option<DateTime<Utc>>,
    /// Sessions with a turn running or waiting. A job that is not due yet does not count.
    pub busy_sessions: usize,
    /// Chats with a send in the outbox.
    pub busy_chats: usize,
    /// The end of a restriction that WhatsApp has put on new chats.
    pub first_contacts_held_until: Option<DateTime<Utc>>,
    /// The store's error, while it is failing.
    pub store_error: Option<String>,
}

impl AccountHealth {
    pub(super) fn idle(account: AccountId, link: LinkState) -> Self {
        Self {
            account,
            link,
            runs_here: false,
            last_inbound: None,
            busy_sessions: 0,
            busy_chats: 0,
            first_contacts_held_until: None,
            store_error: None,
        }
    }

    pub(super) fn of(account: &Account) -> Self {
        let (link, has_ended) =
            account.status.read(|status| (status.link.clone(), status.has_ended));
        let resting = account.resting_lanes.load(Relaxed);
        let (vitals, now) = (account.vitals.lock(), account.clock().now());
        Self {
            account: account.state.account.clone(),
            link,
            runs_here: account.role != Role::Standby && !account.has_lost_lease(),
            last_inbound: vitals.last_inbound,
            busy_sessions: if has_ended {
                0
            } else {
                account.inbox.busy_lanes().saturating_sub(resting)
            },
            busy_chats: if has_ended { 0 } else { account.outbox.busy_lanes() },
            first_contacts_held_until: vitals.first_contacts_held_until.filter(|end| *end > now),
            store_error: vitals.store_error.clone(),
        }
    }
}
