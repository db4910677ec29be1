//! What each input value asks for.

use std::{
    io::{BufReader, Read},
    time::Duration,
};

use crate::{
    AccountId, Address, AddressKind, AgentId, MessageId, Peer, SessionKey,
    actions::Target,
    json::has_too_many_values,
    message::clip,
    whatsapp::{
        baileys,
        transport::{InboundMessage, TransportEvent},
    },
};
use chrono::{DateTime, Utc};
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::Stream;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::values::Values;

/// How many values are read ahead of the channel.
const READ_AHEAD: usize = 4;

#[derive(Default)]
pub(super) struct Input {
    pub(super) messages: Vec<InboundMessage>,
    /// What else a webhook held.
    pub(super) events: Vec<TransportEvent>,
    /// The webhook's changes that are not about messages.
    pub(super) ignored: Vec<String>,
    pub(super) step: Option<Step>,
    pub(super) problems: Vec<String>,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub(super) enum Step {
    Send {
        session: SessionKey,
        agent: Option<AgentId>,
        to: Target,
        text: String,
    },
    React {
        session: SessionKey,
        agent: Option<AgentId>,
        to: Target,
        message_id: MessageId,
        emoji: String,
    },
    Poll {
        session: SessionKey,
        agent: Option<AgentId>,
        to: Target,
        question: String,
        options: Vec<String>,
    },
    Answer {
        text: String,
    },
    Wait {
        #[serde(deserialize_with = "seconds")]
        seconds: Duration,
    },
    Restart {},
    Prune {
        session: SessionKey,
    },
    Approve {
        peer: Address,
    },
    Alias {
        lid: Address,
        phone: Address,
    },
    Account {
        id: AccountId,
        #[serde(rename = "self", default, deserialize_with = "linked_number")]
        me: Option<Peer>,
    },
}

/// Reads on a thread of its own, since standard input blocks.
pub(super) fn read_in_background(
    source: Box<dyn Read + Send>,
) -> impl Stream<Item = (usize, Input)> + Unpin {
    let (inputs, mut read) = tokio::sync::mpsc::channel(READ_AHEAD);
    std::thread::spawn(move || {
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        Values::new(BufReader::with_capacity(1 << 16, text)).try_for_each(|(line, value)| {
            let input = value.and_then(|json| Input::parse(&json));
            let problem = |problem| Input { problems: vec![problem], ..Input::default() };
            inputs.blocking_send((line, input.unwrap_or_else(problem))).ok()
        })
    });
    futures::stream::poll_fn(move |context| read.poll_recv(context))
}

impl Input {
    pub(super) fn times(&self) -> impl Iterator<Item = DateTime<Utc>> {
        self.messages.iter().filter_map(|message| message.timestamp)
    }

    #[cfg(feature = "cloud")]
    fn from_webhook(changes: Vec<crate::cloud::Change>) -> Self {
        use crate::cloud::Change;

        let mut input = Self::default();
        for change in changes {
            match change {
                Change::Ignored { field } => input.ignored.push(field),
                Change::Unreadable(problem) => input.problems.push(problem.into()),
                Change::Events { events, .. } => events.into_iter().for_each(|event| match event {
                    TransportEvent::Messages(messages) => input.messages.extend(messages),
                    TransportEvent::Malformed(problem) => input.problems.push(problem),
                    event => input.events.push(event),
                }),
            }
        }
        input
    }

    fn parse(json: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct HasStep<'a> {
            #[serde(borrow, rename = "do")]
            _name: &'a RawValue,
        }
        let mut input = Self::default();
        for parsed in baileys::parse(json) {
            match parsed {
                Ok(message) => input.messages.push(message),
                Err(problem) => input.problems.push(problem.to_string()),
            }
        }
        #[cfg(feature = "cloud")]
        if input.messages.is_empty()
            && let Ok(changes) = crate::cloud::read_webhook(json.as_bytes())
        {
            return Ok(Self::from_webhook(changes));
        }
        let is_object = json.trim_start().starts_with('{');
        if input.messages.is_empty()
            && is_object
            && serde_json::from_str::<HasStep<'_>>(json).is_ok()
        {
            if has_too_many_values(json) {
                return Err("bad step: it is over the limit of 250,000 values".into());
            }
            let step = serde_json::from_str(json).map_err(|error| {
                // serde quotes what it did not expect, which may be megabytes long.
                format!("bad step: {}", clip(&error.to_string(), 300))
            })?;
            if let Step::Alias { lid, phone } = &step
                && (lid.kind(), phone.kind()) != (AddressKind::Hidden, AddressKind::Phone)
            {
                return Err("bad step: `alias` takes a LID and a phone number".into());
            }
            return Ok(Self { step: Some(step), ..Self::default() });
        }
        Ok(input)
    }
}

pub(super) fn own_names(names: &[Address]) -> Result<Option<Peer>, &'static str> {
    let mut names = names.to_vec();
    names.dedup();
    match names.as_slice() {
        [] => Ok(None),
        [only] if only.is_person() => Ok(Some(only.clone().into())),
        [one, other] if one.is_person() && other.is_person() && one.kind() != other.kind() => {
            Ok(Some(Peer::from(one.clone()).also_known_as(other.clone())))
        }
        _ => Err("give one phone number, one LID, or one of each"),
    }
}

fn linked_number<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Peer>, D::Error> {
    own_names(&Option::<Vec<_>>::deserialize(from)?.unwrap_or_default()).map_err(de::Error::custom)
}

fn seconds<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    Duration::try_from_secs_f64(f64::deserialize(from)?).map_err(de::Error::custom)
}
