//! What an owner can decide about a card, from a chat or through the admin API.

use std::sync::Arc;

use futures::TryStreamExt;

use super::{Card, CardId, CardState, steps::Step};
use crate::{
    Action, StoreError,
    message::Message,
    routing::{MatchedBy, Route},
    whatsapp::extension::{Errand, Ledger},
};

pub(crate) const NAME: &str = "relay";

/// An owner's answer to a card.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Send the suggestion.
    SendSuggestion,
    /// Send exactly this text.
    Send(String),
    /// Send nothing.
    Skip,
}

/// Why a [`Decision`] was not taken. The card stays as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecisionError {
    /// There is no such card, or it is closed or has expired.
    #[error("there is no such card, or it is closed or has expired")]
    Closed,
    /// The card has no suggestion, or the text is blank or over 1 MiB.
    #[error("there is nothing that can be sent: give a text of up to 1 MiB")]
    NothingToSend,
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Closes the card in the same commit that queues its one send.
pub(crate) async fn decide(
    ledger: &mut Ledger<'_>,
    id: CardId,
    decision: Decision,
) -> Result<Card, DecisionError> {
    let mut card = Card::live(ledger, id).await?.ok_or(DecisionError::Closed)?;
    let text = match decision {
        Decision::Skip => None,
        Decision::Send(text) => Some(text),
        Decision::SendSuggestion => Some(card.suggestion.clone().unwrap_or_default()),
    };
    if let Some(text) = text {
        if text.trim().is_empty() || Action::text(&text).check().is_err() {
            return Err(DecisionError::NothingToSend);
        }
        // One lane for each stranger, so that replies reach them in the order of approval.
        let lane = format!("relay:reply:{}", card.stranger.id())
            .parse()
            .map_err(|_| DecisionError::Closed)?;
        let route = Route::new(Default::default(), lane, MatchedBy::Default);
        ledger.queue(
            Errand::builder().route(route).data(Step::Deliver { card: id, text }.into()).build(),
        );
    }
    card.enter(CardState::Closed, ledger);
    Ok(card)
}

/// The cards that an owner can still act on, oldest first, each with its messages.
pub(crate) async fn pending(
    ledger: &Ledger<'_>,
) -> Result<Vec<(Card, Vec<Arc<Message>>)>, StoreError> {
    let mut stored = std::pin::pin!(ledger.all::<Card>(&["card"]));
    let mut cards = Vec::new();
    while let Some(card) = stored.try_next().await? {
        if card.is_live(ledger).await? {
            let messages = card.kept_messages(ledger).await?;
            cards.push((card, messages));
        }
    }
    cards.sort_by_key(|(card, _)| card.since);
    Ok(cards)
}
