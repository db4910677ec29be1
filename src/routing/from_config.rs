//! The resolver that follows `bindings` and `session` in the config.

use foldhash::HashMap;

use super::{MatchedBy, Origin, Route, SessionKeyResolver};
use crate::{
    AccountId, Address, AddressKind, AgentId, Config, Peer, SessionKey,
    config::{AccountMatch, DmScope, GroupScope, PeerMatch, Scopes},
};

/// Routes by the config's `bindings`, scopes and identity links, in constant time.
#[derive(Clone, Debug)]
pub struct ConfigResolver {
    default_account: AccountId,
    default_agent: AgentId,
    scopes: Scopes,
    sole_user: Option<Address>,
    link_names: HashMap<Address, Box<str>>,
    by_account: HashMap<AccountId, Table>,
    any_account: Table,
}

type Table = HashMap<PeerMatch, Choice>;

#[derive(Clone, Debug)]
struct Choice {
    place_in_file: usize,
    agent: AgentId,
    scopes: Scopes,
}

impl ConfigResolver {
    /// Compiles the config's routing rules.
    #[must_use]
    pub fn new(config: &Config) -> Self {
        let links = config.identity_links.iter().flat_map(|(name, addresses)| {
            addresses.iter().map(|address| (address.canonical(), name.trim().to_lowercase().into()))
        });
        let (mut by_account, mut any_account) = (HashMap::default(), Table::default());
        for (place_in_file, binding) in config.bindings.iter().enumerate() {
            let table: &mut Table = match &binding.account {
                AccountMatch::Any => &mut any_account,
                AccountMatch::Only(id) => by_account.entry(id.clone()).or_default(),
                AccountMatch::Default => {
                    by_account.entry(config.default_account().clone()).or_default()
                }
            };
            let peer = match &binding.peer {
                PeerMatch::Only(address) => PeerMatch::Only(address.canonical()),
                wildcard => wildcard.clone(),
            };
            let (agent, scopes) = (binding.agent.clone(), binding.scopes);
            table.entry(peer).or_insert(Choice { place_in_file, agent, scopes });
        }
        Self {
            default_account: config.default_account().clone(),
            default_agent: config.default_agent(),
            scopes: config.scopes,
            sole_user: config.sole_user(),
            link_names: links.collect(),
            by_account,
            any_account,
        }
    }

    /// The key of a person's own session with `agent`, whatever the scopes say.
    #[must_use]
    pub(crate) fn direct_session(&self, agent: &AgentId, person: &Peer) -> SessionKey {
        let [peer, rest] = self.peer_id(person);
        SessionKey::from_checked_parts(&["agent:", agent.as_str(), ":whatsapp:dm:", peer, rest])
    }

    fn choose(&self, origin: &Origin<'_>) -> Option<(&Choice, MatchedBy)> {
        let own = self.by_account.get(origin.account);
        let matching = |peer: PeerMatch| {
            own.into_iter().chain([&self.any_account]).filter_map(move |table| table.get(&peer))
        };
        let place = |choice: &&Choice| choice.place_in_file;
        let exact = origin.chat.canonical_names().map(PeerMatch::Only).flat_map(matching);
        if let Some(choice) = exact.min_by_key(place) {
            return Some((choice, MatchedBy::Peer));
        }
        let kind = match origin.chat.id().kind() {
            AddressKind::Group => PeerMatch::AnyGroup,
            AddressKind::Newsletter => PeerMatch::AnyNewsletter,
            _ => PeerMatch::AnyPerson,
        };
        let tagged = |rule| move |choice| (choice, rule);
        (matching(kind).min_by_key(place).map(tagged(MatchedBy::PeerWildcard)))
            .or_else(|| own?.get(&PeerMatch::Any).map(tagged(MatchedBy::Account)))
            .or_else(|| self.any_account.get(&PeerMatch::Any).map(tagged(MatchedBy::Channel)))
    }

    fn session_key(
        &self,
        origin: &Origin<'_>,
        agent_id: &AgentId,
        overrides: Scopes,
    ) -> SessionKey {
        let (agent, chat) = (agent_id.as_str(), origin.chat);
        let key = |[account, kind]: [&str; 2], [peer, rest]: [&str; 2]| {
            SessionKey::from_checked_parts(&[
                "agent:",
                agent,
                ":whatsapp:",
                account,
                kind,
                peer,
                rest,
            ])
        };
        if !chat.id().is_person() {
            return match overrides.group_scope.or(self.scopes.group_scope) {
                Some(GroupScope::Main) => SessionKey::main(agent_id),
                _ if chat.id().is_group() => key(["", "group:"], chat.id().display_parts()),
                _ => key(["", "channel:"], chat.id().display_parts()),
            };
        }
        match overrides.dm_scope.or(self.scopes.dm_scope).unwrap_or_else(|| self.safe_scope(origin))
        {
            DmScope::Main => SessionKey::main(agent_id),
            DmScope::PerPeer => self.direct_session(agent_id, chat),
            DmScope::PerAccountChannelPeer => {
                key([origin.account.as_str(), ":dm:"], self.peer_id(chat))
            }
        }
    }

    /// The scope under which two people never share a context.
    fn safe_scope(&self, origin: &Origin<'_>) -> DmScope {
        let is_user = |user| origin.chat.is_surely(user);
        if origin.from_owner || self.sole_user.as_ref().is_some_and(is_user) {
            DmScope::Main
        } else if *origin.account == self.default_account {
            DmScope::PerPeer
        } else {
            DmScope::PerAccountChannelPeer
        }
    }

    fn peer_id<'a>(&'a self, person: &'a Peer) -> [&'a str; 2] {
        // Someone first met under a hidden id keeps that key when their linked number turns up.
        let names = if person.id().kind() == AddressKind::Phone { 2 } else { 1 };
        let link = person.canonical_names().take(names).find_map(|name| self.link_names.get(&name));
        link.map_or_else(|| person.id().display_parts(), |name| [name, ""])
    }
}

impl SessionKeyResolver for ConfigResolver {
    fn resolve(&self, origin: &Origin<'_>) -> Route {
        let (agent, scopes, matched_by) = match self.choose(origin) {
            Some((choice, rule)) => (&choice.agent, choice.scopes, rule),
            None => (&self.default_agent, Scopes::default(), MatchedBy::Default),
        };
        let agent = origin.agent.unwrap_or(agent);
        Route::new(agent.clone(), self.session_key(origin, agent, scopes), matched_by)
    }
}
