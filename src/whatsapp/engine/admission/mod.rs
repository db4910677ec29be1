//! What becomes of each inbound message: the access policy, with the rules that need stored state.

mod content;
mod control;
mod identity;
mod standing;

use std::sync::Arc;

use self::standing::standing;
pub(super) use self::standing::withhold_if_rejected;
use super::account::Account;
use crate::{
    Address, Peer, SessionKey, StoreError,
    hooks::{Deleted, DropReason, Dropped, Edited, HookContext, Reacted, Voted},
    message::{Content, Message, clip},
    whatsapp::{
        extension::{Arrival, Entries, Ledger, Standing},
        records::{
            contacts::Contact,
            seen, sent,
            status::{self, RecentDrop},
        },
        rules::Rules,
        transport::{Inbound, InboundMessage},
    },
};

const UNRESOLVED: &str = "identity unresolved: the sender's phone number is not known";

/// The decisions about one burst. It stores nothing and tells nobody, so it can be tried again.
pub(super) struct Admission<'a> {
    account: &'a Account,
    rules: Arc<Rules>,
    ledger: Ledger<'a>,
    drops: Vec<RecentDrop>,
    /// The chats that the loop guard has paused.
    looping: Vec<Address>,
}

/// A message that the policy lets in, or that an extension will be offered.
struct Admitted<'m> {
    inbound: &'m InboundMessage,
    sender: Contact,
    /// The group, or the sender.
    chat: Peer,
    standing: Standing,
}

/// Why a message goes no further.
enum Halt {
    Drop(DropReason, Option<&'static str>),
    Store(StoreError),
}

impl From<DropReason> for Halt {
    fn from(reason: DropReason) -> Self {
        Self::Drop(reason, None)
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl<'a> Admission<'a> {
    pub(super) async fn begin(account: &'a Account) -> Result<Self, StoreError> {
        let (rules, ledger) = (account.rules(), account.ledger("").await);
        let mut admission = Self { account, rules, ledger, drops: Vec::new(), looping: Vec::new() };
        admission.complete_own_names().await?;
        Ok(admission)
    }

    pub(super) async fn close(mut self) -> Result<Entries, StoreError> {
        // The list of drops is worth no sync of its own.
        let relaxed = self.ledger.changes.is_empty() && self.ledger.turns.is_empty();
        if !self.drops.is_empty() {
            status::add_drops(&mut self.ledger.changes, self.drops).await?;
        }
        self.looping.iter().for_each(|chat| self.account.answers.forget(chat));
        let mut entries = self.ledger.close();
        entries.batch.relaxed = relaxed;
        Ok(entries)
    }

    /// Makes `span` the parent of the turns that the last message caused.
    pub(super) fn trace_new_turns(&mut self, span: &tracing::Span) {
        let untraced = self.ledger.turns.iter_mut().rev().take_while(|turn| turn.span.is_none());
        untraced.for_each(|turn| turn.span = Some(span.clone()));
    }

    pub(super) async fn decide(&mut self, inbound: &InboundMessage) -> Result<(), StoreError> {
        let mut context = self.account.context();
        context.chat = Some(inbound.chat.clone());
        let (reason, detail) = match self.admit(inbound, &mut context).await {
            Ok(()) => return Ok(()),
            Err(Halt::Store(error)) => return Err(error),
            Err(Halt::Drop(reason, detail)) => (reason, detail),
        };
        tracing::debug!(account = %context.account, %reason, "dropped a message");
        let from = context.sender.as_ref().unwrap_or(&inbound.chat).to_string();
        let [id, from] = [inbound.id.as_str(), &from].map(|text| clip(text, 40).into());
        self.drops.push(RecentDrop { at: self.ledger.now(), id, from, reason });
        self.ledger.emit(Dropped { detail, ..Dropped::new(context, inbound.id.clone(), reason) });
        Ok(())
    }

    async fn admit(
        &mut self,
        inbound: &InboundMessage,
        context: &mut HookContext,
    ) -> Result<(), Halt> {
        self.learn_names(inbound).await?;
        if let Err(reason) = self.rules.policy.screen(inbound) {
            if reason == DropReason::OwnMessage {
                Box::pin(self.notice_takeover(inbound)).await?;
            }
            return Err(reason.into());
        }
        if inbound.from_me && self.is_echo(inbound).await? {
            return Err(DropReason::OwnMessage.into());
        }
        let admitted = self.check_sender(inbound, context).await?;
        match inbound.content() {
            Some(content) => self.admit_content(&admitted, content, context).await,
            None => Box::pin(self.admit_event(&admitted, context)).await,
        }
    }

    /// Drops duplicates, and those who may not speak.
    async fn check_sender<'m>(
        &mut self,
        inbound: &'m InboundMessage,
        context: &mut HookContext,
    ) -> Result<Admitted<'m>, Halt> {
        let nobody = Halt::Drop(DropReason::NotAllowed, Some("it names no sender"));
        let wire_name = inbound.counterpart().ok_or(nobody)?;
        let sender = self.contact(wire_name).await?;
        context.sender = Some(sender.peer.best_name().clone());
        if seen::contains(&self.ledger.changes, &inbound.chat, &inbound.id, &sender.peer).await? {
            return Err(DropReason::Duplicate.into());
        }
        let verdict =
            standing(self.account, &self.rules, &self.ledger.changes, inbound, &sender.peer)
                .await?;
        if verdict == Err(DropReason::NotAllowed) && sender.peer.phone().is_none() {
            // Its id stays free, in case it comes again with the number.
            return Err(Halt::Drop(DropReason::NotAllowed, Some(UNRESOLVED)));
        }
        if inbound.imported {
            return Err(verdict.err().unwrap_or(DropReason::Stale).into());
        }
        seen::insert(&mut self.ledger.changes, &inbound.chat, &inbound.id, wire_name);
        if verdict == Err(DropReason::Pairing) {
            self.offer_code(inbound, &sender.peer).await?;
        }
        let chat =
            if inbound.chat.is_group() { inbound.chat.clone().into() } else { sender.peer.clone() };
        Ok(Admitted { inbound, sender, chat, standing: verdict? })
    }

