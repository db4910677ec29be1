//! Gets one stored send onto the wire, part by part, so that no part goes twice.

use std::time::Duration;

use super::{
    account::{Account, Durability},
    first_contact, receipts,
};
use crate::{
    Address, AddressKind, MessageId, Peer, StoreError, TransportError,
    TransportErrorKind::{self, OutcomeUnknown, Permanent, Retryable},
    actions::{Refusal, RefusalReason, SendError, Sent},
    bindings::{BindingKey, ThreadBinding},
    runtime::{backoff, between, unless, within},
    whatsapp::rules::Rules,
    whatsapp::{
        records::{
            Key, contacts, control,
            outbox::{self, PendingSend, StartedPart},
            queue::Row,
            sent::{self, SentMessage},
        },
        transport::{Outgoing, Payload},
    },
};

const SEND_TIMEOUT: Duration = Duration::from_secs(60);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(300);
pub(super) const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub(super) fn check_not_observing(rules: &Rules) -> Result<(), Refusal> {
    if rules.policy.settings.observe_only {
        return Err(Refusal::new(RefusalReason::ObserveOnly, "the account has `observeOnly`"));
    }
    Ok(())
}

pub(super) async fn check_not_taken_over(
    account: &Account,
    chat: &Peer,
) -> Result<Result<(), Refusal>, StoreError> {
    Ok(match control::is_taken_over(&account.state.changes(), chat).await? {
        true => Err(Refusal::new(RefusalReason::Paused, "the owner has taken over this chat")),
        false => Ok(()),
    })
}

pub(super) struct Transmission<'a> {
    account: &'a Account,
    send: &'a PendingSend,
    /// An earlier run may have sent some of it.
    is_resumed: bool,
    parts_key: Key,
    chat: Address,
    accepted: Vec<MessageId>,
    /// The part in hand may have reached the server.
    in_doubt: bool,
    failures: u32,
    /// This send is what made the chat known.
    has_met: bool,
}

/// Why a transmission goes no further.
enum Halt {
    Refused(Refusal),
    Failed(TransportError),
    /// The account is stopping, and the send stays in the outbox.
    Stranded,
}

impl<'a> Transmission<'a> {
    pub(super) fn new(account: &'a Account, row: &'a Row<PendingSend>, is_resumed: bool) -> Self {
        Self {
            account,
            send: &row.value,
            is_resumed,
            parts_key: outbox::parts(&account.state, row.number),
            chat: row.value.chat.clone(),
            accepted: Vec::new(),
            in_doubt: false,
            failures: 0,
            has_met: false,
        }
    }

    /// Returns `None` if the account stopped first.
    pub(super) async fn run(mut self) -> Option<Result<Sent, SendError>> {
        let result = self.all_parts().await;
        if result.is_err() && self.is_opening_chat() {
            // Nothing left, so the next send there is a first contact too.
            let chat = &self.send.chat;
            self.account.save(Durability::Now, |changes| contacts::unmeet(changes, chat)).await;
        }
        let cause = match result {
            Ok(()) => return Some(Ok(self.accepted.into())),
            Err(Halt::Stranded) => return None,
            Err(Halt::Refused(refusal)) if self.accepted.is_empty() && !self.in_doubt => {
                return Some(Err(refusal.into()));
            }
            Err(Halt::Refused(refusal)) => TransportError::new(Permanent, refusal),
            Err(Halt::Failed(cause)) => cause,
        };
        Some(Err(match self.accepted {
            sent if self.in_doubt => SendError::Unknown { sent, cause },
            sent if sent.is_empty() => SendError::Failed(cause),
            sent => SendError::Partial { sent, cause },
        }))
    }

    async fn all_parts(&mut self) -> Result<(), Halt> {
        let account = self.account;
        let mut is_new_chat = self.send.is_first_contact;
        if is_new_chat {
            let (changes, chat) = (account.state.changes(), self.chat.clone().into());
            if let Some(address) = account.persist(|| contacts::met(&changes, &chat)).await {
                (self.chat, is_new_chat) = (address, false);
            }
        }
        let mut resumed_id = if self.is_resumed { self.resume().await? } else { None };
        if is_new_chat {
            self.make_first_contact().await?;
            self.has_met = true;
        }
        for part in self.send.parts.iter().skip(self.accepted.len()) {
            let id = resumed_id.take().or_else(|| account.transport.new_message_id());
            let id =
                self.one_part(Outgoing { id, chat: self.chat.clone(), ..part.clone() }).await?;
            self.accepted.push(id);
            (self.in_doubt, self.failures) = (false, 0);
        }
        Ok(())
    }

