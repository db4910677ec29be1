//! Records that cannot be decoded. Each becomes a dead letter that keeps its bytes, and what takes
//! its place errs towards silence.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Key, State, contacts,
    control::{PAUSES, Pause, PauseCause},
    inbox::{self, DEAD_LETTERS, DeadTurn, INBOX, PendingTurn},
    mail::Claim,
    outbox::{self, FirstContacts, OUTBOX, Once, StartedPart},
    takeover::{TAKEOVERS, Takeover},
};
use crate::{
    Address, SessionKey, StoreError,
    actions::base64_bytes,
    routing::{MatchedBy, Route},
    runtime::later,
    state::{Entry, Salvage, Unreadable, encode},
};

/// A count of first contacts that is lost could have been at its cap for this long.
const FIRST_CONTACT_HOLD: Duration = Duration::from_secs(86_400);

/// A record exactly as it was found.
#[derive(Serialize, Deserialize)]
pub(crate) struct Remains {
    key: String,
    value: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Value {
    Text(String),
    Base64(#[serde(with = "base64_bytes")] Arc<[u8]>),
}

impl Remains {
    /// The turn that it held, if it is one and this release can read it.
    pub(super) fn turn(&self) -> Option<PendingTurn> {
        let Value::Text(text) = &self.value else { return None };
        match Key::split(&self.key).next()? {
            INBOX => serde_json::from_str(text).ok(),
            DEAD_LETTERS => serde_json::from_str::<DeadTurn>(text).ok()?.revive(),
            _ => None,
        }
    }
}

/// For those who only look: an unreadable record reads as its stand-in, and stays where it is.
pub(crate) struct LeaveInPlace;

#[async_trait]
impl Salvage for LeaveInPlace {
    async fn salvage(
        &self,
        state: &State,
        record: Unreadable,
    ) -> Result<Option<Entry>, StoreError> {
        stand_in(state, &record).await
    }
}

/// Returns the record's stand-in, and its dead letter unless somebody else changed it first.
pub(crate) async fn set_aside(
    state: &State,
    record: &Unreadable,
) -> Result<(Option<Entry>, Option<DeadTurn>), StoreError> {
    let (stand_in, letter) = (stand_in(state, record).await?, dead_letter(state, record));
    let mut changes = state.changes();
    changes.hold(&record.key, Some(record.entry.clone()));
    changes.set(record.key.clone(), stand_in.clone());
    // What was to be deleted in time must not stay for ever because it is damaged.
    let kept = encode(&letter, record.entry.expires_at);
    changes.set(inbox::dead_letter(state, letter.turn.id), Some(kept));
    Ok((stand_in, changes.commit().await?.then_some(letter)))
}

/// The part of the key that follows the kind and the account: a lane, a chat or a name.
pub(crate) fn subject(key: &Key) -> &str {
    Key::split(key.as_str()).nth(2).unwrap_or_default()
}

async fn stand_in(state: &State, record: &Unreadable) -> Result<Option<Entry>, StoreError> {
    let (key, until) = (&record.key, record.entry.expires_at);
    let address = Address::parse_international(subject(key)).ok();
    Ok(match (key.kind(), address) {
        // Without the count of starts, new rows could take the numbers of old ones.
        ("boot" | "importing", _) => return Err(record.flaw.at(key)),
        (PAUSES, Some(chat)) => {
            let cause = if until.is_some() { PauseCause::Takeover } else { PauseCause::Command };
            Some(encode(&Pause { chat, cause, until }, until))
        }
        (TAKEOVERS, _) => Some(encode(&Takeover { until: state.clock.now() }, until)),
        ("name", Some(name)) => Some(encode(&contacts::rebuild(state, name).await?, until)),
        // That these exist is what keeps a duplicate, an echo or a second start out.
        ("seen" | "sent" | "session", _) => Some(encode(&(), until)),
        ("once", _) => Some(encode(&Once::Ended(Err(outbox::untraceable())), until)),
        ("claim", _) => Some(encode(&Claim::Taken, until)),
        ("part", _) => Some(encode(&StartedPart { id: None, is_accepted: false }, until)),
        ("first-contacts", _) => {
            let held_until = Some(later(state.clock.now(), FIRST_CONTACT_HOLD));
            Some(encode(&FirstContacts { held_until, ..FirstContacts::default() }, until))
        }
        (DEAD_LETTERS, _) => Some(encode(&dead_letter(state, record), until)),
        // The rest grant or queue something, so it is safe for them to be absent.
        _ => None,
    })
}

fn dead_letter(state: &State, record: &Unreadable) -> DeadTurn {
    let (Unreadable { key, entry, flaw }, now) = (record, state.clock.now());
    let is_numbered = matches!(key.kind(), INBOX | OUTBOX | DEAD_LETTERS);
    let id = key.last_number().filter(|_| is_numbered).unwrap_or_else(|| {
        let digest = Sha256::new().chain_update(key.as_str()).chain_update(&entry.value).finalize();
        digest.iter().take(7).fold(0xff, |id, byte| id << 8 | u64::from(*byte))
    });
    let session = subject(key).parse().ok().filter(|_| key.kind() == INBOX);
    let session = session.unwrap_or_else(|| SessionKey::from_checked_parts(&["channel:records"]));
    let route = Route::new(session.agent().unwrap_or_default(), session, MatchedBy::Default);
    let value = match std::str::from_utf8(&entry.value) {
        Ok(text) => Value::Text(text.into()),
        Err(_) => Value::Base64(entry.value.as_slice().into()),
    };
    let name = Key::split(key.as_str()).collect::<Vec<_>>().join(" ");
    DeadTurn {
        turn: PendingTurn { id, ..PendingTurn::new(route, now) },
        error: format!("the record {name:?} cannot be read: {flaw}"),
        failed_at: now,
        sends: Default::default(),
        unreadable: Some(Remains { key: key.as_str().into(), value }),
    }
}
