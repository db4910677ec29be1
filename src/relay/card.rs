//! The relay's records: a card for each decision, its messages, and what is known of each stranger.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{Address, Peer, SessionKey, StoreError, message::Message, whatsapp::extension::Ledger};

/// Longer than a card is open, so that a late answer can be told why nothing was sent.
const RECORD_LIFETIME: Duration = Duration::from_secs(7 * 86_400);
const OPEN_FOR: chrono::TimeDelta = chrono::TimeDelta::hours(72);
/// Past this many for one card, a flood is only counted.
const MAX_KEPT: u32 = 1000;
/// The most messages that an agent or a card is given.
const MAX_SHOWN: u32 = 50;
const SESSION_PREFIX: &str = "relay:card:";

/// Names a card. It is random, so that no card can be taken for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CardId(u64);

impl CardId {
    pub(super) fn random() -> Self {
        Self(fastrand::u64(..1 << 48))
    }

    /// A card is sent as this session, which is how a quote of it or a reaction to it is known.
    pub(super) fn session(self) -> Option<SessionKey> {
        format!("{SESSION_PREFIX}{self}").parse().ok()
    }

    pub(super) fn of_session(session: &SessionKey) -> Option<Self> {
        session.as_str().strip_prefix(SESSION_PREFIX)?.parse().ok()
    }
}

impl fmt::Display for CardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", self.0)
    }
}

impl FromStr for CardId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text.trim(), 16).map(Self)
    }
}

impl From<CardId> for String {
    fn from(id: CardId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for CardId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// One decision that an owner has to make about a stranger's messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Card {
    /// Its id.
    pub id: CardId,
    /// Who wrote.
    pub stranger: Peer,
    /// Where an approved text goes.
    pub chat: Address,
    /// How far it has got.
    pub state: CardState,
    /// Exactly what a bare approval sends.
    pub suggestion: Option<String>,
    /// When it entered its state.
    pub since: DateTime<Utc>,
    /// How many messages it is about.
    pub message_count: u32,
    /// The card under whose id the messages are stored: itself, or the one that it redrafts.
    pub(super) first_draft: CardId,
    /// The stranger's [`Stranger::round`] when it was made.
    pub(super) round: u64,
    /// The card that redrafts it.
    pub(super) successor: Option<CardId>,
}

/// How far a [`Card`] has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CardState {
    /// Over an hourly limit. It gathers the stranger's messages until there is room.
    Held,
    /// Waiting for the agent's suggestion.
    Drafting,
    /// Shown to the owner.
    Open,
    /// Approved, skipped, redrafted, or answered from the phone.
    Closed,
}

impl Card {
    pub(super) fn new(stranger: &Peer, chat: &Address, round: u64, now: DateTime<Utc>) -> Self {
        let id = CardId::random();
        Self {
            id,
            stranger: stranger.clone(),
            chat: chat.clone(),
            state: CardState::Held,
            suggestion: None,
            since: now,
            message_count: 0,
            first_draft: id,
            round,
            successor: None,
        }
    }

    /// The card, if an owner can still act on it.
    pub(super) async fn live(ledger: &Ledger<'_>, id: CardId) -> Result<Option<Self>, StoreError> {
        match Self::stored(ledger, id).await? {
            Some(card) if card.is_live(ledger).await? => Ok(Some(card)),
            _ => Ok(None),
        }
    }

    /// The card's newest redraft, if an owner can still act on that.
    pub(super) async fn newest(
        ledger: &Ledger<'_>,
        mut id: CardId,
    ) -> Result<Option<Self>, StoreError> {
        while let Some(next) = Self::stored(ledger, id).await?.and_then(|card| card.successor) {
            id = next;
        }
        Self::live(ledger, id).await
    }

    pub(super) async fn stored(
        ledger: &Ledger<'_>,
        id: CardId,
    ) -> Result<Option<Self>, StoreError> {
        ledger.get(&["card", &id.to_string()]).await
    }

