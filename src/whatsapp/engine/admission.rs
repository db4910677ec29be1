//! What becomes of each inbound message: the access policy, with the rules that need stored state.

use std::sync::Arc;

use super::{account::Account, shared::Rules};
use crate::{
    Address, MessageId, Peer, StoreError,
    bindings::Fallback,
    hooks::{
        Deleted, DropReason, Dropped, Edited, HookContext, MessageReceived, Note, Reacted, Voted,
    },
    message::{Content, Message},
    routing::Origin,
    whatsapp::{
        records::{
            Changes,
            contacts::{self, Contact},
            history,
            inbox::PendingTurn,
            seen, sent,
        },
        transport::{Inbound, InboundMessage},
    },
};

const UNRESOLVED: &str = "identity unresolved: the sender's phone number is not known";

/// The decisions about one burst, held back until it is stored.
pub(super) struct Admission<'a> {
    account: &'a Account,
    rules: Arc<Rules>,
    pub(super) changes: Changes<'a>,
    pub(super) turns: Vec<PendingTurn>,
    pub(super) effects: Vec<Effect>,
}

macro_rules! effects {
    ($($event:ident),*) => {
        /// An event for the hooks.
        pub(super) enum Effect { $($event($event),)* }

        impl Effect {
            pub(super) async fn emit(self, account: &Account) {
                match self { $(Self::$event(event) => account.emit(event).await,)* }
            }
        }

        $(impl From<$event> for Effect {
            fn from(event: $event) -> Self {
                Self::$event(event)
            }
        })*
    };
}
effects!(Dropped, MessageReceived, Reacted, Edited, Deleted, Voted, Note);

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
        let (rules, changes) = (account.rules(), account.state.changes());
        let mut admission =
            Self { account, rules, changes, turns: Vec::new(), effects: Vec::new() };
        admission.complete_own_names().await?;
        Ok(admission)
    }

    /// A transport may give only our number, and report our LID as an alias.
    pub(super) async fn complete_own_names(&mut self) -> Result<(), StoreError> {
        if let Some(me) = self.rules.policy.me().filter(|me| me.names().count() == 1) {
            let stored = contacts::find(&self.changes, me.id()).await?.peer;
            if stored.names().count() == 2 {
                self.account.refresh_rules(Some(stored));
                self.rules = self.account.rules();
            }
        }
        Ok(())
    }

    pub(super) async fn decide(&mut self, inbound: &InboundMessage) -> Result<(), StoreError> {
        let mut context = self.account.context();
        context.chat = Some(inbound.chat.clone());
        match self.admit(inbound, &mut context).await {
            Ok(()) => {}
            Err(Halt::Store(error)) => return Err(error),
            Err(Halt::Drop(reason, detail)) => {
                tracing::debug!(account = %context.account, %reason, "dropped a message");
                self.tell(Dropped { detail, ..Dropped::new(context, inbound.id.clone(), reason) });
            }
        }
        Ok(())
    }

    async fn admit(
        &mut self,
        inbound: &InboundMessage,
        context: &mut HookContext,
    ) -> Result<(), Halt> {
        let rules = Arc::clone(&self.rules);
        self.learn_names(inbound).await?;
        rules.policy.screen(inbound)?;
        if inbound.from_me && self.is_echo(inbound).await? {
            return Err(DropReason::OwnMessage.into());
        }
        let wire_name = inbound.counterpart();
        let wire_name =
            wire_name.ok_or(Halt::Drop(DropReason::NotAllowed, Some("it names no sender")))?;
        let sender = self.account.contact(&rules, &self.changes, wire_name).await?;
        context.sender = Some(sender.peer.best_name().clone());
        if seen::contains(&self.changes, &inbound.chat, &inbound.id, &sender.peer).await? {
            return Err(DropReason::Duplicate.into());
        }
        let verdict = rules.policy.check_sender(&inbound.chat, &sender.peer);
        if verdict == Err(DropReason::NotAllowed) && sender.peer.phone().is_none() {
            // Its id stays free, in case it comes again with the number.
            return Err(Halt::Drop(DropReason::NotAllowed, Some(UNRESOLVED)));
        }
        if inbound.imported {
            return Err(verdict.err().unwrap_or(DropReason::Stale).into());
        }
        seen::insert(&mut self.changes, &inbound.chat, &inbound.id, wire_name);
        verdict?;
        match inbound.content() {
            Some(content) => self.admit_content(inbound, content, sender, context).await,
            None => {
                rules.policy.check_age(inbound, self.changes.now)?;
                let mut payload = inbound.payload.clone();
                if let Inbound::Reaction { target, .. } = &mut payload {
                    let chat = if inbound.chat.is_group() {
                        inbound.chat.clone().into()
                    } else {
                        sender.peer
                    };
                    *target = self.as_we_know_it(&chat, target).await?;
                }
                self.effects.extend(typed_event(inbound.id.clone(), payload, context.clone()));
                Ok(())
            }
        }
    }

    async fn admit_content(
        &mut self,
        inbound: &InboundMessage,
        content: &Content,
        sender: Contact,
        context: &mut HookContext,
    ) -> Result<(), Halt> {
        let (rules, now) = (Arc::clone(&self.rules), self.changes.now);
        let group = Some(&inbound.chat).filter(|chat| chat.is_group()).cloned().map(Peer::from);
        let chat = group.as_ref().unwrap_or(&sender.peer);
        let message = Arc::new(self.message(inbound, content, chat, &sender.peer).await?);
        let origin = Origin {
            from_owner: message.from_owner,
            ..Origin::in_chat(&self.account.state.account, chat, &sender.peer)
        };
        let limit = rules.policy.settings.history_limit;
        let verdict = (rules.policy.check_age(inbound, now))
            .and_then(|()| rules.policy.check_mention(&message.chat, &message.content));
        if let Err(reason) = verdict {
            *context = context.clone().with_route(&rules.resolver.resolve(&origin));
            self.received(context, &message);
            history::keep(&mut self.changes, chat, &message, limit).await?;
            return Err(reason.into());
        }

        let routed = rules.router.route(&origin, &message.content, now).await;
        *context = context.clone().with_route(&routed.route);
        self.received(context, &message);
        if let Some(fallback) = routed.fallback {
            self.note_fallback(context, &message, &fallback).await?;
        }
        let id = self.account.sequence.next();
        if group.is_none() && !sender.is_keyed {
            contacts::keep_id(&mut self.changes, &sender.peer, id).await?;
        } else if group.is_some() && contacts::met(&self.changes, chat).await?.is_none() {
            contacts::meet(&mut self.changes, chat.id(), chat.id());
        }
        self.turns.push(PendingTurn {
            id,
            route: routed.route,
            messages: vec![message],
            history: history::take(&mut self.changes, chat, limit).await?,
            arrived_at: now,
            attempts: 0,
            forgiven: 0,
        });
        Ok(())
    }

    async fn message(
        &self,
        inbound: &InboundMessage,
        content: &Content,
        chat: &Peer,
        sender: &Peer,
    ) -> Result<Message, StoreError> {
        let mut content = content.clone();
        if let Some(quote) = &mut content.quote {
            quote.id = self.as_we_know_it(chat, &quote.id).await?;
            if let Some(ours) = sent::get_in(&self.changes, chat, &quote.id).await? {
                (quote.is_ours, quote.body) = (true, ours.text);
            }
        }
        Ok(Message {
            id: inbound.id.clone(),
            chat: inbound.chat.clone(),
            sender: sender.clone(),
            from_owner: self.rules.policy.is_owner(sender),
            sender_name: inbound.sender_name.clone(),
            timestamp: inbound.timestamp.unwrap_or(self.changes.now),
            content,
            participant: inbound.participant.clone().filter(|_| inbound.chat.is_group()),
            from_me: inbound.from_me,
        })
    }

    /// The id that our send returned, for a message that the wire now names by another.
    async fn as_we_know_it(&self, chat: &Peer, id: &MessageId) -> Result<MessageId, StoreError> {
        let ours = match self.account.transport.id_token(id) {
            Some(token) if sent::get_in(&self.changes, chat, id).await?.is_none() => {
                sent::by_token(&self.changes, chat, &token).await?
            }
            _ => None,
        };
        Ok(ours.unwrap_or_else(|| id.clone()))
    }

    async fn learn_names(&mut self, inbound: &InboundMessage) -> Result<(), StoreError> {
        let Some((hidden, phone)) = inbound.pair() else { return Ok(()) };
        let policy = &self.rules.policy;
        // On a message from us the other name may be ours, which we can tell only if we know ours.
        let could_be_ours = |alt: &Address| {
            policy.me().is_none_or(|me| me.names().all(|name| name.kind() != alt.kind()))
        };
        let doubtful =
            inbound.from_me && (inbound.chat.is_group() || inbound.alt.iter().any(could_be_ours));
        if doubtful || policy.is_me(hidden) || policy.is_me(phone) {
            return Ok(());
        }
        contacts::pair(&mut self.changes, hidden, phone).await
    }

    async fn is_echo(&self, inbound: &InboundMessage) -> Result<bool, StoreError> {
        if sent::get(&self.changes, &inbound.id).await?.is_some() {
            return Ok(true);
        }
        // Where the server picks the ids, an echo can come before the send has returned its id.
        let chat = self.account.contact(&self.rules, &self.changes, &inbound.chat).await?.peer;
        for name in chat.canonical_names() {
            drop(self.account.sending.awaiting_id.lock(name).await);
        }
        Ok(sent::get(&self.changes, &inbound.id).await?.is_some())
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
            && seen::contains(&self.changes, &message.chat, &quote.id, &message.sender).await?
        {
            return Ok(());
        }
        self.tell(Note::new(context.clone(), fallback.code(), fallback.to_string()));
        Ok(())
    }

    fn received(&mut self, context: &HookContext, message: &Arc<Message>) {
        if !message.from_me {
            self.tell(MessageReceived::new(context.clone(), Arc::clone(message)));
        }
    }

    fn tell(&mut self, event: impl Into<Effect>) {
        self.effects.push(event.into());
    }
}

fn typed_event(id: MessageId, payload: Inbound, context: HookContext) -> Option<Effect> {
    Some(match payload {
        Inbound::Content(_) => return None,
        Inbound::Reaction { target, emoji } => Reacted::new(context, id, target, emoji).into(),
        Inbound::Edit { target, body } => Edited::new(context, id, target, body).into(),
        Inbound::Delete { target } => Deleted::new(context, id, target).into(),
        Inbound::Vote { target, options } => Voted::new(context, id, target, options).into(),
    })
}
