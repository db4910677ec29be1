//! One account's config, with inheritance and defaults applied.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use super::{
    AccountConfig, AckReaction, ActionGates, AllowList, ConfigError, DmPolicy, GroupPolicy, Groups,
    LoopGuard, MentionPatterns, PacingConfig, RelayConfig, ReplyToMode, ThreadConfig,
};

const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) enabled: bool,
    pub(crate) owners: AllowList,
    pub(crate) dm_policy: DmPolicy,
    pub(crate) allow_from: AllowList,
    pub(crate) group_policy: GroupPolicy,
    pub(crate) group_allow_from: AllowList,
    pub(crate) groups: Groups,
    pub(crate) mention_patterns: Option<MentionPatterns>,
    pub(crate) history_limit: u32,
    pub(crate) self_chat_mode: Option<bool>,
    pub(crate) send_read_receipts: bool,
    pub(crate) auth_dir: Option<PathBuf>,
    pub(crate) max_backlog: Duration,
    pub(crate) actions: ActionGates,
    pub(crate) send_to: Option<AllowList>,
    pub(crate) observe_only: bool,
    pub(crate) text_chunk_limit: usize,
    pub(crate) reply_to_mode: ReplyToMode,
    pub(crate) ack_reaction: AckReaction,
    pub(crate) media_max_bytes: u64,
    pub(crate) threads: ThreadConfig,
    pub(crate) pacing: PacingConfig,
    pub(crate) relay: RelayConfig,
    pub(crate) debounce: Duration,
    pub(crate) takeover: Duration,
    pub(crate) loop_guard: LoopGuard,
}

impl Settings {
    /// `shared` is `accounts.default`, which keeps to itself the keys that belong to one number.
    pub(super) fn resolve(
        own: Option<&AccountConfig>,
        shared: Option<&AccountConfig>,
        channel: &AccountConfig,
    ) -> Self {
        let all = [own, shared, Some(channel)];
        let unshared = [own, Some(channel)];
        macro_rules! first {
            ($layers:ident . $key:ident) => {
                $layers.iter().flatten().find_map(|layer| layer.$key.clone())
            };
        }
        let allow_from = first!(all.allow_from).unwrap_or_default();
        let gates = all.iter().flatten().filter_map(|layer| layer.actions);
        Self {
            enabled: first!(unshared.enabled).unwrap_or(true),
            self_chat_mode: first!(unshared.self_chat_mode),
            auth_dir: first!(unshared.auth_dir),
            owners: first!(all.owners).unwrap_or_default(),
            dm_policy: first!(all.dm_policy).unwrap_or_default(),
            group_policy: first!(all.group_policy).unwrap_or_default(),
            group_allow_from: first!(all.group_allow_from).unwrap_or_else(|| allow_from.clone()),
            allow_from,
            groups: first!(all.groups).unwrap_or_default(),
            mention_patterns: first!(all.mention_patterns),
            history_limit: first!(all.history_limit).unwrap_or(50),
            send_read_receipts: first!(all.send_read_receipts).unwrap_or(true),
            max_backlog: first!(all.max_backlog).unwrap_or(Duration::from_secs(24 * 3600)),
            actions: gates.fold(ActionGates::default(), ActionGates::or),
            send_to: first!(all.send_to),
            observe_only: first!(all.observe_only).unwrap_or(false),
            text_chunk_limit: first!(all.text_chunk_limit).map_or(4000, NonZeroUsize::get),
            reply_to_mode: first!(all.reply_to_mode).unwrap_or_default(),
            ack_reaction: first!(all.ack_reaction).unwrap_or_default(),
            media_max_bytes: (first!(all.media_max_mb).unwrap_or(50.0) * MIB) as u64,
            threads: first!(all.thread_bindings)
                .unwrap_or(ThreadConfig::builder().enabled(false).build()),
            pacing: first!(all.pacing).unwrap_or_default(),
            relay: first!(all.relay).unwrap_or_default(),
            takeover: first!(all.takeover).unwrap_or(Duration::from_secs(3600)),
            loop_guard: first!(all.loop_guard).unwrap_or_default(),
            debounce: first!(all.debounce).unwrap_or_default(),
        }
    }

    /// Checks the rules that span several keys.
    pub(super) fn check(&self, path: &str) -> Result<(), ConfigError> {
        if self.dm_policy == DmPolicy::Open && !self.allow_from.has_wildcard() {
            let problem = r#"`dmPolicy: "open"` admits anyone, so `allowFrom` must have "*""#;
            return Err(ConfigError::new(format!("{path}.allowFrom"), problem));
        }
        if self.relay.enabled && self.owners.named().len() == 0 {
            let problem = "the relay needs an owner to ask";
            return Err(ConfigError::new(format!("{path}.owners"), problem));
        }
        Ok(())
    }
}

/// Checks the values that one layer sets.
pub(super) fn check_layer(layer: &AccountConfig, path: &str) -> Result<(), ConfigError> {
    let fail = |key: &str, problem: &str| Err(ConfigError::new(format!("{path}.{key}"), problem));
    let people = [
        ("owners", &layer.owners),
        ("allowFrom", &layer.allow_from),
        ("groupAllowFrom", &layer.group_allow_from),
    ];
    for (key, list) in people {
        if let Some(entry) = list.iter().flat_map(AllowList::named).find(|e| !e.is_person()) {
            return fail(key, &format!("{entry} is not a person; groups go under `groups`"));
        }
    }
    if layer.owners.as_ref().is_some_and(AllowList::has_wildcard) {
        return fail("owners", r#""*" would make everyone an owner"#);
    }
    if let Some(key) = layer.groups.iter().flat_map(Groups::listed).find(|key| !key.is_group()) {
        return fail("groups", &format!("{key} is not a group; a group's id ends in @g.us"));
    }
    let emoji = layer.ack_reaction.as_ref().map_or("", |ack| ack.emoji.trim());
    if !emoji.is_empty() && emojis::get(emoji).is_none() {
        return fail("ackReaction", "must be one emoji");
    }
    if layer.media_max_mb.is_some_and(|mb| !(mb > 0.0 && mb.is_finite())) {
        return fail("mediaMaxMb", "must be above zero");
    }
    Ok(())
}
