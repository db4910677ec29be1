//! Writing to somebody who has never written to us, which is what gets numbers banned.

use std::time::Duration;

use super::account::{Account, Durability};
use crate::{
    Address, StoreError, TransportError,
    actions::{Refusal, RefusalReason},
    hooks::NoteCode,
    runtime::{between, later},
    whatsapp::records::{
        contacts,
        outbox::{self, FirstContacts},
    },
};

const DAY: Duration = Duration::from_secs(86_400);

pub(super) async fn try_load(account: &Account) -> Result<FirstContacts, StoreError> {
    Ok(account.state.get(&outbox::first_contacts(&account.state)).await?.unwrap_or_default())
}

async fn load(account: &Account) -> FirstContacts {
    account.persist(|| try_load(account)).await
}

/// Whether the account may start another chat now.
pub(super) async fn check(account: &Account) -> Result<FirstContacts, Refusal> {
    let (mut recent, now) = (load(account).await, account.clock().now());
    {
        // A record that was set aside leaves a hold in its place.
        let held_until = &mut account.vitals.lock().first_contacts_held_until;
        *held_until = recent.held_until.max(*held_until);
    }
    check_hold(account)?;
    recent.times.retain(|time| between(*time, now) < DAY);
    let configured = account.rules().policy.settings.pacing.first_contacts_per_day;
    match configured.or(account.capabilities.pacing.first_contacts_per_day) {
        Some(cap) if recent.times.len() >= cap as usize => {
            return refuse(format!("the account has started its {cap} new chats for 24 hours"));
        }
        Some(_) => recent.times.push(now),
        None => {}
    }
    Ok(recent)
}

/// Refuses while WhatsApp restricts the account's new chats.
pub(super) fn check_hold(account: &Account) -> Result<(), Refusal> {
    let held_until = account.vitals.lock().first_contacts_held_until;
    match held_until.filter(|end| *end > account.clock().now()) {
        Some(end) => refuse(format!("WhatsApp has restricted new chats until {end}")),
        None => Ok(()),
    }
}

fn refuse<T>(detail: String) -> Result<T, Refusal> {
    Err(Refusal::new(RefusalReason::FirstContactLimit, detail))
}

/// Counts a first contact with `number`, which WhatsApp knows as `address`.
pub(super) async fn count(
    account: &Account,
    number: &Address,
    address: &Address,
) -> Result<(), Refusal> {
    let _one_at_a_time = account.sending.first_contacts.lock().await;
    let recent = check(account).await?;
    let saved = account.save(Durability::Now, |changes| {
        contacts::meet(changes, number, address);
        changes.put(outbox::first_contacts(changes.state), &recent);
    });
    saved.await;
    Ok(())
}

/// Holds first contacts for as long as WhatsApp said, or for a day. The host is told once.
pub(super) async fn hold(account: &Account, cause: &TransportError) {
    let one_at_a_time = account.sending.first_contacts.lock().await;
    let (mut recent, now) = (load(account).await, account.clock().now());
    if recent.held_until.is_some_and(|end| end > now) {
        return;
    }
    let end = later(now, cause.retry_after.unwrap_or(DAY));
    recent.held_until = Some(end);
    let key = outbox::first_contacts(&account.state);
    account.save(Durability::Now, |changes| changes.put(key.clone(), &recent)).await;
    account.vitals.lock().first_contacts_held_until = Some(end);
    drop(one_at_a_time);
    let detail = format!("first contacts are held until {end}: {cause}");
    account.note(account.context(), NoteCode::Restricted, detail).await;
}
