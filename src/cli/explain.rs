//! A config in plain words: who can reach which agent, and who shares a session.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{
    AccountId, Address, AgentId, Config, Peer, SessionKeyResolver,
    config::{AllowList, DmPolicy, GroupPolicy, PeerMatch, Settings},
    routing::{ConfigResolver, Origin},
};

/// Stand for anybody and any group. No country code starts with 999.
const SOMEBODY: &str = "+999999999999999";
const SOME_GROUP: &str = "999999999999999999@g.us";

const THREADS: &str = "a quote reaches the session that sent the message, so a job's session is \
                       shared by all whom it writes to.";

/// What a config means.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explanation {
    /// A sentence for each of the main rules of each account.
    pub(super) rules: Vec<String>,
    /// Who can start a turn, and where it runs.
    pub(super) reach: Vec<Reach>,
    /// The sessions that more than one person or group reaches.
    pub(super) shared_sessions: Vec<SharedSession>,
}

/// Where somebody's messages go.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reach {
    /// The account that they write to.
    pub(super) account: AccountId,
    /// A person or a group, or a class of them.
    pub(super) who: String,
    /// The agent.
    pub(super) agent_id: AgentId,
    /// The session's key, with `<sender>` or `<group>` where it differs for each.
    pub(super) session_key: String,
}

/// A session in which several people see what the others have said.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SharedSession {
    /// Its key.
    pub(super) session_key: String,
    /// Who reaches it.
    pub(super) who: Vec<String>,
}

/// Explains `config`. It cannot know the linked numbers, or who has been approved.
pub(super) fn explain(config: &Config) -> Explanation {
    let resolver = ConfigResolver::new(config);
    let mut explainer = Explainer {
        config,
        resolver,
        explanation: Explanation::default(),
        members: BTreeMap::new(),
    };
    config.account_ids().iter().for_each(|account| explainer.account(account));
    let shared =
        explainer.members.into_iter().filter(|(_, (who, is_class))| who.len() > 1 || *is_class);
    let shared = shared
        .map(|(session_key, (who, _))| SharedSession { session_key, who: Vec::from_iter(who) });
    Explanation { shared_sessions: shared.collect(), ..explainer.explanation }
}

struct Explainer<'a> {
    config: &'a Config,
    resolver: ConfigResolver,
    explanation: Explanation,
    /// For each session: who reaches it, and whether one of those stands for many.
    members: BTreeMap<String, (BTreeSet<String>, bool)>,
}

