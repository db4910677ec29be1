//! Settings for group chats: which groups, what counts as a mention, and which tools.

use std::sync::Arc;

use foldhash::HashMap;
use regex::{RegexSet, RegexSetBuilder};
use serde::{Deserialize, Deserializer, de};
use typed_builder::TypedBuilder;

use super::{ConfigError, allow_list::bad_address};
use crate::{Address, address::strip_channel};

/// The `groups` map. Once it has an entry, it admits only the groups that it lists.
///
/// ```
/// use wa_channel::config::{GroupConfig, Groups};
///
/// let chatty = GroupConfig::builder().require_mention(false).build();
/// let groups = Groups::default()
///     .with("120363000000000001@g.us".parse()?, chatty)
///     .with_others(GroupConfig::default());
/// # Ok::<(), wa_channel::AddressError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Groups {
    listed: Arc<HashMap<Address, GroupConfig>>,
    others: Option<GroupConfig>,
}

impl Groups {
    /// Lists one group.
    #[must_use]
    pub fn with(mut self, group: Address, config: GroupConfig) -> Self {
        Arc::make_mut(&mut self.listed).insert(group, config);
        self
    }

    /// Sets the `"*"` entry, which lists every group and fills in what their own entries leave out.
    #[must_use]
    pub fn with_others(self, config: GroupConfig) -> Self {
        Self { others: Some(config), ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.others.is_none()
    }

    pub(crate) fn lists(&self, group: &Address) -> bool {
        self.others.is_some() || self.listed.contains_key(group)
    }

    pub(crate) fn requires_mention(&self, group: &Address) -> bool {
        self.layers(group).find_map(|config| config.require_mention).unwrap_or(true)
    }

    pub(crate) fn tools(&self, group: &Address) -> Option<&ToolPolicy> {
        self.layers(group).find_map(|config| config.tools.as_ref())
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &Address> {
        self.listed.keys()
    }

    fn layers(&self, group: &Address) -> impl Iterator<Item = &GroupConfig> {
        self.listed.get(group).into_iter().chain(&self.others)
    }
}

impl<'de> Deserialize<'de> for Groups {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let entries = std::collections::BTreeMap::<String, GroupConfig>::deserialize(from)?;
        entries.into_iter().try_fold(Self::default(), |groups, (key, config)| {
            if strip_channel(&key) == "*" {
                return Ok(groups.with_others(config));
            }
            let group = Address::parse_international(&key)
                .map_err(|error| de::Error::custom(bad_address(&key, error)))?;
            if groups.listed.contains_key(&group) {
                return Err(de::Error::custom(format!("{group} is listed twice")));
            }
            Ok(groups.with(group, config))
        })
    }
}

/// One entry of [`Groups`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize, TypedBuilder)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[builder(field_defaults(default, setter(strip_option)))]
pub struct GroupConfig {
    /// Whether a message must address us to start a turn. True unless set.
    require_mention: Option<bool>,
    /// The tools that a turn in this group may call.
    tools: Option<ToolPolicy>,
}

/// Which tools a turn may call. Names match in any case, and `*` stands for any run of characters.
///
/// ```
/// let policy = wa_channel::config::ToolPolicy::new(Some(&["web_*"]), &["web_post"])?;
/// assert!(policy.permits("web_search") && !policy.permits("web_post") && !policy.permits("exec"));
/// # Ok::<(), wa_channel::config::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "ToolLists")]
pub struct ToolPolicy {
    allow: Option<Patterns>,
    deny: Patterns,
}

impl ToolPolicy {
    /// Permits what `allow` names (everything, with `None`) unless `deny` names it.
    ///
    /// # Errors
    /// If the lists are too large to compile.
    pub fn new(allow: Option<&[&str]>, deny: &[&str]) -> Result<Self, ConfigError> {
        // We cannot know which of a host's tools a named set holds, so denying one denies them all.
        let deny = deny.iter().map(|name| if is_tool_set(name) { "*" } else { *name });
        let allow = allow.map(|names| globs(names.iter().copied())).transpose()?;
        Ok(Self { allow, deny: globs(deny)? })
    }

    /// Whether a tool of this name may be called.
    #[must_use]
    pub fn permits(&self, name: &str) -> bool {
        self.permits_any_of(&[name])
    }

    /// For a tool that goes by several names: one must be allowed, and none denied.
    pub(crate) fn permits_any_of(&self, names: &[&str]) -> bool {
        !self.denies(names) && self.allow.as_ref().is_none_or(|allow| allow.match_any(names))
    }

    pub(crate) fn denies(&self, names: &[&str]) -> bool {
        self.deny.match_any(names)
    }
}

/// OpenClaw's name for a set of its own tools, such as `group:fs`.
pub(super) fn is_tool_set(name: &str) -> bool {
    name.trim().to_lowercase().starts_with("group:")
}

fn globs<'a>(names: impl Iterator<Item = &'a str>) -> Result<Patterns, ConfigError> {
    Patterns::new(
        names.map(|name| format!("^{}$", regex::escape(name.trim()).replace(r"\*", ".*"))),
    )
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ToolLists {
    allow: Option<Vec<String>>,
    also_allow: Vec<String>,
    deny: Vec<String>,
}

impl TryFrom<ToolLists> for ToolPolicy {
    type Error = ConfigError;

    fn try_from(lists: ToolLists) -> Result<Self, ConfigError> {
        let allow = lists.allow.as_ref().map(|allow| allow.iter().chain(&lists.also_allow));
        let allow: Option<Vec<_>> = allow.map(|names| names.map(String::as_str).collect());
        Self::new(allow.as_deref(), &lists.deny.iter().map(String::as_str).collect::<Vec<_>>())
    }
}

/// Regular expressions that address the agent in a group. They match in any case.
///
/// ```
/// let patterns = wa_channel::config::MentionPatterns::new([r"\bjarvis\b"])?;
/// # Ok::<(), wa_channel::config::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct MentionPatterns(Patterns);

impl MentionPatterns {
    /// Compiles the patterns.
    ///
    /// # Errors
    /// If one is not a valid expression for the `regex` crate, or is blank.
    pub fn new(patterns: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, ConfigError> {
        let patterns = Patterns::new(patterns)?;
        if patterns.0.patterns().iter().any(|pattern| pattern.trim().is_empty()) {
            return Err(ConfigError::new("", "a blank pattern would match every message"));
        }
        Ok(Self(patterns))
    }

    pub(crate) fn is_match(&self, text: &str) -> bool {
        self.0.0.is_match(text)
    }
}

impl TryFrom<Vec<String>> for MentionPatterns {
    type Error = ConfigError;

    fn try_from(patterns: Vec<String>) -> Result<Self, ConfigError> {
        Self::new(patterns)
    }
}

/// Shared, so that its clones share one match cache.
#[derive(Clone, Debug)]
struct Patterns(Arc<RegexSet>);

impl Patterns {
    fn match_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.0.is_match(name))
    }

    fn new(patterns: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, ConfigError> {
        let set = RegexSetBuilder::new(patterns).case_insensitive(true).build();
        set.map(|set| Self(Arc::new(set))).map_err(|error| ConfigError::new("", error))
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.0.patterns() == other.0.patterns()
    }
}