    /// Picks up where an earlier run left off. Returns the id of a part that must be repeated.
    async fn resume(&mut self) -> Result<Option<MessageId>, Halt> {
        let (account, parts) = (self.account, &self.send.parts);
        let started: Vec<(_, StartedPart)> =
            account.persist(|| account.state.scan(&self.parts_key, None, parts.len())).await;
        let last = started.len();
        let mut doubtful = None;
        for (at, ((_, started), part)) in started.into_iter().zip(parts).enumerate() {
            match started.id {
                // A part is started only once the one before it was accepted.
                Some(id) if started.is_accepted || at + 1 < last => {
                    if at + 1 == last {
                        self.bind(&id, part).await;
                    }
                    self.accepted.push(id);
                }
                id => {
                    (self.in_doubt, doubtful) = (true, id);
                    break;
                }
            }
        }
        if self.in_doubt && doubtful.is_none() {
            let cause = TransportError::new(OutcomeUnknown, "the process ended during the send");
            return Err(Halt::Failed(cause));
        }
        if self.accepted.len() < parts.len() && self.time_left().is_zero() {
            return Err(expired());
        }
        Ok(doubtful)
    }

    async fn make_first_contact(&mut self) -> Result<(), Halt> {
        let (account, number) = (self.account, &self.send.chat);
        // Checked before the lookup too, since a flood of lookups looks as bad as one of messages.
        first_contact::check(account).await.map_err(Halt::Refused)?;
        while number.kind() == AddressKind::Phone {
            self.wait_for_link().await?;
            let looking = account.transport.look_up(number);
            match account.call_transport(SEND_TIMEOUT, Retryable, looking).await {
                Ok(found) => {
                    let absent = || TransportError::new(Permanent, "the number is not on WhatsApp");
                    self.chat = found.ok_or_else(|| Halt::Failed(absent()))?;
                    break;
                }
                Err(error) if error.kind == TransportErrorKind::Unsupported => break,
                Err(error) => self.wait_to_retry(error).await?,
            }
        }
        // The first part is recorded only on its first try.
        self.failures = 0;
        first_contact::count(account, number, &self.chat).await.map_err(Halt::Refused)
    }

    async fn one_part(&mut self, part: Outgoing) -> Result<MessageId, Halt> {
        let account = self.account;
        loop {
            self.wait_for_link().await?;
            let connections = account.status.read(|status| status.connections);
            let pacing = (account.capabilities.pacing, account.rules().policy.settings.pacing);
            account.sending.pacer.wait(account.clock(), &self.chat, pacing.0, pacing.1).await;
            // The wait may have been long.
            self.wait_for_link().await?;
            if connections != account.status.read(|status| status.connections) {
                // All the turns that came during the outage would otherwise be taken at once.
                continue;
            }
            self.check_still_wanted().await.map_err(Halt::Refused)?;
            let result = match &part.id {
                Some(id) => self.send_under(id, &part).await,
                None => self.send_for_id(&part).await,
            };
            let error = match result {
                Ok(id) => return Ok(id),
                Err(error) => error,
            };
            self.in_doubt |= error.kind == OutcomeUnknown;
            if self.in_doubt && part.id.is_none() {
                return Err(Halt::Failed(error));
            }
            self.wait_to_retry(error).await?;
        }
    }

    async fn check_still_wanted(&self) -> Result<(), Refusal> {
        let (account, rules) = (self.account, self.account.rules());
        check_not_observing(&rules)?;
        if self.is_opening_chat() {
            first_contact::check_hold(account)?;
        }
        if !self.send.yields_to_owner {
            return Ok(());
        }
        let checking = account.persist(|| async {
            let chat = account.contact(&rules, &account.state.changes(), &self.chat).await?;
            check_not_taken_over(account, &chat.peer).await
        });
        checking.await
    }

    /// With our own id, the echo mark and the binding are in place before the message leaves.
    async fn send_under(
        &self,
        id: &MessageId,
        part: &Outgoing,
    ) -> Result<MessageId, TransportError> {
        if self.failures == 0 {
            self.record(id, part, false).await;
        }
        let actual = self.call(part).await?;
        if actual != *id {
            self.record(&actual, part, true).await;
        }
        Ok(actual)
    }

    async fn send_for_id(&self, part: &Outgoing) -> Result<MessageId, TransportError> {
        let (account, key) = (self.account, self.part_key());
        let started = StartedPart { id: None, is_accepted: false };
        account.save(Durability::Now, |changes| changes.put(key.clone(), &started)).await;
        let _echo_waits = account.sending.awaiting_id.lock(self.chat.canonical()).await;
        let result = self.call(part).await;
        match &result {
            Ok(id) => self.record(id, part, true).await,
            Err(error) if error.kind == OutcomeUnknown => {}
            Err(_) => account.save(Durability::Now, |changes| changes.delete(key.clone())).await,
        }
        result
    }

