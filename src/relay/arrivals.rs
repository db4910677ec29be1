//! What the relay does with each arrival, inside the commit that stores it.

use std::sync::Arc;

use super::{
    Card, CardId, Decision, DecisionError, Relay,
    card::Stranger,
    decide,
    rationing::Usage,
    steps::{redraft, relay_route},
};
use crate::{
    Peer, StoreError,
    hooks::Relayed,
    message::Message,
    whatsapp::extension::{Arrival, Ledger, Standing},
};

impl Relay {
    pub(super) async fn hear(
        &self,
        arrival: &Arrival<'_>,
        ledger: &mut Ledger<'_>,
    ) -> Result<bool, StoreError> {
        match (arrival.standing, arrival.about.and_then(CardId::of_session)) {
            (Standing::Stranger, _) => self.hear_stranger(arrival, ledger).await.map(|()| true),
            (Standing::Owner, Some(card)) => self.hear_owner(arrival, card, ledger).await,
            (Standing::OwnerOnPhone, _) => {
                close_cards_of(arrival.person, ledger).await.map(|()| false)
            }
            _ => Ok(false),
        }
    }

    async fn hear_stranger(
        &self,
        arrival: &Arrival<'_>,
        ledger: &mut Ledger<'_>,
    ) -> Result<(), StoreError> {
        let (Arrival { account, person, message, .. }, now) = (arrival, ledger.now());
        let stranger = Stranger::load(ledger, person.id()).await?;
        let held = match stranger.held {
            Some(id) => Card::live(ledger, id).await?,
            None => None,
        };
        let mut card =
            held.unwrap_or_else(|| Card::new(person, &message.chat, stranger.round, now));
        (card.stranger, card.chat) = ((*person).clone(), message.chat.clone());
        let unseen = arrival.history.iter().filter(|earlier| !earlier.from_me);
        unseen.chain([*message]).for_each(|message| card.add(message, ledger));

        let route = relay_route(account, person);
        let context = account.context().with_message(message).with_route(&route);
        ledger.emit(Relayed::new(context, message.id.clone()));
        let usage = Usage::load(ledger, stranger).await?;
        if usage.has_room() {
            return self.draft(card, usage, account, ledger).await;
        }
        usage.hold(card, ledger);
        Ok(())
    }

    /// Says whether what the owner sent about the card meant anything to the relay.
    async fn hear_owner(
        &self,
        arrival: &Arrival<'_>,
        id: CardId,
        ledger: &mut Ledger<'_>,
    ) -> Result<bool, StoreError> {
        let (wording, content) = (&self.wording, &arrival.message.content);
        let decision = match content.command("/send") {
            _ if arrival.is_reaction && content.text.starts_with('👍') => {
                Decision::SendSuggestion
            }
            _ if arrival.is_reaction && content.text.starts_with('👎') => Decision::Skip,
            _ if arrival.is_reaction => return Ok(false),
            Some(_) if content.media.is_some() => {
                ledger.notify(arrival.message.chat.clone(), &wording.text_only, None);
                return Ok(true);
            }
            Some("") => Decision::SendSuggestion,
            Some(text) => Decision::Send(text.into()),
            None if content.command("/skip").is_some() => Decision::Skip,
            None => return self.ask_for_redraft(arrival, id, ledger).await.map(|()| true),
        };
        let is_skip = decision == Decision::Skip;
        let answer = match decide(ledger, id, decision).await {
            Ok(card) if is_skip => card.fill(&wording.skipped),
            // The send's own job tells the owner how it ended.
            Ok(_) => return Ok(true),
            Err(DecisionError::Closed) => wording.closed.clone(),
            Err(DecisionError::NothingToSend) => wording.nothing_to_send.clone(),
            Err(DecisionError::Store(error)) => return Err(error),
        };
        ledger.notify(arrival.message.chat.clone(), answer, None);
        Ok(true)
    }

    async fn ask_for_redraft(
        &self,
        arrival: &Arrival<'_>,
        id: CardId,
        ledger: &mut Ledger<'_>,
    ) -> Result<(), StoreError> {
        let Some(card) = Card::live(ledger, id).await? else {
            ledger.notify(arrival.message.chat.clone(), &self.wording.closed, None);
            return Ok(());
        };
        // The quote is the card, which a prompt would show as the agent's own words.
        let mut instruction = Message::clone(arrival.message);
        instruction.content.quote = None;
        redraft(ledger, &arrival.account, &card, vec![Arc::new(instruction)]).await
    }
}

async fn close_cards_of(person: &Peer, ledger: &mut Ledger<'_>) -> Result<(), StoreError> {
    for name in person.names() {
        if let Some(stranger) = Stranger::stored(ledger, name).await? {
            Stranger { round: stranger.round.wrapping_add(1), held: None, ..stranger }
                .save(ledger, name);
        }
    }
    Ok(())
}
