//! The hourly limits: a card is drafted at once, or held and looked at again in an hour.

use chrono::TimeDelta;

use super::{
    Card, CardId, CardState, Relay,
    card::{Stranger, Traffic},
    steps::{Step, forward, relay_route},
};
use crate::{
    SessionKey, StoreError,
    message::SessionMessage,
    routing::{MatchedBy, Route},
    whatsapp::extension::{AccountView, Errand, Ledger},
};

const TURNS_A_STRANGER: usize = 5;
const TURNS_IN_ALL: usize = 60;
const HOUR: TimeDelta = TimeDelta::hours(1);

/// What one stranger, and everybody together, has used.
pub(super) struct Usage {
    stranger: Stranger,
    traffic: Traffic,
}

impl Usage {
    pub(super) async fn load(ledger: &Ledger<'_>, stranger: Stranger) -> Result<Self, StoreError> {
        let mut usage = Self { stranger, traffic: Traffic::load(ledger).await? };
        for turns in [&mut usage.stranger.turns, &mut usage.traffic.turns] {
            turns.retain(|time| ledger.now() - *time < HOUR);
        }
        Ok(usage)
    }

    pub(super) fn has_room(&self) -> bool {
        self.stranger.turns.len() < TURNS_A_STRANGER && self.traffic.turns.len() < TURNS_IN_ALL
    }

    pub(super) fn hold(mut self, mut card: Card, ledger: &mut Ledger<'_>) {
        if self.stranger.held.replace(card.id) != Some(card.id) {
            let is_for_others = self.stranger.turns.len() < TURNS_A_STRANGER;
            self.traffic.newly_held = self.traffic.newly_held.saturating_add(is_for_others.into());
            look_again_later(card.id, ledger);
        }
        card.enter(CardState::Held, ledger);
        self.save(&card, ledger);
    }

    fn save(&self, card: &Card, ledger: &mut Ledger<'_>) {
        self.stranger.save(ledger, card.stranger.id());
        self.traffic.save(ledger);
    }
}

impl Relay {
    /// Spends one relay turn on `card`.
    pub(super) async fn draft(
        &self,
        mut card: Card,
        mut usage: Usage,
        account: &AccountView<'_>,
        ledger: &mut Ledger<'_>,
    ) -> Result<(), StoreError> {
        usage.stranger.held = None;
        usage.stranger.turns.push(ledger.now());
        usage.traffic.turns.push(ledger.now());
        usage.save(&card, ledger);
        card.enter(CardState::Drafting, ledger);
        let route = relay_route(account, &card.stranger);
        let messages = card.shown_messages(ledger).await?;
        if self.agent.is_some() {
            let data = Step::Triage { card: card.id }.into();
            ledger.queue(Errand::builder().route(route).data(data).messages(messages).build());
        } else {
            let note = SessionMessage::untrusted(route.session_key, "");
            forward(ledger, account, note, Step::Draft { card: card.id }, messages, Vec::new());
        }
        Ok(())
    }

    /// Drafts a card that is still held, if the limits allow it by now.
    pub(super) async fn release(
        &self,
        id: CardId,
        account: &AccountView<'_>,
        ledger: &mut Ledger<'_>,
    ) -> Result<(), StoreError> {
        let held = Card::live(ledger, id).await?.filter(|card| card.state == CardState::Held);
        let Some(card) = held else { return Ok(()) };
        let usage = Usage::load(ledger, Stranger::load(ledger, card.stranger.id()).await?).await?;
        if usage.has_room() {
            return self.draft(card, usage, account, ledger).await;
        }
        look_again_later(id, ledger);
        Ok(())
    }
}

/// All wait equally long, so one lane serves them in order, however large the flood.
fn look_again_later(card: CardId, ledger: &mut Ledger<'_>) {
    let lane = SessionKey::from_checked_parts(&["relay:held"]);
    let route = Route::new(Default::default(), lane, MatchedBy::Default);
    let errand = Errand::builder().route(route).data(Step::Release { card }.into());
    ledger.queue(errand.not_before(ledger.now() + HOUR).build());
}
