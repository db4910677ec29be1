//! An operator's request as data, and its answer as a stream, the same through a socket or not.

use std::{path::PathBuf, pin::pin};

use futures::{SinkExt, Stream, StreamExt, TryStreamExt, channel::mpsc, future::ready, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Admin, AdminError, BindingFilter, Expiry, PendingCard};
use crate::{
    AccountId, Address,
    relay::{CardId, Decision},
    whatsapp::records::control,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    /// Unless set: every account for a list, and otherwise the only one that fits.
    pub(crate) account: Option<AccountId>,
    pub(crate) operation: Operation,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Operation {
    ListBindings(BindingFilter),
    ClearBindings(BindingFilter),
    ExpireBindings { expiry: Expiry, dry_run: bool },
    Status,
    ListDeadLetters,
    RetryDeadLetter(String),
    DiscardDeadLetter(String),
    Export,
    Import(PathBuf),
    ListPairing,
    ApproveCode(String),
    Approve(Address),
    Revoke(Address),
    ListCards,
    SendCard(CardId, Option<String>),
    SkipCard(CardId),
    Pause(Address),
    Resume(Address),
}

/// The last is always `Done` or `Failed`, so that a host that dies cannot pass for one that is done.
pub(crate) enum Reply {
    /// One line of JSON.
    Row(String),
    Progress(u64),
    Failed(String),
    Done,
}

impl Reply {
    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Row(json) => format!("r{json}\n"),
            Self::Progress(count) => format!("p{count}\n"),
            Self::Failed(problem) => format!("f{}\n", json!(problem)),
            Self::Done => "d\n".into(),
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn decode(line: &str) -> Option<Self> {
        match line.split_at_checked(1)? {
            ("r", json) => Some(Self::Row(json.into())),
            ("p", count) => count.parse().ok().map(Self::Progress),
            ("f", problem) => serde_json::from_str(problem).ok().map(Self::Failed),
            ("d", "") => Some(Self::Done),
            _ => None,
        }
    }
}

/// Carries out `request` as the stream is read, so a slow reader costs no memory.
pub(crate) fn replies(admin: Admin, request: Request) -> impl Stream<Item = Reply> + Send {
    let (mut sender, replies) = mpsc::channel(256);
    let progress = Mutex::new(sender.clone());
    let admin =
        admin.with_progress(move |count| drop(progress.lock().try_send(Reply::Progress(count))));
    let work = async move {
        let mut answer = Answer { admin, rows: sender.clone() };
        let end = answer
            .to(request)
            .await
            .map_or_else(|e| Reply::Failed(e.to_string()), |()| Reply::Done);
        drop(sender.send(end).await);
    };
    stream::select(replies, stream::once(work).filter_map(|()| ready(None)))
}

struct Answer {
    admin: Admin,
    rows: mpsc::Sender<Reply>,
}

impl Answer {
    async fn to(&mut self, Request { account, operation }: Request) -> Result<(), AdminError> {
        let admin = self.admin.clone();
        match operation {
            Operation::ListBindings(filter) => {
                self.all(admin.bindings(filter).map_ok(|b| text(&b))).await
            }
            Operation::Export => self.all(admin.export()).await,
            Operation::ClearBindings(filter) => {
                self.row(json!({ "removed": admin.clear_bindings(filter).await? })).await
            }
            Operation::ExpireBindings { expiry, dry_run } => {
                let count = admin.expire_bindings(expiry, dry_run).await?;
                self.row(json!({ "expired": count, "removed": if dry_run { 0 } else { count } }))
                    .await
            }
            Operation::Import(path) => {
                self.row(json!({ "imported": admin.import(path).await? })).await
            }
            Operation::Status => {
                self.all(stream::iter(admin.status().await?).map(|status| Ok(text(&status)))).await
            }
            Operation::ListDeadLetters | Operation::ListPairing | Operation::ListCards => {
                for account in &self.accounts(account).await? {
                    self.list(account, &operation).await?;
                }
                Ok(())
            }
            _ => {
                let account = self.only_fitting(self.accounts(account).await?, &operation).await?;
                let mut row = self.change(&account, operation).await?;
                row["account"] = json!(account);
                self.row(row).await
            }
        }
    }

    /// A mistyped account is an error, so that it cannot pass for one with nothing to list.
    async fn accounts(&self, named: Option<AccountId>) -> Result<Vec<AccountId>, AdminError> {
        let known = self.admin.accounts().await?;
        match named {
            None => Ok(known),
            Some(account) if known.contains(&account) => Ok(vec![account]),
            Some(account) => {
                Err(AdminError::NotFound(format!("account {account} has never run on this store")))
            }
        }
    }

    async fn list(&mut self, account: &AccountId, operation: &Operation) -> Result<(), AdminError> {
        let mut rows = Vec::new();
        match operation {
            Operation::ListPairing => {
                let pairing = self.admin.pairing(account).await?;
                rows.extend(pairing.requests.iter().map(|request| {
                    let (sender, code) = (request.sender.to_string(), &request.code);
                    json!({ "state": "pending", "sender": sender, "code": code, "expiresAt": request.expires_at })
                }));
                let approved = pairing.approved.iter().map(Address::to_string);
                rows.extend(
                    approved.map(|sender| json!({ "state": "approved", "sender": sender })),
                );
            }
            Operation::ListCards => {
                rows.extend(self.admin.relay_cards(account).await?.iter().map(card_row))
            }
            _ => {
                let letters = self.admin.dead_letters(account);
                return self.all(letters.map_ok(|letter| on_account(account, json!(letter)))).await;
            }
        }
        self.all(stream::iter(rows).map(|row| Ok(on_account(account, row)))).await
    }

    async fn change(
        &self,
        account: &AccountId,
        operation: Operation,
    ) -> Result<serde_json::Value, AdminError> {
        let admin = &self.admin;
        let missing = |who: &Address, what| AdminError::NotFound(format!("{who} is not {what}"));
        let (done, subject) = match operation {
            Operation::RetryDeadLetter(id) => {
                admin.retry_dead_letter(account, &id).await.map(|()| ("queued", id))?
            }
            Operation::DiscardDeadLetter(id) => {
                admin.discard_dead_letter(account, &id).await.map(|()| ("discarded", id))?
            }
            Operation::ApproveCode(code) => {
                ("approved", admin.approve_code(account, &code).await?.to_string())
            }
            Operation::Approve(who) => {
                admin.approve(account, &who).await.map(|()| ("approved", who.to_string()))?
            }
            Operation::Revoke(who) if admin.revoke(account, &who).await? => {
                ("revoked", who.to_string())
            }
            Operation::Revoke(who) => return Err(missing(&who, "approved or waiting")),
            Operation::Pause(who) => {
                admin.pause(account, &who).await.map(|()| ("paused", who.to_string()))?
            }
            Operation::Resume(who) if admin.resume(account, &who).await? => {
                ("resumed", who.to_string())
            }
            Operation::Resume(who) => return Err(missing(&who, "paused")),
            Operation::SendCard(card, text) => {
                let decision = text.map_or(Decision::SendSuggestion, Decision::Send);
                (
                    "queued",
                    format!(
                        "the reply to {}",
                        admin.decide(account, card, decision).await?.stranger
                    ),
                )
            }
            Operation::SkipCard(card) => {
                ("skipped", admin.decide(account, card, Decision::Skip).await?.stranger.to_string())
            }
            _ => return Err(AdminError::NotFound("that is not a change to one account".into())),
        };
        Ok(json!({ "done": done, "subject": subject }))
    }

    /// A change never guesses its account: a pause on the wrong one would leave the agent talking.
    async fn only_fitting(
        &self,
        accounts: Vec<AccountId>,
        operation: &Operation,
    ) -> Result<AccountId, AdminError> {
        let mut fitting = Vec::new();
        for account in &accounts {
            if accounts.len() == 1 || self.fits(account, operation).await? {
                fitting.push(account.clone());
            }
        }
        let names = || fitting.iter().map(AccountId::as_str).collect::<Vec<_>>().join(", ");
        match (fitting.as_slice(), accounts.first()) {
            // Where none fits, the change fails on any of them, and says what is missing.
            ([account], _) | ([], Some(account)) => Ok(account.clone()),
            ([], None) => Err(AdminError::NotFound("no account has run on this store".into())),
            _ => Err(AdminError::NotFound(format!("add --account, with one of: {}", names()))),
        }
    }

    async fn fits(&self, account: &AccountId, operation: &Operation) -> Result<bool, AdminError> {
        Ok(match operation {
            Operation::RetryDeadLetter(id) | Operation::DiscardDeadLetter(id) => {
                let letters = self.admin.dead_letters(account);
                letters.try_any(|letter| ready(letter.id.eq_ignore_ascii_case(id.trim()))).await?
            }
            Operation::ApproveCode(code) => {
                control::holder_of(&self.admin.records(account).changes(), code).await?.is_some()
            }
            Operation::SendCard(id, _) | Operation::SkipCard(id) => {
                self.admin.relay_cards(account).await?.iter().any(|pending| pending.card.id == *id)
            }
            _ => true,
        })
    }

    async fn row(&mut self, row: serde_json::Value) -> Result<(), AdminError> {
        self.all(stream::once(ready(Ok(row.to_string())))).await
    }

    async fn all(
        &mut self,
        rows: impl Stream<Item = Result<String, AdminError>>,
    ) -> Result<(), AdminError> {
        let mut rows = pin!(rows);
        while let Some(row) = rows.try_next().await? {
            self.rows.feed(Reply::Row(row)).await.map_err(std::io::Error::other)?;
        }
        Ok(())
    }
}

fn card_row(PendingCard { card, messages }: &PendingCard) -> serde_json::Value {
    json!({
        "id": card.id,
        "state": card.state,
        "sender": card.stranger.to_string(),
        "since": card.since,
        "messageCount": card.message_count,
        "messages": messages.iter().map(|message| message.body()).collect::<Vec<_>>(),
        "suggestion": card.suggestion,
    })
}

fn on_account(account: &AccountId, mut row: serde_json::Value) -> String {
    row["account"] = json!(account);
    row.to_string()
}

fn text(row: &impl Serialize) -> String {
    serde_json::to_string(row).unwrap_or_default()
}
