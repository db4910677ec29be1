//! The small blocks of an account's config.

use std::{num::NonZeroU32, time::Duration};

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use typed_builder::TypedBuilder;

use crate::AgentId;

/// The `threadBindings` block, which routes a quoted reply to the session that sent the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, TypedBuilder)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ThreadConfig {
    /// Whether the feature is on.
    #[builder(default = true)]
    pub(crate) enabled: bool,
    /// How long a binding lasts after it was last used. Zero is no limit.
    #[builder(default = Duration::from_secs(2 * 3600))]
    #[serde(rename = "idleHours", deserialize_with = "hours")]
    pub(crate) idle: Duration,
    /// How long a binding lasts at most. Zero is no limit.
    #[builder(default = Duration::from_secs(24 * 3600))]
    #[serde(rename = "maxAgeHours", deserialize_with = "hours")]
    pub(crate) max_age: Duration,
    /// Whether sends make new bindings. Existing ones route either way.
    #[builder(default = true)]
    pub(crate) spawn_sessions: bool,
    /// What a spawned session starts from.
    #[builder(default)]
    pub(crate) default_spawn_context: SpawnContext,
    /// Whether quotes in groups follow bindings too.
    #[builder(default)]
    pub(crate) groups: bool,
    /// Whether a sender's unquoted messages stay in the thread that they last quoted.
    #[builder(default)]
    pub(crate) follow_unquoted: bool,
}

impl Default for ThreadConfig {
    fn default() -> Self {
        Self::builder().build()
    }
}

/// How long a thread binding lasts. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ThreadLimits {
    /// Counted from `last_active_at`.
    pub idle: Option<Duration>,
    /// Counted from `bound_at`.
    pub max_age: Option<Duration>,
}

impl ThreadConfig {
    /// The limits that it sets. With the feature off, they are nobody's choice, so there are none.
    pub(crate) fn limits(&self) -> Option<ThreadLimits> {
        let limit = |duration: Duration| Some(duration).filter(|duration| !duration.is_zero());
        self.enabled.then(|| ThreadLimits { idle: limit(self.idle), max_age: limit(self.max_age) })
    }
}

/// What the host should seed a spawned session's transcript with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SpawnContext {
    /// Nothing.
    #[default]
    Isolated,
    /// A copy of the parent's transcript.
    Fork,
}

/// The `actions` block. Each gate is inherited on its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, TypedBuilder)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[builder(field_defaults(default, setter(strip_option)))]
pub struct ActionGates {
    /// Gates `send`, replies included. Open unless set.
    send_message: Option<bool>,
    /// Gates `react`. Closed unless set.
    reactions: Option<bool>,
    /// Gates `poll`. Closed unless set.
    polls: Option<bool>,
}

impl ActionGates {
    /// Whether messages may be sent.
    #[must_use]
    pub fn send_message(&self) -> bool {
        self.send_message.unwrap_or(true)
    }

    /// Whether reactions may be sent.
    #[must_use]
    pub fn reactions(&self) -> bool {
        self.reactions.unwrap_or(false)
    }

    /// Whether polls may be sent.
    #[must_use]
    pub fn polls(&self) -> bool {
        self.polls.unwrap_or(false)
    }

    pub(super) fn or(self, inherited: Self) -> Self {
        Self {
            send_message: self.send_message.or(inherited.send_message),
            reactions: self.reactions.or(inherited.reactions),
            polls: self.polls.or(inherited.polls),
        }
    }
}

/// A reaction that tells the sender that their message started a turn.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, TypedBuilder)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct AckReaction {
    /// One emoji. Empty turns it off.
    #[builder(setter(into))]
    pub(crate) emoji: String,
    /// Whether to react in direct chats.
    #[builder(default = true)]
    pub(crate) direct: bool,
    /// When to react in groups.
    #[builder(default)]
    pub(crate) group: AckScope,
}

impl Default for AckReaction {
    fn default() -> Self {
        Self::builder().emoji("").build()
    }
}

impl<'de> Deserialize<'de> for AckReaction {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Value::deserialize(from)? {
            Value::String(emoji) => Ok(Self::builder().emoji(emoji).build()),
            block => Self::deserialize(block).map_err(de::Error::custom),
        }
    }
}

/// Which group messages get the [`AckReaction`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AckScope {
    /// All that start a turn.
    Always,
    /// Those that address us.
    #[default]
    Mentions,
    /// None.
    Never,
}

/// The `pacing` block. The rates apply on top of the transport's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, TypedBuilder)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[builder(field_defaults(default, setter(strip_option)))]
pub struct PacingConfig {
    /// Messages a minute to one chat.
    pub(crate) per_chat_per_minute: Option<NonZeroU32>,
    /// Messages a minute from the account.
    pub(crate) per_account_per_minute: Option<NonZeroU32>,
    /// People in 24 hours who have never written to us. It replaces the transport's cap.
    pub(crate) first_contacts_per_day: Option<u32>,
}

/// The `relay` block, which passes strangers' messages to the owner for approval.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, TypedBuilder)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RelayConfig {
    /// Whether the relay is on.
    pub(crate) enabled: bool,
    /// The agent whose sessions receive strangers. `wa-relay` unless set.
    #[builder(default, setter(strip_option))]
    pub(crate) agent_id: Option<AgentId>,
}

impl RelayConfig {
    /// Whether the relay is on.
    #[must_use]
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// The agent whose sessions receive strangers.
    #[must_use]
    pub fn agent_id(&self) -> AgentId {
        self.agent_id.clone().unwrap_or(AgentId::RELAY)
    }
}

/// The `loopGuard` block, which pauses a chat that keeps the agent answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, TypedBuilder)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LoopGuard {
    /// Answered turns a minute in one chat. Zero is no limit.
    #[builder(default = 20)]
    pub(crate) per_minute: u32,
    /// Answered turns an hour in one chat. Zero is no limit.
    #[builder(default = 200)]
    pub(crate) per_hour: u32,
    /// How long the chat pauses.
    #[builder(default = Duration::from_secs(600))]
    #[serde(rename = "pauseMinutes", deserialize_with = "minutes")]
    pub(crate) pause: Duration,
}

impl Default for LoopGuard {
    fn default() -> Self {
        Self::builder().build()
    }
}

pub(super) fn hours<'de, D: Deserializer<'de>, T: From<Duration>>(from: D) -> Result<T, D::Error> {
    span(from, 3600.0)
}

pub(super) fn minutes<'de, D: Deserializer<'de>, T: From<Duration>>(
    from: D,
) -> Result<T, D::Error> {
    span(from, 60.0)
}

pub(super) fn millis<'de, D: Deserializer<'de>, T: From<Duration>>(from: D) -> Result<T, D::Error> {
    span(from, 0.001)
}

fn span<'de, D: Deserializer<'de>, T: From<Duration>>(from: D, unit: f64) -> Result<T, D::Error> {
    let count = f64::deserialize(from)?;
    let duration = Duration::try_from_secs_f64(count * unit).map(T::from);
    duration.map_err(|_| de::Error::custom(format!("{count} is negative or too large")))
}
