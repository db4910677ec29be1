//! The keys under `channels.whatsapp` and under each of its accounts.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use serde::Deserialize;
use typed_builder::TypedBuilder;

use super::{
    AckReaction, ActionGates, AllowList, Groups, LoopGuard, MentionPatterns, PacingConfig,
    RelayConfig, ThreadConfig,
    sections::{hours, millis, minutes},
};

/// Settings for the whole channel or for one account. What an account leaves unset, it inherits.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, TypedBuilder)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[builder(field_defaults(default, setter(strip_option)))]
pub struct AccountConfig {
    /// Whether the account starts.
    pub(super) enabled: Option<bool>,
    /// The people with owner rights. The first gets the channel's notices.
    #[builder(setter(into))]
    pub(super) owners: Option<AllowList>,
    /// Who may write directly.
    pub(super) dm_policy: Option<DmPolicy>,
    /// The people whom `dm_policy` admits.
    #[builder(setter(into))]
    pub(super) allow_from: Option<AllowList>,
    /// Who may speak in groups.
    pub(super) group_policy: Option<GroupPolicy>,
    /// The people whom `group_policy` admits. `allow_from` unless set.
    #[builder(setter(into))]
    pub(super) group_allow_from: Option<AllowList>,
    /// Which groups are admitted, and their settings.
    pub(super) groups: Option<Groups>,
    /// More ways to address the agent in a group.
    pub(super) mention_patterns: Option<MentionPatterns>,
    /// How many unanswered messages reach a chat's next turn as context.
    pub(super) history_limit: Option<u32>,
    /// Whether what the owner types in the chat with themselves starts a turn.
    pub(super) self_chat_mode: Option<bool>,
    /// Whether a message is marked read when it starts a turn.
    pub(super) send_read_receipts: Option<bool>,
    /// The credentials directory, which one socket at a time may own.
    #[builder(setter(into))]
    pub(super) auth_dir: Option<PathBuf>,
    /// The age past which a message is `stale`. Zero is no limit.
    #[serde(rename = "maxBacklogHours", deserialize_with = "hours")]
    pub(super) max_backlog: Option<Duration>,
    /// Which actions are open.
    pub(super) actions: Option<ActionGates>,
    /// Who may be written to, besides a turn's own chat.
    #[builder(setter(into))]
    pub(super) send_to: Option<AllowList>,
    /// Whether nothing at all is sent.
    pub(super) observe_only: Option<bool>,
    /// The longest message, in UTF-16 units. Longer text is split.
    pub(super) text_chunk_limit: Option<NonZeroUsize>,
    /// Which replies quote the message that they answer.
    pub(super) reply_to_mode: Option<ReplyToMode>,
    /// A reaction to each message that starts a turn.
    pub(super) ack_reaction: Option<AckReaction>,
    /// The largest attachment, in either direction, in MiB.
    pub(super) media_max_mb: Option<f64>,
    /// Reply-quote routing.
    pub(super) thread_bindings: Option<ThreadConfig>,
    /// Limits on the rate of sending.
    pub(super) pacing: Option<PacingConfig>,
    /// The owner relay.
    pub(super) relay: Option<RelayConfig>,
    /// How long a chat pauses after the owner types in it. Zero is never.
    #[serde(rename = "takeoverMinutes", deserialize_with = "minutes")]
    pub(super) takeover: Option<Duration>,
    /// How long to wait for more from the same sender before starting a turn.
    #[serde(rename = "debounceMs", deserialize_with = "millis")]
    pub(super) debounce: Option<Duration>,
    /// The limit on answered turns in one chat.
    pub(super) loop_guard: Option<LoopGuard>,
}

/// Who may write to the agent directly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DmPolicy {
    /// The owners and `allowFrom`.
    #[default]
    Allowlist,
    /// Those, and senders whom an owner approves.
    Pairing,
    /// Anyone. `allowFrom` must say so too, with `"*"`.
    Open,
    /// Nobody.
    Disabled,
}

/// Who may speak to the agent in a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum GroupPolicy {
    /// `groupAllowFrom`, or `allowFrom` where that is unset.
    #[default]
    Allowlist,
    /// Any member.
    Open,
    /// Nobody.
    Disabled,
}

/// Which of a turn's replies quote the message that started it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReplyToMode {
    /// None.
    #[default]
    Off,
    /// The first chunk of the first reply.
    First,
    /// Every chunk.
    All,
    /// As `First`, but only when the turn answers several messages.
    Batched,
}