    async fn admit_event(
        &mut self,
        admitted: &Admitted<'_>,
        context: &HookContext,
    ) -> Result<(), Halt> {
        let Admitted { inbound, sender, chat, standing } = admitted;
        self.rules.policy.check_age(inbound, self.ledger.now())?;
        let (context, id) = (context.clone(), inbound.id.clone());
        match inbound.payload.clone() {
            Inbound::Content(_) => {}
            Inbound::Edit { target, body } => {
                self.ledger.emit(Edited::new(context, id, target, body))
            }
            Inbound::Delete { target } => self.ledger.emit(Deleted::new(context, id, target)),
            Inbound::Vote { target, options } => {
                self.ledger.emit(Voted::new(context, id, target, options))
            }
            Inbound::Reaction { target, emoji } => {
                let target = self.as_we_know_it(chat, &target).await?;
                let about = sent::get_in(&self.ledger.changes, chat, &target)
                    .await?
                    .map(|ours| ours.session);
                let message = Arc::new(self.message(inbound, Content::from(&emoji), &sender.peer));
                self.ledger.emit(Reacted::new(context, id, target, emoji));
                let offer = Offer { is_reaction: true, about, ..Offer::new(*standing, &message) };
                self.offer(chat, offer).await?;
            }
        }
        Ok(())
    }

    /// Asks each extension in turn, and says whether one took the message.
    async fn offer(&mut self, chat: &Peer, offer: Offer<'_>) -> Result<bool, StoreError> {
        let Offer { standing, message, is_reaction, about, history } = offer;
        let (account, about) = (self.account.view(&self.rules), about.as_ref());
        let arrival =
            Arrival { account, person: chat, standing, message, is_reaction, about, history };
        let extensions = self.account.shared.parts.extensions.iter();
        for extension in extensions.filter(|_| chat.id().is_person()) {
            if standing == Standing::Stranger && !extension.takes_strangers(&account) {
                continue;
            }
            self.ledger.extension = extension.name();
            if extension.claim(&arrival, &mut self.ledger).await?
                && standing != Standing::OwnerOnPhone
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The parts of an [`Arrival`] that differ from one caller to the next.
struct Offer<'m> {
    standing: Standing,
    message: &'m Arc<Message>,
    is_reaction: bool,
    about: Option<SessionKey>,
    history: &'m [Arc<Message>],
}

impl<'m> Offer<'m> {
    fn new(standing: Standing, message: &'m Arc<Message>) -> Self {
        Self { standing, message, is_reaction: false, about: None, history: &[] }
    }
}