    pub(super) async fn is_live(&self, ledger: &Ledger<'_>) -> Result<bool, StoreError> {
        let has_expired = self.state == CardState::Open && ledger.now() - self.since >= OPEN_FOR;
        let is_current = Stranger::load(ledger, self.stranger.id()).await?.round == self.round;
        let is_open = self.state != CardState::Closed && !has_expired && is_current;
        // The reply would reach whoever has the number now.
        Ok(is_open && !ledger.has_lost_number(&self.stranger).await?)
    }

    pub(super) fn enter(&mut self, state: CardState, ledger: &mut Ledger<'_>) {
        (self.state, self.since) = (state, ledger.now());
        ledger.put(&["card", &self.id.to_string()], self, RECORD_LIFETIME);
    }

    /// `wording`, with the stranger filled in.
    pub(super) fn fill(&self, wording: &str) -> String {
        wording.replace("{who}", &self.stranger.to_string())
    }

    /// Each message is a record of its own, so that a flood rewrites none of them.
    pub(super) fn add(&mut self, message: &Message, ledger: &mut Ledger<'_>) {
        let slot = (self.message_count % MAX_KEPT).to_string();
        ledger.put(&["message", &self.first_draft.to_string(), &slot], message, RECORD_LIFETIME);
        self.message_count = self.message_count.saturating_add(1);
    }

    /// Its last messages, oldest first, for an agent or a card.
    pub(super) async fn shown_messages(
        &self,
        ledger: &Ledger<'_>,
    ) -> Result<Vec<Arc<Message>>, StoreError> {
        self.last_messages(ledger, MAX_SHOWN).await
    }

    pub(super) async fn kept_messages(
        &self,
        ledger: &Ledger<'_>,
    ) -> Result<Vec<Arc<Message>>, StoreError> {
        self.last_messages(ledger, MAX_KEPT).await
    }

    async fn last_messages(
        &self,
        ledger: &Ledger<'_>,
        most: u32,
    ) -> Result<Vec<Arc<Message>>, StoreError> {
        let mut messages = Vec::new();
        for number in self.message_count.saturating_sub(most)..self.message_count {
            let path = ["message", &self.first_draft.to_string(), &(number % MAX_KEPT).to_string()];
            messages.extend(ledger.get::<Arc<Message>>(&path).await?);
        }
        Ok(messages)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stranger {
    /// Changes when the owner answers them from the phone, which closes every card of theirs.
    pub(super) round: u64,
    /// Their relay turns in the last hour.
    pub(super) turns: Vec<DateTime<Utc>>,
    pub(super) held: Option<CardId>,
}

impl Stranger {
    pub(super) async fn load(ledger: &Ledger<'_>, name: &Address) -> Result<Self, StoreError> {
        Ok(Self::stored(ledger, name).await?.unwrap_or_default())
    }

    pub(super) async fn stored(
        ledger: &Ledger<'_>,
        name: &Address,
    ) -> Result<Option<Self>, StoreError> {
        ledger.get(&["stranger", &name.jid()]).await
    }

    /// It outlives their cards: without it, a card of an earlier round would look current.
    pub(super) fn save(&self, ledger: &mut Ledger<'_>, name: &Address) {
        ledger.put(&["stranger", &name.jid()], self, RECORD_LIFETIME * 4);
    }
}

/// The account's use of its hourly limit.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Traffic {
    pub(super) turns: Vec<DateTime<Utc>>,
    /// People first held back by it since the last card.
    pub(super) newly_held: usize,
}

impl Traffic {
    pub(super) async fn load(ledger: &Ledger<'_>) -> Result<Self, StoreError> {
        Ok(ledger.get(&["traffic"]).await?.unwrap_or_default())
    }

    pub(super) fn save(&self, ledger: &mut Ledger<'_>) {
        ledger.put(&["traffic"], self, RECORD_LIFETIME);
    }
}
