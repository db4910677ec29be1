//! What an owner can do from a chat, for an operator: pairing, pauses and relay cards.

use std::sync::Arc;

use futures::TryStreamExt;

use super::{Admin, AdminError, PairingRequest, PauseCause};
use crate::{
    AccountId, Address,
    message::Message,
    relay::{self, Card, CardId, Decision},
    whatsapp::{
        extension::Ledger,
        records::{
            contacts,
            control::{self, APPROVED},
        },
    },
};

/// Who has asked to be let in under `dmPolicy: "pairing"`, and who has been.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pairing {
    /// The strangers who hold a code.
    pub requests: Vec<PairingRequest>,
    /// The senders who have been approved.
    pub approved: Vec<Address>,
}

/// A relay card that an owner can still act on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PendingCard {
    /// The card.
    pub card: Card,
    /// What the stranger wrote, oldest first. Untrusted.
    pub messages: Vec<Arc<Message>>,
}

impl Admin {
    /// An account's pending requests and approved senders.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn pairing(&self, account: &AccountId) -> Result<Pairing, AdminError> {
        let state = self.records(account);
        let approved = state.all(state.key(APPROVED)).map_ok(|(_, sender): (_, Address)| sender);
        Ok(Pairing {
            requests: control::requests(&state.changes()).await?,
            approved: approved.try_collect().await?,
        })
    }

    /// Approves the stranger who holds `code`, and returns them.
    ///
    /// # Errors
    /// If nobody holds it, or the store fails.
    pub async fn approve_code(
        &self,
        account: &AccountId,
        code: &str,
    ) -> Result<Address, AdminError> {
        let holder = control::holder_of(&self.records(account).changes(), code).await?;
        let sender = holder
            .ok_or_else(|| AdminError::NotFound(format!("nobody holds the code {code:?}")))?;
        self.approve(account, &sender).await.map(|()| sender)
    }

    /// Lets `sender` in, for as long as the account's `dmPolicy` is `pairing`.
    ///
    /// # Errors
    /// If the account is unknown, or the store fails.
    pub async fn approve(&self, account: &AccountId, sender: &Address) -> Result<(), AdminError> {
        self.change(account, sender, Change::Approve).await.map(drop)
    }

    /// Takes back an approval or a pending request, and says whether there was one.
    ///
    /// # Errors
    /// If the account is unknown, or the store fails.
    pub async fn revoke(&self, account: &AccountId, sender: &Address) -> Result<bool, AdminError> {
        self.change(account, sender, Change::Revoke).await
    }

    /// Stops the agent from answering in `chat` until it is resumed.
    ///
    /// # Errors
    /// If the account is unknown, or the store fails.
    pub async fn pause(&self, account: &AccountId, chat: &Address) -> Result<(), AdminError> {
        self.change(account, chat, Change::Pause).await.map(drop)
    }

    /// Ends any pause of `chat`, and says whether there was one.
    ///
    /// # Errors
    /// If the account is unknown, or the store fails.
    pub async fn resume(&self, account: &AccountId, chat: &Address) -> Result<bool, AdminError> {
        self.change(account, chat, Change::Resume).await
    }

    /// An account's relay cards that are open, being drafted or held back, oldest first.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn relay_cards(&self, account: &AccountId) -> Result<Vec<PendingCard>, AdminError> {
        let state = self.records(account);
        let cards = relay::pending(&Ledger::new(state.changes(), relay::NAME, None)).await?;
        Ok(cards.into_iter().map(|(card, messages)| PendingCard { card, messages }).collect())
    }

    /// Answers a card as its owner would, and returns it. An approved text is queued, and the owner
    /// is told how its send ends.
    ///
    /// # Errors
    /// If the card is closed or has nothing to send, or the store fails.
    pub async fn decide(
        &self,
        account: &AccountId,
        card: CardId,
        decision: Decision,
    ) -> Result<Card, AdminError> {
        let deciding = self.edit(account, relay::NAME, |ledger| {
            Box::pin(async move { Ok(relay::decide(ledger, card, decision).await?) })
        });
        deciding.await
    }

    async fn change(
        &self,
        account: &AccountId,
        who: &Address,
        change: Change,
    ) -> Result<bool, AdminError> {
        let who = who.clone();
        let changing = self.edit(account, "", |ledger| {
            Box::pin(async move {
                let changes = &mut ledger.changes;
                let who = contacts::find(changes, &who).await?.peer;
                Ok(match change {
                    Change::Approve => control::set_approved(changes, &who, true).await,
                    Change::Revoke => control::set_approved(changes, &who, false).await,
                    Change::Pause => {
                        control::pause(changes, &who, PauseCause::Command, None).await.and(Ok(true))
                    }
                    Change::Resume => control::resume(changes, &who).await,
                }?)
            })
        });
        changing.await
    }
}

enum Change {
    Approve,
    Revoke,
    Pause,
    Resume,
}
