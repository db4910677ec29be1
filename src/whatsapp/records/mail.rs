//! What is left for an account by those who do not run it: other nodes, and the admin commands.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{Key, State, inbox::PendingTurn};
use crate::{
    Action, Address, AddressKind, AgentId, MessageId, Peer, SessionKey, StoreError,
    state::Batch,
    whatsapp::transport::{InboundMessage, Receipt, TransportEvent},
};

/// Rows of [`Parcel`]s, taken strictly in order.
pub(crate) const MAIL: &str = "mail";
/// Rows that each hold an [`Ask`], which may be dealt with side by side.
pub(crate) const ASKS: &str = "asks";

/// Something that arrived on some node, and that the holder has yet to decide on.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Parcel {
    Messages(Vec<InboundMessage>),
    Alias {
        hidden: Address,
        phone: Address,
    },
    Receipt(Receipt),
    /// A message in a kind of chat that is ignored, and whose address would not read back.
    Ignored {
        id: MessageId,
        chat: String,
    },
    /// The linked number, as the node that received the rest knew it.
    Me(Peer),
}

impl Parcel {
    /// Leaves out all that would not read back, since that would spoil the whole row.
    pub(crate) fn of_message(mut message: InboundMessage) -> Self {
        let is_unknown = |address: &mut Address| address.kind() == AddressKind::Other;
        if is_unknown(&mut message.chat) {
            return Self::Ignored { id: message.id, chat: message.chat.jid() };
        }
        message.participant.take_if(is_unknown);
        message.alt.take_if(is_unknown);
        message.tidy();
        Self::Messages(vec![message])
    }
}

impl From<Parcel> for TransportEvent {
    fn from(parcel: Parcel) -> Self {
        match parcel {
            Parcel::Messages(messages) => Self::Messages(messages),
            Parcel::Alias { hidden, phone } => Self::Alias { hidden, phone },
            Parcel::Receipt(receipt) => Self::Receipt(receipt),
            Parcel::Ignored { id, chat } => {
                let message =
                    Address::from_wire(&chat).map(|chat| InboundMessage::new(id, chat, ""));
                Self::Messages(message.into_iter().collect())
            }
            Parcel::Me(me) => Self::LinkedAs(me),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ask {
    /// Host code's action, whose caller waits on another node.
    Action(Box<ForwardedAction>),
    /// Turns and jobs for the inbox.
    Turns(Vec<PendingTurn>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ForwardedAction {
    /// Names the answer. It is the idempotency key too, where the caller gave none.
    pub(crate) token: String,
    pub(crate) action: Action,
    pub(crate) session: SessionKey,
    pub(crate) agent: Option<AgentId>,
    pub(crate) idempotency_key: Option<String>,
    pub(crate) parent: Option<SessionKey>,
    pub(crate) nesting: u8,
    pub(crate) deadline: DateTime<Utc>,
}

impl ForwardedAction {
    pub(crate) fn chat(&self) -> Option<Address> {
        Some(self.action.to.as_ref()?.parse().ok()?.0)
    }
}

/// Who ends a forwarded action. The first claim stands, so that none is both sent and called failed.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Claim {
    /// A holder of the account.
    Taken,
    /// Its caller, at the deadline.
    Withdrawn,
}

/// The holder removes it together with the ask.
pub(crate) fn claim_key(state: &State, token: &str) -> Key {
    state.key("claim").text(token)
}

/// Makes `claim` unless there is one, and returns the one that stands.
pub(crate) async fn claim(state: &State, token: &str, claim: Claim) -> Result<Claim, StoreError> {
    let (key, answer) = (claim_key(state, token), answer(state, token).number(0));
    loop {
        let mut changes = state.changes();
        if let Some(earlier) = changes.get_and_hold(&key).await? {
            return Ok(earlier);
        }
        if claim == Claim::Withdrawn && changes.get_and_hold::<IgnoredAny>(&answer).await?.is_some()
        {
            return Ok(Claim::Taken);
        }
        changes.put(key.clone(), &claim);
        // A holder sends only after a later commit, which makes this one durable too.
        let relaxed = claim == Claim::Taken;
        if state.store.commit(Batch { relaxed, ..changes.into_batch() }).await? {
            return Ok(claim);
        }
    }
}

/// The prefix of the row that holds an action's result.
pub(crate) fn answer(state: &State, token: &str) -> Key {
    state.key("answer").text(token)
}
