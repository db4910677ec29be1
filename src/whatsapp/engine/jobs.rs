//! Runs the rows of the inbox that are not turns: notices, and the steps of extensions.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    account::Account,
    attempt::{self, Attempt},
    sending,
};
use crate::{
    Action, Address, BoxError, SendError, Sent, StoreError,
    channel::ActionRequest,
    error::contain,
    hooks::NoteCode,
    runtime::{unless, within},
    whatsapp::{
        extension::{AccountView, Brief, Desk, Entries, Job, Ledger},
        records::{
            contacts, control,
            inbox::{PendingTurn, turn_id},
        },
        rules::Rules,
    },
};

pub(super) async fn notice(
    account: &Arc<Account>,
    pending: &PendingTurn,
    to: &Address,
    text: &str,
    code: Option<&str>,
) -> Attempt {
    let key = format!("turn:{}:notice", turn_id(pending.id));
    let sent = match code {
        Some(code) if !account.persist(|| is_worth_sending(account, code)).await => {
            Ok(Sent::default())
        }
        _ => send(account, pending, to, text, &key).await,
    };
    let outcome = match sent {
        Ok(_) | Err(SendError::Refused(_)) => Ok(Entries::default()),
        Err(error) => Err(error.into()),
    };
    Attempt { outcome, idempotency_keys: vec![key] }
}

/// A code may have waited through an outage, or the owner may have answered by now.
async fn is_worth_sending(account: &Account, code: &str) -> Result<bool, StoreError> {
    let changes = account.state.changes();
    let Some(holder) = control::holder_of(&changes, code).await? else { return Ok(false) };
    let holder = contacts::find(&changes, &holder).await?.peer;
    Ok(!control::is_taken_over(&changes, &holder).await?)
}

pub(super) async fn step(
    account: &Arc<Account>,
    pending: &PendingTurn,
    name: &str,
    data: &serde_json::Value,
) -> Attempt {
    let desk = JobDesk { account, pending, rules: account.rules(), extension: name };
    let job = Job {
        data: data.clone(),
        route: pending.route.clone(),
        messages: pending.messages.clone(),
        history: pending.history.clone(),
        attempt: pending.attempts,
    };
    let running = contain(async {
        let extension = account.shared.parts.extensions.iter().find(|known| known.name() == name);
        let extension =
            extension.ok_or_else(|| format!("the channel has no extension named {name:?}"))?;
        Ok::<_, BoxError>(extension.run(&job, &desk).await?.close())
    });
    Attempt { outcome: running.await, idempotency_keys: Vec::new() }
}

async fn send(
    account: &Arc<Account>,
    pending: &PendingTurn,
    to: &Address,
    text: &str,
    key: &str,
) -> Result<Sent, SendError> {
    let request = ActionRequest {
        idempotency_key: Some(key.into()),
        is_notice: true,
        ..ActionRequest::new(
            pending.route.session_key.clone(),
            Action::text(text).verbatim().to(to),
        )
    };
    sending::perform(account, request).await
}

struct JobDesk<'a> {
    account: &'a Arc<Account>,
    pending: &'a PendingTurn,
    rules: Arc<Rules>,
    extension: &'a str,
}

#[async_trait]
impl Desk for JobDesk<'_> {
    fn account(&self) -> AccountView<'_> {
        self.account.view(&self.rules)
    }

    async fn ledger(&self) -> Ledger<'_> {
        self.account.ledger(self.extension).await
    }

    async fn ask(&self, brief: Brief) -> Result<Option<String>, SendError> {
        let (account, deadline) = (self.account, brief.deadline);
        let asking =
            within(account.clock(), deadline, attempt::sealed(account, self.pending, Some(brief)));
        // A suggestion can be asked for again, so it is not worth holding up a stop.
        let stopping = account.status.until(|status| status.is_stopping());
        let error = match unless(stopping, asking).await {
            None | Some(Some(None)) => return Err(SendError::NotRunning),
            Some(Some(Some(Ok(reply)))) => return Ok(reply),
            Some(Some(Some(Err(error)))) => error.to_string(),
            Some(None) => format!("the agent gave no reply in {deadline:?}"),
        };
        account.note(attempt::context(account, self.pending), NoteCode::TurnFailed, error).await;
        Ok(None)
    }

    async fn send(&self, to: &Address, text: &str, key: &str) -> Result<Sent, SendError> {
        send(self.account, self.pending, to, text, &format!("{}:{key}", self.extension)).await
    }
}
