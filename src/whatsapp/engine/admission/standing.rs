//! What a sender is to the account: an owner, a contact, a stranger for an extension, or nobody.

use crate::{
    Peer, StoreError,
    error::contain,
    hooks::DropReason,
    whatsapp::{
        engine::account::Account, extension::Standing, records::Changes, rules::Rules,
        transport::InboundMessage,
    },
};

pub(super) async fn standing(
    account: &Account,
    rules: &Rules,
    changes: &Changes<'_>,
    inbound: &InboundMessage,
    sender: &Peer,
) -> Result<Result<Standing, DropReason>, StoreError> {
    let verdict = match inbound.chat.is_group() {
        true => rules.policy.check_sender(&inbound.chat, sender),
        false => account.check_person(rules, changes, sender).await?,
    };
    let standing = match verdict {
        Ok(()) if rules.policy.is_owner(sender) => Ok(Standing::Owner),
        Ok(()) => Ok(Standing::Contact),
        Err(DropReason::NotAllowed | DropReason::Pairing)
            if inbound.chat.is_person() && account.diverts_strangers(rules) =>
        {
            inbound.content().map(|_| Standing::Stranger).ok_or(DropReason::NotAllowed)
        }
        Err(reason) => Err(reason),
    };
    // Its sender was not admitted when it arrived, and nothing is left to answer.
    Ok(if inbound.withheld { standing.and(Err(DropReason::NotAllowed)) } else { standing })
}

/// For a message that must be stored before it is decided on: empties it if it is sure to be dropped.
pub(in crate::whatsapp::engine) async fn withhold_if_rejected(
    account: &Account,
    message: &mut InboundMessage,
) {
    // If an extension panics here it will at intake too, which reports it.
    let deciding = contain(async { Ok(account.persist(|| is_rejected(account, message)).await) });
    if deciding.await.unwrap_or(false) {
        message.withhold();
    }
}

async fn is_rejected(account: &Account, message: &InboundMessage) -> Result<bool, StoreError> {
    let (rules, changes) = (account.rules(), account.state.changes());
    if rules.policy.screen(message) == Err(DropReason::IgnoredChat) {
        return Ok(true);
    }
    let Some(named) = message.sender() else { return Ok(false) };
    let verdict = async |sender: &Peer| standing(account, &rules, &changes, message, sender).await;
    let Err(reason) = verdict(&named).await? else { return Ok(false) };
    let mut knows_number = named.phone().is_some();
    for name in named.names() {
        let stored = account.contact(&rules, &changes, name).await?.peer;
        if verdict(&stored).await?.is_ok() {
            return Ok(false);
        }
        knows_number |= stored.phone().is_some();
    }
    // An event that still waits for the holder may give a number that the policy admits.
    Ok(knows_number || !matches!(reason, DropReason::NotAllowed | DropReason::Pairing))
}
