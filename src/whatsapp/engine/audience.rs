//! Which chat an action goes to, and whether its sender may write there.

use super::account::Account;
use crate::{
    Address, AddressKind, Peer, StoreError,
    actions::{Refusal, RefusalReason, SendError},
    channel::{ActionRequest, TurnOrigin},
    whatsapp::records::contacts,
    whatsapp::rules::Rules,
};

pub(super) struct Recipient {
    /// What the transport is given.
    pub(super) address: Address,
    pub(super) peer: Peer,
    /// It is the chat that the turn came from.
    pub(super) is_own_chat: bool,
    pub(super) is_first_contact: bool,
}

pub(super) async fn resolve(
    account: &Account,
    rules: &Rules,
    request: &ActionRequest,
) -> Result<Recipient, SendError> {
    let message = request.turn.as_ref().and_then(TurnOrigin::message);
    let (address, is_bare) = match (&request.action.to, message) {
        (Some(target), _) => target.parse()?,
        (None, Some(message)) => (message.chat.clone(), false),
        (None, None) => {
            return Err(
                Refusal::new(RefusalReason::InvalidTarget, "the action names no chat").into()
            );
        }
    };
    let changes = account.state.changes();
    let contact = account.contact(rules, &changes, &address).await?;
    let peer = contact.peer;
    if let Some(message) = message.filter(|message| peer.is(&message.chat)) {
        let address = message.chat.clone();
        return Ok(Recipient { address, peer, is_own_chat: true, is_first_contact: false });
    }

    let met = contacts::met(&changes, &peer).await?;
    let is_acquainted = contact.is_keyed || met.is_some();
    if is_bare && !(is_acquainted || peer.names().count() > 1 || rules.policy.names(&peer)) {
        let detail = format!("{} is nobody we know; add + and the country code", address.user());
        return Err(Refusal::new(RefusalReason::InvalidTarget, detail).into());
    }
    if !request.is_notice && !may_write(account, rules, request, &peer, met.is_some()).await? {
        let detail = format!("{peer} may not be written to from here; see `sendTo`");
        return Err(Refusal::new(RefusalReason::TargetNotAllowed, detail).into());
    }
    if request.is_notice && rules.policy.only_has_an_owners_number(&peer) {
        let detail = format!("{peer} is no longer the owner's number; see `owners`");
        return Err(Refusal::new(RefusalReason::TargetNotAllowed, detail).into());
    }
    let is_first_contact = address.is_person()
        && !(is_acquainted || request.is_notice || rules.policy.is_owner(&peer));
    // A number has more than one national spelling, and only the one that WhatsApp uses works.
    let known_spelling = if contact.is_keyed { peer.phone().cloned() } else { met };
    let address =
        known_spelling.filter(|_| address.kind() == AddressKind::Phone).unwrap_or(address);
    Ok(Recipient { address, peer, is_own_chat: false, is_first_contact })
}

async fn may_write(
    account: &Account,
    rules: &Rules,
    request: &ActionRequest,
    target: &Peer,
    has_met: bool,
) -> Result<bool, StoreError> {
    let settings = &rules.policy.settings;
    if let Some(send_to) = &settings.send_to {
        return Ok(send_to.admits(target));
    }
    Ok(match target.id().kind() {
        _ if request.turn.as_ref().is_some_and(|turn| !turn.is_trusted) => false,
        AddressKind::Group => settings.groups.lists(target.id()) || has_met,
        AddressKind::Phone | AddressKind::Hidden => {
            account.check_person(rules, &account.state.changes(), target).await?.is_ok()
        }
        _ => false,
    })
}
