//! Addresses as the client writes them, and who is who.

use std::sync::Arc;

use whatsapp_rust::{
    Client, Jid,
    wacore::{client::context::GroupInfo, types::message::AddressingMode},
};

use super::errors::{self, permanent};
use crate::{Address, Peer, TransportError};

pub(super) fn jid(address: &Address) -> Result<Jid, TransportError> {
    let wire = address.jid();
    let jid = wire.parse().ok().filter(|_| wire.contains('@'));
    jid.ok_or_else(|| permanent("a linked device cannot write to this kind of address"))
}

pub(super) fn address(jid: &Jid) -> Option<Address> {
    Address::from_wire(&jid.to_non_ad_string()).ok()
}

pub(super) fn me(client: &Client) -> Option<Peer> {
    let me = Peer::from(address(&client.pn()?)?);
    Some(client.lid().as_ref().and_then(address).into_iter().fold(me, Peer::also_known_as))
}

/// The name under which the others in `chat` know us.
pub(super) async fn me_in(client: &Client, chat: &Address) -> Result<Jid, TransportError> {
    let uses_lid = if chat.is_group() {
        group(client, chat).await?.addressing_mode == AddressingMode::Lid
    } else {
        jid(chat)?.is_lid()
    };
    let me = client.lid().filter(|_| uses_lid).or_else(|| client.pn());
    me.map(|me| me.to_non_ad()).ok_or_else(errors::not_connected)
}

pub(super) async fn group(
    client: &Client,
    chat: &Address,
) -> Result<Arc<GroupInfo>, TransportError> {
    client.groups().query_info(&jid(chat)?).await.map_err(|error| errors::of_query(&error))
}

/// The LID of a number or the number of a LID, if the client has met the pair.
pub(super) async fn other_name(client: &Client, person: &Jid) -> Option<Jid> {
    let pair = client.get_lid_pn_entry(person).await.ok()??;
    Some(if person.is_lid() { Jid::pn(&*pair.phone_number) } else { Jid::lid(&*pair.lid) })
}

pub(super) async fn look_up(
    client: &Client,
    number: &Address,
) -> Result<Option<Address>, TransportError> {
    let answers = client.contacts().is_on_whatsapp(&[jid(number)?]).await;
    match answers.map_err(|error| errors::of_query(&error))?.pop() {
        Some(answer) if answer.contact_error.is_some() => {
            Err(errors::retryable("the server could not look the number up"))
        }
        Some(answer) if answer.is_registered => {
            Ok(address(answer.pn_jid.as_ref().unwrap_or(&answer.jid)))
        }
        _ => Ok(None),
    }
}
