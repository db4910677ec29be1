//! Who may speak, and who may be written to.

use chrono::{DateTime, Utc};

use super::transport::InboundMessage;
use crate::{
    AccountId, Address, AddressKind, Config, Peer,
    config::{DmPolicy, GroupPolicy, Settings},
    hooks::DropReason,
    message::Content,
    runtime::between,
};

/// One account's admission rules, as far as they need no stored state.
///
/// The channel adds the rules that do: duplicates, echoes, stored aliases and pauses.
///
/// ```
/// use wa_channel::whatsapp::{AccessPolicy, transport::InboundMessage};
/// use wa_channel::{Config, hooks::DropReason};
///
/// let config: Config = r#"{ channels: { whatsapp: { allowFrom: ["+15550000002"] } } }"#.parse()?;
/// let policy = AccessPolicy::new(&config, config.default_account());
///
/// let stranger = InboundMessage::new("M1".parse()?, "+15550000003".parse()?, "hello");
/// assert_eq!(policy.admit(&stranger, chrono::Utc::now()), Err(DropReason::NotAllowed));
/// # Ok::<(), wa_channel::BoxError>(())
/// ```
#[derive(Clone, Debug)]
pub struct AccessPolicy {
    pub(super) settings: Settings,
    me: Option<Peer>,
    self_chat: bool,
}

impl AccessPolicy {
    /// The policy of `account`, whose own number is not known yet.
    #[must_use]
    pub fn new(config: &Config, account: &AccountId) -> Self {
        let settings = config.settings(account);
        Self { self_chat: settings.self_chat_mode == Some(true), settings, me: None }
    }

    /// Gives the linked number and its LID, which self-chat and mentions depend on.
    #[must_use]
    pub fn linked_as(self, me: Peer) -> Self {
        let is_named = self.settings.allow_from.names(&me) || self.settings.owners.names(&me);
        Self { self_chat: self.settings.self_chat_mode.unwrap_or(is_named), me: Some(me), ..self }
    }

    /// Returns the sender of a message that may start a turn or an event.
    ///
    /// # Errors
    /// The first rule that drops it.
    pub fn admit(&self, message: &InboundMessage, now: DateTime<Utc>) -> Result<Peer, DropReason> {
        self.screen(message)?;
        let sender = if message.from_me { self.me.clone() } else { message.sender() };
        let sender = sender.ok_or(DropReason::NotAllowed)?;
        self.check_sender(&message.chat, &sender)?;
        self.check_age(message, now)?;
        message.content().map_or(Ok(()), |content| self.check_mention(&message.chat, content))?;
        Ok(sender)
    }

    /// Whether `sender` is in `owners`, or is the linked number while self-chat is on.
    #[must_use]
    pub fn is_owner(&self, sender: &Peer) -> bool {
        (self.settings.owners.names(sender) && !self.only_has_an_owners_number(sender))
            || (self.self_chat && sender.names().any(|name| self.is_me(name)))
    }

    /// Whether `owners` names `person` only by a number that was somebody else's.
    pub(super) fn only_has_an_owners_number(&self, person: &Peer) -> bool {
        let owners = &self.settings.owners;
        person.has_reused_number
            && owners.names(person)
            && !owners.named().any(|owner| person.is_surely(owner))
    }

    /// Who gets the channel's notices.
    pub(super) fn first_owner(&self) -> Option<&Address> {
        self.settings
            .owners
            .first()
            .or_else(|| self.me.as_ref().filter(|_| self.self_chat).map(Peer::id))
    }

    pub(super) fn me(&self) -> Option<&Peer> {
        self.me.as_ref()
    }

    pub(super) fn is_me(&self, address: &Address) -> bool {
        self.me.as_ref().is_some_and(|me| me.is(address))
    }

    /// On a personal number a receipt would tell friends that the owner has read their message.
    pub(super) fn sends_read_receipts(&self) -> bool {
        self.settings.send_read_receipts && !self.self_chat && !self.settings.observe_only
    }

