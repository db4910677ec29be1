//! The people in these tests, and the Baileys messages that they send.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use wa_channel::Address;
use wa_channel::whatsapp::{baileys, transport::InboundMessage};

use crate::harness::parse;

pub(crate) const OWNER: &str = "+15550000001";
pub(crate) const ANA: &str = "+15550000002";
pub(crate) const ANA_LID: &str = "900000000000002@lid";
pub(crate) const BEN: &str = "+15550000003";
pub(crate) const STRANGER: &str = "+15550000004";
pub(crate) const ME: &str = "+15550000009";
pub(crate) const MY_LID: &str = "900000000000009@lid";
pub(crate) const GROUP: &str = "120363000000000001@g.us";
pub(crate) const OTHER_GROUP: &str = "120363000000000002@g.us";

pub(crate) const MAIN_SESSION: &str = "agent:main:main";
pub(crate) const ANA_SESSION: &str = "agent:main:whatsapp:dm:+15550000002";
pub(crate) const BEN_SESSION: &str = "agent:main:whatsapp:dm:+15550000003";
pub(crate) const JOB_SESSION: &str = "session:standup";

/// A `WAMessage`. Each gets an id of its own unless it is given one.
#[derive(Clone)]
pub(crate) struct Wire(pub(crate) Value);

pub(crate) fn dm(chat: &str, text: &str) -> Wire {
    with_content(chat, json!({ "extendedTextMessage": { "text": text } }))
}

pub(crate) fn in_group(sender: &str, text: &str) -> Wire {
    dm(GROUP, text).key("participant", jid(sender))
}

pub(crate) fn with_content(chat: &str, message: Value) -> Wire {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let id = format!("IN{}", MADE.fetch_add(1, Relaxed));
    Wire(json!({ "key": { "remoteJid": jid(chat), "id": id }, "message": message }))
}

pub(crate) fn jid(name: &str) -> String {
    if name.starts_with('+') { parse::<Address>(name).jid() } else { name.into() }
}

impl Wire {
    pub(crate) fn key(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["key"][field] = value.into();
        self
    }

    pub(crate) fn field(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0[field] = value.into();
        self
    }

    /// Sets a field of the content's `contextInfo`.
    pub(crate) fn context(mut self, field: &str, value: impl Into<Value>) -> Self {
        let content = self.0["message"].as_object_mut().unwrap().values_mut().next().unwrap();
        content["contextInfo"][field] = value.into();
        self
    }

    pub(crate) fn id(self, id: &str) -> Self {
        self.key("id", id)
    }

    pub(crate) fn by_us(self) -> Self {
        self.key("fromMe", true)
    }

    pub(crate) fn alias(self, other: &str) -> Self {
        self.key("remoteJidAlt", jid(other))
    }

    pub(crate) fn quoting(self, id: &str) -> Self {
        self.context("stanzaId", id)
    }

    pub(crate) fn tagging(self, name: &str) -> Self {
        self.context("mentionedJid", [jid(name)])
    }

    pub(crate) fn at(self, time: DateTime<Utc>) -> Self {
        self.field("messageTimestamp", time.timestamp())
    }

    pub(crate) fn parsed(&self) -> InboundMessage {
        baileys::parse_message(&self.0.to_string()).unwrap()
    }
}
