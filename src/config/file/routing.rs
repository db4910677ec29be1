//! Reads `agents`, `session` and `bindings`, which the file shares with other channels.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{section, text_of, typed};
use crate::{
    Address, AddressKind, AgentId,
    address::strip_channel,
    config::{
        AccountMatch, Config, ConfigError, PeerMatch, RouteBinding, Scopes, allow_list::bad_address,
    },
};

#[derive(Deserialize)]
struct ListedAgent {
    id: AgentId,
    #[serde(default)]
    default: bool,
}

#[derive(Deserialize)]
struct AgentEntry {
    #[serde(default)]
    default: bool,
}

pub(super) fn read_agents(config: &mut Config, agents: Option<Value>) -> Result<(), ConfigError> {
    let mut agents = section(agents, "agents")?;
    let mut roster: Vec<ListedAgent> = optional(agents.remove("list"), "agents.list")?;
    for (name, entry) in section(agents.remove("entries"), "agents.entries")? {
        let path = format!("agents.entries.{name}");
        let AgentEntry { default } = typed(entry, &path)?;
        roster.push(ListedAgent { id: typed(name.into(), &path)?, default });
    }
    for agent in roster {
        if agent.default && config.default_agent.replace(agent.id.clone()).is_some() {
            return Err(ConfigError::new("agents", "only one can have `default: true`"));
        }
        config.agents.push(agent.id);
    }
    Ok(())
}

pub(super) fn read_session(config: &mut Config, session: Option<Value>) -> Result<(), ConfigError> {
    let mut session = section(session, "session")?;
    if session.get("sendPolicy").is_some_and(denies) {
        let problem = "not enforced here; use `sendTo`, `observeOnly` or a `message_sending` hook";
        return Err(ConfigError::new("session.sendPolicy", problem));
    }
    let links: BTreeMap<String, Vec<Value>> =
        optional(session.remove("identityLinks"), "session.identityLinks")?;
    for (name, entries) in links {
        let mut addresses = Vec::new();
        for (at, entry) in entries.iter().enumerate() {
            let path = format!("session.identityLinks.{name}[{at}]");
            addresses.extend(linked_address(&text_of(entry, &path)?, &path)?);
        }
        config.identity_links.insert(name, addresses);
    }
    session.retain(|key, _| key == "dmScope" || key == "groupScope");
    config.scopes = typed(session.into(), "session")?;
    Ok(())
}

fn denies(policy: &Value) -> bool {
    let rules = policy["rules"].as_array().into_iter().flatten().map(|rule| &rule["action"]);
    let mut verdicts = rules.chain([&policy["default"], policy]).filter_map(Value::as_str);
    verdicts.any(|verdict| verdict.trim().eq_ignore_ascii_case("deny"))
}

/// A link lists a person's ids on every channel. Only one marked as ours must be an address.
fn linked_address(entry: &str, path: &str) -> Result<Option<Address>, ConfigError> {
    match Address::parse_international(entry) {
        Ok(address) => Ok(Some(address)),
        Err(_) if strip_channel(entry) == entry.trim() && !entry.trim().starts_with('+') => {
            Ok(None)
        }
        Err(error) => Err(ConfigError::new(path, bad_address(entry, error))),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Match {
    #[serde(rename = "channel")]
    _channel: String,
    #[serde(default)]
    account_id: String,
    peer: Option<MatchPeer>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MatchPeer {
    kind: PeerKind,
    id: Value,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum PeerKind {
    #[serde(alias = "dm")]
    Direct,
    Group,
    Channel,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    agent_id: AgentId,
    r#match: Match,
    #[serde(default)]
    session: Scopes,
}

pub(super) fn read_bindings(config: &mut Config, list: Option<Value>) -> Result<(), ConfigError> {
    for (at, entry) in optional::<Vec<Value>>(list, "bindings")?.into_iter().enumerate() {
        let path = format!("bindings[{at}]");
        let channel = entry["match"]["channel"].as_str();
        if channel.is_some_and(|channel| !channel.trim().eq_ignore_ascii_case("whatsapp")) {
            continue;
        }
        if entry["type"].as_str().is_some_and(|kind| kind != "route") {
            config.warnings.push(format!("{path} is not a route, and has no effect here"));
            continue;
        }
        let binding: Binding = typed(entry, &path)?;
        // Checked here too, since only here is its place in the file known.
        if !config.knows_agent(&binding.agent_id) {
            return Err(config.unknown_agent(&binding.agent_id, format!("{path}.agentId")));
        }
        let account = match binding.r#match.account_id.trim() {
            "" => AccountMatch::Default,
            "*" => AccountMatch::Any,
            id => AccountMatch::Only(typed(id.into(), &format!("{path}.match.accountId"))?),
        };
        let peer = match binding.r#match.peer {
            Some(peer) => peer_match(&peer, &format!("{path}.match.peer.id"))?,
            None => PeerMatch::Any,
        };
        let (agent, scopes) = (binding.agent_id, binding.session);
        config.bindings.push(RouteBinding { agent, account, peer, scopes });
    }
    Ok(())
}

fn peer_match(peer: &MatchPeer, path: &str) -> Result<PeerMatch, ConfigError> {
    let id = text_of(&peer.id, path)?;
    if strip_channel(&id) == "*" {
        return Ok(match peer.kind {
            PeerKind::Direct => PeerMatch::AnyPerson,
            PeerKind::Group => PeerMatch::AnyGroup,
            PeerKind::Channel => PeerMatch::AnyNewsletter,
        });
    }
    let address = Address::parse_international(&id)
        .map_err(|error| ConfigError::new(path, bad_address(&id, error)))?;
    match (peer.kind, address.kind()) {
        (PeerKind::Direct, AddressKind::Phone | AddressKind::Hidden)
        | (PeerKind::Group | PeerKind::Channel, AddressKind::Group | AddressKind::Newsletter) => {
            Ok(PeerMatch::Only(address))
        }
        _ => Err(ConfigError::new(path, format!("{address} is not of this `kind`"))),
    }
}

fn optional<T>(value: Option<Value>, path: &str) -> Result<T, ConfigError>
where
    T: serde::de::DeserializeOwned + Default,
{
    value.map_or_else(|| Ok(T::default()), |value| typed(value, path))
}
