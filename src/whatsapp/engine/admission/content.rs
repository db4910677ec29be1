//! Where an admitted message goes: to a turn, a command, an extension, or the chat's history.

use std::sync::Arc;

use super::{Admission, Admitted, Halt, Offer};
use crate::{
    SessionKey, StoreError,
    bindings::Fallback,
    hooks::{CommandTaken, DropReason, HookContext, MessageReceived, Note},
    message::{Content, Message},
    routing::Origin,
    whatsapp::{
        extension::Standing,
        records::{contacts, history, inbox::PendingTurn, seen, sent},
    },
};

impl Admission<'_> {
    pub(super) async fn admit_content(
        &mut self,
        admitted: &Admitted<'_>,
        content: &Content,
        context: &mut HookContext,
    ) -> Result<(), Halt> {
        let (Admitted { inbound, sender, chat, standing }, rules) =
            (admitted, Arc::clone(&self.rules));
        let mut content = content.clone();
        let about = self.vouch_for_quote(admitted, &mut content).await?;
        let mut message = Arc::new(self.message(inbound, content, &sender.peer));
        let origin = Origin {
            from_owner: message.from_owner,
            ..Origin::in_chat(&self.account.state.account, chat, &sender.peer)
        };
        let limit = rules.policy.settings.history_limit;
        match self.is_taken_elsewhere(admitted, &message, about, context).await {
            Ok(false) => {}
            Ok(true) => {
                self.received(context, &message);
                return Ok(());
            }
            Err(Halt::Drop(reason, detail)) if reason != DropReason::NotAllowed => {
                if *standing != Standing::Stranger {
                    *context = context.clone().with_route(&rules.resolver.resolve(&origin));
                }
                self.received(context, &message);
                history::keep(&mut self.ledger.changes, chat, &message, limit).await?;
                return Err(Halt::Drop(reason, detail));
            }
            Err(halt) => return Err(halt),
        }

        let routed =
            rules.router.route_within(&mut self.ledger.changes, &origin, &message.content).await?;
        *context = context.clone().with_route(&routed.route);
        self.received(context, &message);
        if let Some(fallback) = routed.fallback {
            self.note_fallback(context, &message, &fallback).await?;
        }
        if !routed.starts_turn {
            self.ledger.emit(CommandTaken::new(context.clone(), inbound.id.clone(), "/main"));
            return Ok(());
        }
        if let Some(text) = routed.text {
            Arc::make_mut(&mut message).content.text = text;
        }
        self.remember_chat(admitted).await?;
        let history = history::take(&mut self.ledger.changes, chat, limit).await?;
        let turn = PendingTurn::new(routed.route, self.ledger.now());
        self.ledger.turns.push(PendingTurn { messages: vec![message], history, ..turn });
        Ok(())
    }

    /// Applies the rules after the policy. Says whether a command or an extension took the message.
    async fn is_taken_elsewhere(
        &mut self,
        admitted: &Admitted<'_>,
        message: &Arc<Message>,
        about: Option<SessionKey>,
        context: &HookContext,
    ) -> Result<bool, Halt> {
        let Admitted { inbound, chat, standing, .. } = admitted;
        self.rules.policy.check_age(inbound, self.ledger.now())?;
        let offer = Offer { about, ..Offer::new(*standing, message) };
        match standing {
            // A pause silences the agent, not the owner's controls.
            Standing::Owner if chat.id().is_person() => {
                if self.obey(message, context).await? || self.offer(chat, offer).await? {
                    return Ok(true);
                }
                self.check_not_paused(chat, message, context).await?;
            }
            Standing::Stranger => {
                self.check_not_paused(chat, message, context).await?;
                self.remember_chat(admitted).await?;
                let limit = self.rules.policy.settings.history_limit;
                let history = &history::take(&mut self.ledger.changes, chat, limit).await?;
                let is_taken = self.offer(chat, Offer { history, ..offer }).await?;
                return if is_taken { Ok(true) } else { Err(DropReason::NotAllowed.into()) };
            }
            _ => {
                self.check_not_paused(chat, message, context).await?;
                self.rules.policy.check_mention(&message.chat, &message.content)?;
                return Ok(self.offer(chat, offer).await?);
            }
        }
        Ok(false)
    }

    /// Puts our own copy in a quote of our message, and returns the session that sent it.
    async fn vouch_for_quote(
        &self,
        admitted: &Admitted<'_>,
        content: &mut Content,
    ) -> Result<Option<SessionKey>, StoreError> {
        let Some(quote) = &mut content.quote else { return Ok(None) };
        quote.id = self.as_we_know_it(&admitted.chat, &quote.id).await?;
        let ours = sent::get_in(&self.ledger.changes, &admitted.chat, &quote.id).await?;
        Ok(ours.map(|ours| {
            (quote.is_ours, quote.body) = (true, ours.text);
            ours.session
        }))
    }

    /// Fixes a person's session key, or lets a group be written to.
    async fn remember_chat(
        &mut self,
        Admitted { sender, chat, .. }: &Admitted<'_>,
    ) -> Result<(), StoreError> {
        let changes = &mut self.ledger.changes;
        if chat.id().is_person() && !sender.is_keyed {
            contacts::keep_id(changes, chat, self.account.sequence.next()).await?;
        } else if chat.id().is_group() && contacts::met(changes, chat).await?.is_none() {
            contacts::meet(changes, chat.id(), chat.id());
        }
        Ok(())
    }

    async fn note_fallback(
        &mut self,
        context: &HookContext,
        message: &Message,
        fallback: &Fallback,
    ) -> Result<(), StoreError> {
        // A quote need not name its author, and quoting oneself needs no note.
        if let (Fallback::Unknown, Some(quote)) = (fallback, &message.content.quote)
            && quote.author.is_none()
            && seen::contains(&self.ledger.changes, &message.chat, &quote.id, &message.sender)
                .await?
        {
            return Ok(());
        }
        self.ledger.emit(Note::new(context.clone(), fallback.code(), fallback.to_string()));
        Ok(())
    }

    fn received(&mut self, context: &HookContext, message: &Arc<Message>) {
        if !message.from_me {
            self.ledger.emit(MessageReceived::new(context.clone(), Arc::clone(message)));
        }
    }
}
