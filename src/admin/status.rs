//! How each account stands, and its dead letters.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use futures::{Stream, StreamExt, TryStreamExt, future::ready};
use serde::Serialize;

use super::{Admin, AdminError, Pause, RecentDrop};
use crate::{
    AccountId, SessionKey,
    hooks::LinkState,
    message::Message,
    state::{self, Holder, State},
    whatsapp::records::{
        control::PAUSES,
        inbox::{self, DEAD_LETTERS, DeadTurn, INBOX},
        mail::{ASKS, MAIL},
        outbox::OUTBOX,
        status,
    },
};

/// How many dead letters a status shows. [`Admin::dead_letters`] gives them all.
const SHOWN: usize = 20;

/// How an account stands.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AccountStatus {
    /// The account.
    pub account: AccountId,
    /// Its connection. It serializes as one word, so that no QR or pairing code is printed.
    #[serde(serialize_with = "link_name")]
    pub link: LinkState,
    /// The node that runs it, on a store that nodes share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// What is wrong, if the link is down or the store is failing.
    pub problem: Option<String>,
    /// When a message last arrived in this run.
    pub last_inbound: Option<DateTime<Utc>>,
    /// Turns, notices and jobs that are running or waiting.
    pub inbox: u64,
    /// Sends that have not ended.
    pub outbox: u64,
    /// How many dead letters there are.
    pub dead_letter_count: u64,
    /// The first 20 of them.
    pub dead_letters: Vec<DeadLetter>,
    /// The chats in which the agent does not answer.
    pub paused: Vec<Pause>,
    /// The last 20 messages that started no turn, oldest first.
    pub recent_drops: Vec<RecentDrop>,
}

/// A turn that kept failing, or a record that could not be read. It is kept until it is retried or discarded.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DeadLetter {
    /// Its [`Turn::id`](crate::Turn::id).
    pub id: String,
    /// Its session.
    pub session_key: SessionKey,
    /// The messages that it was to answer. They are left out when it is serialized.
    #[serde(skip)]
    pub messages: Vec<std::sync::Arc<Message>>,
    /// How often it was tried.
    pub attempts: u32,
    /// The last error.
    pub error: String,
    /// When it was given up.
    pub failed_at: DateTime<Utc>,
}

impl Admin {
    /// How each account stands. It counts the queues, so its time grows with them.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn status(&self) -> Result<Vec<AccountStatus>, AdminError> {
        let health = self.engine.upgrade().map(|engine| engine.health()).unwrap_or_default();
        let mut accounts: BTreeMap<_, _> =
            self.accounts().await?.into_iter().map(|account| (account, None)).collect();
        accounts.extend(health.into_iter().map(|health| (health.account.clone(), Some(health))));
        let (mut all, mut holders) = (Vec::new(), self.holders().await?);
        for (account, health) in accounts {
            let holder = holders.remove(&account);
            let elsewhere =
                holder.as_ref().filter(|_| !health.as_ref().is_some_and(|it| it.runs_here));
            let state = self.records(&account);
            let link = match elsewhere {
                Some(Holder { trouble: None, .. }) => LinkState::Connected,
                Some(_) => LinkState::Connecting,
                None => health.as_ref().map_or(LinkState::Stopped(None), |it| it.link.clone()),
            };
            let link_problem = match &link {
                LinkState::Reconnecting { cause, .. } | LinkState::Stopped(Some(cause)) => {
                    Some(format!("{}: {cause}", cause.kind))
                }
                _ => elsewhere.and_then(|holder| holder.trouble.clone()),
            };
            let mut inbox = 0;
            for kind in [INBOX, MAIL, ASKS] {
                inbox += self.count(&state, kind).await?;
            }
            all.push(AccountStatus {
                link,
                last_inbound: health.as_ref().and_then(|health| health.last_inbound),
                problem: health.and_then(|health| health.store_error).or(link_problem),
                inbox,
                node: holder.map(|holder| holder.node),
                outbox: self.count(&state, OUTBOX).await?,
                dead_letter_count: self.count(&state, DEAD_LETTERS).await?,
                dead_letters: self.dead_letters(&account).take(SHOWN).try_collect().await?,
                paused: state
                    .all(state.key(PAUSES))
                    .map_ok(|(_, pause): (_, Pause)| pause)
                    .try_collect()
                    .await?,
                recent_drops: status::drops(&state.changes()).await?,
                account,
            });
        }
        Ok(all)
    }

    /// An account's dead letters, oldest first.
    pub fn dead_letters(
        &self,
        account: &AccountId,
    ) -> impl Stream<Item = Result<DeadLetter, AdminError>> + use<> {
        let state = self.records(account);
        state.all(state.key(DEAD_LETTERS)).err_into().map_ok(|(_, dead): (_, DeadTurn)| {
            DeadLetter {
                id: inbox::turn_id(dead.turn.id),
                session_key: dead.turn.route.session_key,
                messages: dead.turn.messages,
                attempts: dead.turn.attempts,
                error: dead.error,
                failed_at: dead.failed_at,
            }
        })
    }

    /// Queues a dead letter again, at the end of its session. What it has sent is not repeated.
    ///
    /// # Errors
    /// If there is no such dead letter, or the store fails.
    pub async fn retry_dead_letter(&self, account: &AccountId, id: &str) -> Result<(), AdminError> {
        self.remove_dead_letter(account, id, true).await
    }

    /// Removes a dead letter for good.
    ///
    /// # Errors
    /// If there is no such dead letter, or the store fails.
    pub async fn discard_dead_letter(
        &self,
        account: &AccountId,
        id: &str,
    ) -> Result<(), AdminError> {
        self.remove_dead_letter(account, id, false).await
    }

    async fn remove_dead_letter(
        &self,
        account: &AccountId,
        id: &str,
        retry: bool,
    ) -> Result<(), AdminError> {
        let missing = AdminError::NotFound(format!("there is no dead letter {id:?}"));
        let Ok(id) = u64::from_str_radix(id.trim(), 16) else { return Err(missing) };
        let edited = self.edit(account, "", |ledger| {
            Box::pin(async move {
                let key = inbox::dead_letter(ledger.changes.state, id);
                let dead: DeadTurn = ledger.changes.get_and_hold(&key).await?.ok_or(missing)?;
                ledger.changes.delete(key);
                if retry {
                    dead.restore_sends(&mut ledger.changes);
                    let problem = "it holds no turn that can be read, so it can only be discarded";
                    ledger.turns.push(dead.revive().ok_or(AdminError::NotFound(problem.into()))?);
                }
                Ok(())
            })
        });
        edited.await
    }

    pub(super) async fn holders(&self) -> Result<BTreeMap<AccountId, Holder>, AdminError> {
        let Some(cluster) = self.state.cluster() else { return Ok(BTreeMap::new()) };
        let holders = cluster.holders().await?.into_iter();
        Ok(holders.map(|holder| (holder.account.clone(), holder)).collect())
    }

    async fn count(&self, state: &State, kind: &str) -> Result<u64, AdminError> {
        let rows = state::entries(self.state.clone(), state.key(kind).as_str().into());
        Ok(self.counted(rows).try_fold(0, |count, _| ready(Ok(count + 1))).await?)
    }
}

fn link_name<S: serde::Serializer>(link: &LinkState, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(match link {
        LinkState::Connecting => "connecting",
        LinkState::QrCode(_) | LinkState::PairingCode(_) => "linking",
        LinkState::Connected => "connected",
        LinkState::Reconnecting { .. } => "reconnecting",
        LinkState::Stopped(_) => "stopped",
    })
}
