//! Whether a record that comes from outside the store can be read as its kind.

use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Key, boot, contacts, control, inbox, mail, outbox, sent, status, takeover};
use crate::{
    Address, MessageId, SendError, Sent, bindings::Mark, config::ThreadLimits, hooks::Spawned,
    message::Message,
};

/// An import refuses such a record while the file can still be mended.
pub(crate) fn readable(key: &str, value: &[u8]) -> Result<(), serde_json::Error> {
    fn as_a<T: DeserializeOwned>(value: &[u8]) -> Result<(), serde_json::Error> {
        serde_json::from_slice::<T>(value).map(drop)
    }
    let check = match Key::split(key).next().unwrap_or_default() {
        inbox::INBOX => as_a::<inbox::PendingTurn>,
        inbox::DEAD_LETTERS => as_a::<inbox::DeadTurn>,
        outbox::OUTBOX => as_a::<outbox::PendingSend>,
        control::PAUSES => as_a::<control::Pause>,
        control::APPROVED | "met" | "typed" => as_a::<Address>,
        takeover::TAKEOVERS => as_a::<takeover::Takeover>,
        mail::ASKS => as_a::<mail::Ask>,
        mail::MAIL => as_a::<Vec<mail::Parcel>>,
        "answer" => as_a::<Result<Sent, SendError>>,
        "boot" => as_a::<boot::Boot>,
        "claim" => as_a::<mail::Claim>,
        "drops" => as_a::<Vec<status::RecentDrop>>,
        "ext" => as_a::<IgnoredAny>,
        "first-contacts" => as_a::<outbox::FirstContacts>,
        "kept" if Key::split(key).count() == 3 => as_a::<Range<u64>>,
        "kept" => as_a::<Message>,
        "limits" => as_a::<Option<ThreadLimits>>,
        "name" => as_a::<contacts::Name>,
        "once" => as_a::<outbox::Once>,
        "pairing" => as_a::<Vec<control::PairingRequest>>,
        "part" => as_a::<outbox::StartedPart>,
        "receipt" => as_a::<sent::Progress>,
        "seen" => as_a::<Option<Address>>,
        "sent" => as_a::<Option<sent::SentMessage>>,
        "session" => as_a::<()>,
        "spawn" => as_a::<Spawned>,
        "thread" => as_a::<Mark>,
        "token" => as_a::<MessageId>,
        // A host may keep records of its own in the same store.
        _ => return Ok(()),
    };
    check(value)
}

/// Whether `key` holds only what any start leaves behind, so that an import may replace it.
pub(crate) fn is_bookkeeping(key: &str) -> bool {
    matches!(Key::split(key).next(), Some("boot" | "drops" | "limits"))
}
