//! Who a message is from, and which of our messages it is about.

use super::Admission;
use crate::{
    Address, MessageId, Peer, StoreError,
    hooks::{Note, NoteCode},
    message::{Content, Message},
    whatsapp::{
        records::{
            contacts::{self, Contact},
            sent, succession,
        },
        transport::InboundMessage,
    },
};

impl Admission<'_> {
    /// Stores a pair that the transport reports.
    pub(in crate::whatsapp::engine) async fn alias(
        &mut self,
        one: &Address,
        other: &Address,
    ) -> Result<(), StoreError> {
        if let Some((hidden, phone)) = Address::as_pair(one, other) {
            self.pair(hidden, phone).await?;
        }
        self.complete_own_names().await
    }

    /// A transport may give only our number, and report our LID as an alias.
    pub(super) async fn complete_own_names(&mut self) -> Result<(), StoreError> {
        if let Some(me) = self.rules.policy.me().filter(|me| me.names().count() == 1) {
            let stored = contacts::find(&self.ledger.changes, me.id()).await?.peer;
            if stored.names().count() == 2 {
                self.account.refresh_rules(Some(stored));
                self.rules = self.account.rules();
            }
        }
        Ok(())
    }

    pub(super) async fn contact(&self, address: &Address) -> Result<Contact, StoreError> {
        self.account.contact(&self.rules, &self.ledger.changes, address).await
    }

    pub(super) async fn learn_names(&mut self, inbound: &InboundMessage) -> Result<(), StoreError> {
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
        // An import tells how things were, and must not undo what has been learnt since.
        let changes = &self.ledger.changes;
        if inbound.imported
            && (contacts::was_paired(changes, phone).await?
                || contacts::was_paired(changes, hidden).await?)
        {
            return Ok(());
        }
        self.pair(hidden, phone).await
    }

    async fn pair(&mut self, hidden: &Address, phone: &Address) -> Result<(), StoreError> {
        for lost in contacts::pair(&mut self.ledger.changes, hidden, phone).await? {
            Box::pin(succession::clear(&mut self.ledger.changes, &lost)).await?;
            let detail =
                format!("{} no longer has {}; {hidden} now has {phone}", lost.holder, lost.phone);
            self.ledger.emit(Note::new(self.account.context(), NoteCode::NumberMoved, detail));
        }
        Ok(())
    }

    pub(super) async fn is_echo(&self, inbound: &InboundMessage) -> Result<bool, StoreError> {
        if sent::contains(&self.ledger.changes, &inbound.id).await? {
            return Ok(true);
        }
        // Where the server picks the ids, an echo can come before the send has returned its id.
        for name in self.contact(&inbound.chat).await?.peer.canonical_names() {
            drop(self.account.sending.awaiting_id.lock(name).await);
        }
        sent::contains(&self.ledger.changes, &inbound.id).await
    }

    /// The id that our send returned, for a message that the wire now names by another.
    pub(super) async fn as_we_know_it(
        &self,
        chat: &Peer,
        id: &MessageId,
    ) -> Result<MessageId, StoreError> {
        let changes = &self.ledger.changes;
        let ours = match self.account.transport.id_token(id) {
            Some(token) if sent::get_in(changes, chat, id).await?.is_none() => {
                sent::by_token(changes, Some(chat), &token).await?
            }
            _ => None,
        };
        Ok(ours.unwrap_or_else(|| id.clone()))
    }

    pub(super) fn message(
        &self,
        inbound: &InboundMessage,
        content: Content,
        sender: &Peer,
    ) -> Message {
        Message {
            id: inbound.id.clone(),
            chat: inbound.chat.clone(),
            sender: sender.clone(),
            from_owner: inbound.from_me || self.rules.policy.is_owner(sender),
            sender_name: inbound.sender_name.clone(),
            timestamp: inbound.timestamp.unwrap_or(self.ledger.now()),
            content,
            participant: inbound.participant.clone().filter(|_| inbound.chat.is_group()),
            from_me: inbound.from_me,
        }
    }
}
