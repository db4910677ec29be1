//! Owner control: pairing codes, takeover, the loop guard and the owner's commands.

use std::{sync::Arc, time::Duration};

use super::{Admission, Halt, Offer};
use crate::{
    Address, Peer, StoreError,
    hooks::{CommandTaken, DropReason, HookContext, Note, NoteCode},
    message::Message,
    runtime::{between, later},
    whatsapp::{
        extension::Standing,
        records::{
            control::{self, PauseCause},
            history,
            inbox::Work,
            seen, takeover,
        },
        transport::InboundMessage,
    },
};

/// An older message is backlog, and answering all of a backlog would spam the owner's friends.
const CODE_MAX_AGE: Duration = Duration::from_secs(60);

impl Admission<'_> {
    pub(super) async fn offer_code(
        &mut self,
        inbound: &InboundMessage,
        sender: &Peer,
    ) -> Result<(), StoreError> {
        let is_old =
            inbound.timestamp.is_some_and(|sent| between(sent, self.ledger.now()) > CODE_MAX_AGE);
        if is_old || inbound.content().is_none() || self.rules.policy.settings.observe_only {
            return Ok(());
        }
        // A code must not cut into a conversation that the owner is having.
        if control::is_taken_over(&self.ledger.changes, sender).await? {
            return Ok(());
        }
        if let Some(code) = control::issue_code(&mut self.ledger.changes, sender).await? {
            let text = self.account.shared.parts.wording.pairing_code.replace("{code}", &code);
            let notice = Work::Notice { to: inbound.chat.clone(), text, code: Some(code) };
            self.ledger.push_notice(notice, None);
        }
        Ok(())
    }

    /// Pauses a direct chat that the owner has typed in from the phone.
    pub(super) async fn notice_takeover(
        &mut self,
        inbound: &InboundMessage,
    ) -> Result<(), StoreError> {
        let (rules, now) = (Arc::clone(&self.rules), self.ledger.now());
        let Some(content) = inbound.content().filter(|content| !content.is_empty()) else {
            return Ok(());
        };
        let is_contact = inbound.chat.is_person() && !rules.policy.is_me(&inbound.chat);
        if !is_contact || inbound.imported || self.is_echo(inbound).await? {
            return Ok(());
        }
        let contact = self.contact(&inbound.chat).await?.peer;
        if !seen::insert_typed(&mut self.ledger.changes, &contact, &inbound.id).await? {
            return Ok(());
        }
        let message = self.message(inbound, content.clone(), rules.policy.me().unwrap_or(&contact));
        let until = later(message.timestamp.min(now), rules.policy.settings.takeover);
        let (changes, settings) = (&mut self.ledger.changes, &rules.policy.settings);
        if until > now {
            control::pause(changes, &contact, PauseCause::Takeover, Some(until)).await?;
        }
        if !settings.takeover.is_zero() {
            takeover::extend(changes, &contact, until).await?;
            // What the owner says to anyone whom the agent does not talk to is none of its business.
            if self.account.check_person(&rules, changes, &contact).await?.is_ok() {
                history::keep(changes, &contact, &message, settings.history_limit).await?;
            }
        }
        self.offer(&contact, Offer::new(Standing::OwnerOnPhone, &Arc::new(message))).await.map(drop)
    }

    pub(super) async fn check_not_paused(
        &mut self,
        chat: &Peer,
        message: &Message,
        context: &HookContext,
    ) -> Result<(), Halt> {
        if takeover::covers(&self.ledger.changes, chat, message.timestamp).await? {
            return Err(DropReason::Paused.into());
        }
        let (guard, now) = (self.rules.policy.settings.loop_guard, self.ledger.now());
        match control::pause_of(&self.ledger.changes, chat).await?.map(|pause| pause.cause) {
            Some(PauseCause::Loop) => return Err(DropReason::Loop.into()),
            Some(_) => return Err(DropReason::Paused.into()),
            None if !self.account.answers.is_over(guard, chat, now) => return Ok(()),
            None if self.looping.contains(chat.id()) => return Err(DropReason::Loop.into()),
            None => {}
        }
        let until = later(now, guard.pause);
        control::pause(&mut self.ledger.changes, chat, PauseCause::Loop, Some(until)).await?;
        self.looping.push(chat.id().clone());
        let detail = format!("{chat} is paused until {until}");
        self.ledger.emit(Note::new(context.clone(), NoteCode::LoopPaused, detail));
        if let Some(owner) = self.rules.policy.first_owner() {
            let text =
                self.account.shared.parts.wording.loop_paused.replace("{who}", &chat.to_string());
            self.ledger.notify(owner.clone(), text, None);
        }
        Err(DropReason::Loop.into())
    }

    /// Carries out an owner's command, and says whether the message was one.
    pub(super) async fn obey(
        &mut self,
        message: &Message,
        context: &HookContext,
    ) -> Result<bool, StoreError> {
        let mut commands = ["/pause", "/resume", "/approve"].into_iter();
        let Some((command, argument)) =
            commands.find_map(|name| Some((name, message.content.command(name)?)))
        else {
            return Ok(false);
        };
        let wording = &self.account.shared.parts.wording;
        let subject = match command {
            "/approve" => control::holder_of(&self.ledger.changes, argument)
                .await?
                .ok_or(&wording.unknown_code),
            _ => Address::parse_international(argument).map_err(|_| &wording.needs_number),
        };
        let answer = match subject {
            Err(complaint) => complaint.clone(),
            Ok(subject) => {
                let (who, changes) = (self.contact(&subject).await?.peer, &mut self.ledger.changes);
                let answer = match command {
                    "/approve" => {
                        control::set_approved(changes, &who, true).await.and(Ok(&wording.approved))
                    }
                    "/pause" => control::pause(changes, &who, PauseCause::Command, None)
                        .await
                        .and(Ok(&wording.paused)),
                    _ if control::resume(changes, &who).await? => Ok(&wording.resumed),
                    _ => Ok(&wording.not_paused),
                };
                answer?.replace("{who}", &who.to_string())
            }
        };
        self.ledger.notify(message.chat.clone(), answer, None);
        self.ledger.emit(CommandTaken::new(context.clone(), message.id.clone(), command));
        Ok(true)
    }
}