    /// The rules that look at nothing but the message.
    pub(super) fn screen(&self, message: &InboundMessage) -> Result<(), DropReason> {
        if !(message.chat.is_person() || message.chat.is_group()) {
            return Err(DropReason::IgnoredChat);
        }
        if message.from_me && !(self.self_chat && self.is_me(&message.chat)) {
            return Err(DropReason::OwnMessage);
        }
        if message.content().is_some_and(Content::is_empty) {
            return Err(DropReason::NoContent);
        }
        Ok(())
    }

    pub(super) fn check_sender(&self, chat: &Address, sender: &Peer) -> Result<(), DropReason> {
        if !chat.is_group() {
            return self.check_person(sender);
        }
        let Settings { group_policy, groups, group_allow_from, .. } = &self.settings;
        match group_policy {
            GroupPolicy::Disabled => Err(DropReason::Disabled),
            _ if !groups.is_empty() && !groups.lists(chat) => Err(DropReason::GroupNotListed),
            GroupPolicy::Allowlist if !group_allow_from.admits(sender) => {
                Err(DropReason::NotAllowed)
            }
            _ => Ok(()),
        }
    }

    /// Whether `person` may write to the agent directly.
    pub(super) fn check_person(&self, person: &Peer) -> Result<(), DropReason> {
        let Settings { dm_policy, allow_from, relay, .. } = &self.settings;
        // With the relay on, `*` must not let a stranger reach the agent unrelayed.
        let anyone = allow_from.has_wildcard() && !relay.enabled;
        match dm_policy {
            DmPolicy::Disabled => Err(DropReason::Disabled),
            _ if anyone || allow_from.names(person) || self.is_owner(person) => Ok(()),
            DmPolicy::Pairing => Err(DropReason::Pairing),
            _ => Err(DropReason::NotAllowed),
        }
    }

    pub(super) fn check_age(
        &self,
        message: &InboundMessage,
        now: DateTime<Utc>,
    ) -> Result<(), DropReason> {
        let limit = self.settings.max_backlog;
        let too_old = message.timestamp.is_some_and(|sent| between(sent, now) > limit);
        if message.imported || (too_old && !limit.is_zero()) {
            return Err(DropReason::Stale);
        }
        Ok(())
    }

    pub(super) fn check_mention(
        &self,
        chat: &Address,
        content: &Content,
    ) -> Result<(), DropReason> {
        if chat.is_group()
            && self.settings.groups.requires_mention(chat)
            && !self.is_addressed(content)
        {
            return Err(DropReason::NoMention);
        }
        Ok(())
    }

    /// Whether a group message is meant for the agent.
    pub(super) fn is_addressed(&self, content: &Content) -> bool {
        let quote = content.quote.as_ref();
        if quote.is_some_and(|quote| quote.is_ours)
            || self.settings.mention_patterns.as_ref().is_some_and(|p| p.is_match(&content.text))
        {
            return true;
        }
        // In self-chat mode our ids are the owner's, so whoever tags them means the owner.
        let Some(me) = self.me.as_ref().filter(|_| !self.self_chat) else { return false };
        let mut named =
            content.mentions.iter().chain(quote.and_then(|quote| quote.author.as_ref()));
        named.any(|address| me.is(address)) || spells_out(me, &content.text)
    }

    /// Whether the config names `number` anywhere, or it is our own.
    pub(super) fn names(&self, number: &Peer) -> bool {
        let Settings { owners, allow_from, group_allow_from, send_to, .. } = &self.settings;
        let mut lists = [owners, allow_from, group_allow_from].into_iter().chain(send_to);
        lists.any(|list| list.names(number)) || self.is_me(number.id())
    }
}

/// Whether `text` has `@` and then all of our digits, and no more.
fn spells_out(me: &Peer, text: &str) -> bool {
    text.split('@').skip(1).any(|after| {
        let after = after.strip_prefix('+').unwrap_or(after);
        let digits = &after[..after.bytes().take_while(u8::is_ascii_digit).count()];
        me.names().any(|name| name.kind() == AddressKind::Hidden && name.user() == digits)
            || Address::parse_international(digits).is_ok_and(|number| me.is(&number))
    })
}
