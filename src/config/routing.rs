//! The config that picks an agent and a session.

use serde::Deserialize;
use typed_builder::TypedBuilder;

use crate::{AccountId, Address, AgentId};

/// How chats map to sessions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, TypedBuilder)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[builder(field_defaults(default, setter(strip_option)))]
pub struct Scopes {
    /// For direct chats. Unless set, owners share `main` and everyone else has their own session.
    pub(crate) dm_scope: Option<DmScope>,
    /// For groups. A session each unless set.
    pub(crate) group_scope: Option<GroupScope>,
}

/// Which direct chats share a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DmScope {
    /// All of them: everyone sees what anyone said.
    Main,
    /// One person's, across accounts.
    #[serde(alias = "per-channel-peer")]
    PerPeer,
    /// None.
    PerAccountChannelPeer,
}

/// Which groups share a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GroupScope {
    /// All of them, with the agent's `main` session.
    Main,
    /// None.
    PerGroup,
}

/// Gives some chats to an agent.
///
/// ```
/// use wa_channel::config::{AccountMatch, PeerMatch, RouteBinding};
///
/// let all_groups = RouteBinding::builder()
///     .agent("family".parse()?)
///     .account(AccountMatch::Any)
///     .peer(PeerMatch::AnyGroup)
///     .build();
/// # Ok::<(), wa_channel::IdError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, TypedBuilder)]
pub struct RouteBinding {
    /// The agent that gets them.
    pub(crate) agent: AgentId,
    /// The accounts that it covers.
    #[builder(default)]
    pub(crate) account: AccountMatch,
    /// The chats that it covers.
    #[builder(default)]
    pub(crate) peer: PeerMatch,
    /// Overrides the config's scopes for those chats.
    #[builder(default)]
    pub(crate) scopes: Scopes,
}

/// The accounts that a [`RouteBinding`] covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccountMatch {
    /// The default account.
    #[default]
    Default,
    /// This one.
    Only(AccountId),
    /// All of them.
    Any,
}

/// The chats that a [`RouteBinding`] covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PeerMatch {
    /// All of them.
    #[default]
    Any,
    /// Every direct chat.
    AnyPerson,
    /// Every group.
    AnyGroup,
    /// Every newsletter.
    AnyNewsletter,
    /// One person, group or newsletter.
    Only(Address),
}