    async fn call(&self, part: &Outgoing) -> Result<MessageId, TransportError> {
        // A node that was frozen may wake here, with all its checks and writes behind it.
        if self.account.has_lost_lease() {
            std::future::pending::<()>().await;
        }
        let is_upload = matches!(part.payload, Payload::Media(_));
        let limit = if is_upload { UPLOAD_TIMEOUT } else { SEND_TIMEOUT };
        let sending = self.account.transport.send(part.clone());
        self.account.call_transport(limit, OutcomeUnknown, sending).await
    }

    /// Stores the id of the part in hand, then binds it. The outbox row outlives both.
    async fn record(&self, id: &MessageId, part: &Outgoing, is_accepted: bool) {
        let message = SentMessage {
            chat: self.chat.clone(),
            session: self.send.session.clone(),
            agent: self.send.agent.clone(),
            text: part.disappears_after.is_none().then(|| part.payload.text().into()),
        };
        let token = self.account.transport.id_token(id);
        let saved = self.account.save(Durability::Now, |changes| {
            changes.put(self.part_key(), &StartedPart { id: Some(id.clone()), is_accepted });
            sent::put(changes, id, &message);
            token.iter().for_each(|token| sent::put_token(changes, token, id));
        });
        saved.await;
        self.bind(id, part).await;
        if is_accepted {
            receipts::release_early(self.account, id).await;
        }
    }

    async fn bind(&self, id: &MessageId, part: &Outgoing) {
        if self.send.is_notice || matches!(part.payload, Payload::Reaction { .. }) {
            return;
        }
        let (account, rules) = (self.account, self.account.rules());
        let account_id = account.state.account.clone();
        let key = BindingKey { account_id, chat: self.chat.clone(), stanza_id: id.clone() };
        let (session, agent) = (self.send.session.clone(), self.send.agent.clone());
        let mut binding = ThreadBinding::new(key, session, agent, account.clock().now());
        binding.limits = self.send.thread_limits;
        match &self.send.parent {
            Some(parent) => {
                account.persist(|| rules.router.spawn(binding.clone(), parent.clone())).await
            }
            None => account.persist(|| rules.router.record(binding.clone())).await,
        }
    }

    fn is_opening_chat(&self) -> bool {
        self.has_met && self.accepted.is_empty() && !self.in_doubt
    }

    fn part_key(&self) -> Key {
        self.parts_key.clone().number(self.accepted.len() as u64)
    }

    fn time_left(&self) -> Duration {
        between(self.account.clock().now(), self.send.deadline)
    }

    async fn wait_for_link(&self) -> Result<(), Halt> {
        let status = &self.account.status;
        if status.read(|status| status.is_connected()) {
            return Ok(());
        }
        let settled = status.until(|status| status.is_connected() || status.is_stopping());
        within(self.account.clock(), self.time_left(), settled).await;
        match status.read(|status| status.is_stranded()) {
            true => Err(Halt::Stranded),
            false if self.time_left().is_zero() => Err(expired()),
            false => Ok(()),
        }
    }

    /// Returns once another try is due, or fails if `error` or the deadline rules one out.
    async fn wait_to_retry(&mut self, error: TransportError) -> Result<(), Halt> {
        use TransportErrorKind::{Banned, LoggedOut, Replaced, Restricted};
        let account = self.account;
        match error.kind {
            Restricted => first_contact::hold(account, &error).await,
            Banned | LoggedOut | Replaced => {
                // The caller hears at once that the send is still queued, so it must be.
                account.give_up(error).await;
                return Err(Halt::Stranded);
            }
            _ => {}
        }
        self.failures += 1;
        let wait =
            backoff(self.failures, LONGEST_BACKOFF).max(error.retry_after.unwrap_or_default());
        if !matches!(error.kind, Retryable | OutcomeUnknown) || wait >= self.time_left() {
            return Err(Halt::Failed(error));
        }
        // A new connection is reason to try at once, unless the server named a time.
        let before = account.status.read(|status| status.connections);
        let changed = account.status.until(|status| {
            status.is_stranded() || (status.connections != before && error.retry_after.is_none())
        });
        unless(changed, account.clock().sleep(wait)).await;
        Ok(())
    }
}

fn expired() -> Halt {
    Halt::Failed(too_late())
}

pub(super) fn too_late() -> TransportError {
    TransportError::new(Retryable, "the account was not connected before the deadline")
}