impl Explainer<'_> {
    fn account(&mut self, account: &AccountId) {
        let settings = self.config.settings(account);
        let mut sentences = match settings.enabled {
            true => vec![
                self.direct(account, &settings),
                self.groups(account, &settings),
                sending(&settings),
            ],
            false => vec!["it is disabled.".into()],
        };
        if settings.enabled && settings.threads.enabled {
            sentences.push(THREADS.into());
        }
        self.explanation
            .rules
            .extend(sentences.iter().map(|text| format!("Account {account}: {text}")));
    }

    fn direct(&mut self, account: &AccountId, settings: &Settings) -> String {
        let Settings { dm_policy, owners, allow_from, relay, .. } = settings;
        if *dm_policy == DmPolicy::Disabled {
            return "nobody can write to it directly.".into();
        }
        let (others, rest) = match dm_policy {
            _ if relay.enabled => (None, "Anyone else is relayed to the owner for approval."),
            _ if allow_from.has_wildcard() => (Some("anyone else"), "So can anyone else."),
            DmPolicy::Pairing => (Some("anyone approved"), "Anyone else is sent a pairing code."),
            _ => (None, "Anyone else is ignored."),
        };
        let mut people: Vec<_> = owners.named().chain(allow_from.named()).cloned().collect();
        let named = sorted(people.clone()).len();
        people.extend(self.bound().filter(|peer| peer.is_person() && others.is_some()));
        for person in sorted(people) {
            let peer = Peer::from(person.clone());
            let is_owner = owners.names(&peer);
            let remark = match is_owner {
                true => " (owner)",
                false if allow_from.has_wildcard() || allow_from.names(&peer) => "",
                false => " (once approved)",
            };
            self.add(account, &person, format!("{person}{remark}"), is_owner);
        }
        if let Ok(somebody) = SOMEBODY.parse() {
            if settings.self_chat_mode == Some(true) {
                self.add(account, &somebody, "the self-chat".into(), true);
            }
            others.into_iter().for_each(|who| self.add(account, &somebody, who.into(), false));
        }
        format!("{} can write to it directly. {rest}", people_count(named))
    }

    fn groups(&mut self, account: &AccountId, settings: &Settings) -> String {
        let (groups, speakers) = (&settings.groups, &settings.group_allow_from);
        let speakers = match settings.group_policy {
            GroupPolicy::Allowlist if !speakers.has_wildcard() => speakers.named().len(),
            GroupPolicy::Disabled => 0,
            _ => usize::MAX,
        };
        let (Ok(some_group), 1..) = (SOME_GROUP.parse::<Address>(), speakers) else {
            return "nobody can reach it in a group.".into();
        };
        let any_group = groups.is_empty() || groups.lists(&some_group);
        let bound = self.bound().filter(|peer| peer.is_group() && any_group);
        let how = |group: &Address| {
            if groups.requires_mention(group) { "when addressed" } else { "always" }
        };
        let named = sorted(groups.listed().cloned().chain(bound).collect());
        let rest = if named.is_empty() { "any group" } else { "any other group" };
        for group in named {
            self.add(account, &group, format!("group {group} ({})", how(&group)), false);
        }
        if any_group {
            self.add(account, &some_group, format!("{rest} ({})", how(&some_group)), false);
        }
        let who = if speakers == usize::MAX { "any member".into() } else { people_count(speakers) };
        let place = if any_group { "any group" } else { "the groups that are listed" };
        format!("{who} can reach it in {place}. The members of a group share its session.")
    }

    /// The chats that have a binding of their own.
    fn bound(&self) -> impl Iterator<Item = Address> + use<> {
        let peers = self.config.bindings.iter().filter_map(|binding| match &binding.peer {
            PeerMatch::Only(address) => Some(address.canonical()),
            _ => None,
        });
        peers.collect::<Vec<_>>().into_iter()
    }

    fn add(&mut self, account: &AccountId, chat: &Address, who: String, from_owner: bool) {
        let peer = Peer::from(chat.clone());
        let route = self.resolver.resolve(&Origin { from_owner, ..Origin::direct(account, &peer) });
        let key = route.session_key.as_str();
        let session_key = key.replace(SOMEBODY, "<sender>").replace(SOME_GROUP, "<group>");
        if session_key == key {
            let (members, is_class) = self.members.entry(session_key.clone()).or_default();
            members.insert(who.clone());
            *is_class |= !from_owner && [SOMEBODY, SOME_GROUP].contains(&chat.to_string().as_str());
        }
        self.explanation.reach.push(Reach {
            account: account.clone(),
            who,
            agent_id: route.agent_id,
            session_key,
        });
    }
}

fn sending(settings: &Settings) -> String {
    match settings.send_to.as_ref() {
        _ if settings.observe_only => "it sends nothing at all.".into(),
        Some(list) if AllowList::has_wildcard(list) => "any turn can write to anyone.".into(),
        Some(list) => format!("any turn can write to its own chat, and to the {} in `sendTo`.", list.named().len()),
        None => "a turn can write only to its own chat. Owners and host code can write to all who are admitted.".into(),
    }
}

fn sorted(mut addresses: Vec<Address>) -> Vec<Address> {
    addresses.sort_by_cached_key(Address::to_string);
    addresses.dedup();
    addresses
}

fn people_count(count: usize) -> String {
    match count {
        0 => "no named person".into(),
        1 => "1 named person".into(),
        _ => format!("{count} named people"),
    }
}
