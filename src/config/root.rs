//! The whole config, checked.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use typed_builder::TypedBuilder;

use super::{
    AccountConfig, ActionGates, AllowList, ConfigError, RouteBinding, Scopes, Settings,
    ThreadConfig, settings::check_layer,
};
use crate::{
    AccountId, Address, AgentId,
    id::{MAX_NAME_BYTES, check_id},
};

pub(super) const CHANNEL_PATH: &str = "channels.whatsapp";

/// A valid configuration. The default admits nobody.
///
/// Read one with [`Config::from_path`] or [`str::parse`], or make one with [`Config::builder`].
#[derive(Clone, Debug, Default, PartialEq, TypedBuilder)]
#[builder(field_defaults(default), build_method(into = Result<Config, ConfigError>), doc)]
pub struct Config {
    /// The host's agents. With none listed, any agent id is taken.
    #[builder(setter(into))]
    pub(crate) agents: Vec<AgentId>,
    /// The agent of chats that no binding covers. Unless set: the only one, or `main`.
    #[builder(setter(strip_option))]
    pub(super) default_agent: Option<AgentId>,
    /// How chats map to sessions.
    pub(crate) scopes: Scopes,
    /// Names that stand for people in session keys, each with that person's addresses.
    #[builder(setter(into))]
    pub(crate) identity_links: BTreeMap<String, Vec<Address>>,
    /// Which agent gets which chats. Order breaks ties.
    #[builder(setter(into))]
    pub(crate) bindings: Vec<RouteBinding>,
    /// The settings that every account inherits.
    pub(super) whatsapp: AccountConfig,
    /// The accounts that have settings of their own.
    #[builder(setter(into))]
    pub(super) accounts: BTreeMap<AccountId, AccountConfig>,
    /// The account that is meant where none is named.
    pub(super) default_account: AccountId,
    #[builder(setter(skip))]
    pub(super) warnings: Vec<String>,
}

impl Config {
    /// The keys that the file has and this library does not act on, one sentence each.
    #[must_use]
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The account that is meant where none is named.
    #[must_use]
    pub fn default_account(&self) -> &AccountId {
        &self.default_account
    }

    /// The agent of chats that no binding covers.
    #[must_use]
    pub fn default_agent(&self) -> AgentId {
        let only = self.agents.first().filter(|_| self.agents.len() == 1);
        self.default_agent.as_ref().or(only).cloned().unwrap_or_default()
    }

    /// The accounts under `accounts`, or the default account if that is empty.
    #[must_use]
    pub fn account_ids(&self) -> Vec<AccountId> {
        let mut ids: Vec<_> = self.accounts.keys().cloned().collect();
        let named_default = self.default_account != AccountId::default();
        if ids.is_empty() || (named_default && !self.accounts.contains_key(&self.default_account)) {
            ids.push(self.default_account.clone());
        }
        ids
    }

    /// The `threadBindings` in force on an account, for a `ThreadRouter` of your own.
    #[must_use]
    pub fn thread_bindings(&self, account: &AccountId) -> ThreadConfig {
        self.settings(account).threads
    }

    /// The `actions` in force on an account, for `Action::is_enabled`.
    #[must_use]
    pub fn action_gates(&self, account: &AccountId) -> ActionGates {
        self.settings(account).actions
    }

    pub(crate) fn settings(&self, account: &AccountId) -> Settings {
        let shared = self.accounts.get(&AccountId::default());
        Settings::resolve(self.accounts.get(account), shared, &self.whatsapp)
    }

    pub(crate) fn knows_agent(&self, agent: &AgentId) -> bool {
        self.agents.is_empty() || self.agents.contains(agent)
    }

    /// The one person whom the config names, if it is plainly a set-up for one.
    pub(crate) fn sole_user(&self) -> Option<Address> {
        let mut sole = None;
        for layer in self.accounts.values().chain([&self.whatsapp]) {
            let has_owners = layer.owners.iter().any(|owners| owners.named().len() > 0);
            let open = layer.allow_from.as_ref().is_some_and(AllowList::has_wildcard);
            if has_owners || open || layer.self_chat_mode == Some(true) {
                return None;
            }
            for person in layer.allow_from.iter().flat_map(AllowList::named) {
                if *sole.get_or_insert(person) != person {
                    return None;
                }
            }
        }
        sole.cloned()
    }

    /// Checks what the account inherits together with what it sets.
    pub(crate) fn check_account(&self, account: &AccountId) -> Result<(), ConfigError> {
        self.settings(account).check(&self.path_of(account))
    }

    fn path_of(&self, account: &AccountId) -> String {
        if self.accounts.contains_key(account) {
            return format!("{CHANNEL_PATH}.accounts.{account}");
        }
        CHANNEL_PATH.into()
    }

    pub(super) fn checked(self) -> Result<Self, ConfigError> {
        self.check_agents()?;
        self.check_identity_links()?;
        check_layer(&self.whatsapp, CHANNEL_PATH)?;
        for (id, layer) in &self.accounts {
            check_layer(layer, &self.path_of(id))?;
        }
        self.account_ids().iter().try_for_each(|id| self.check_account(id))?;
        Ok(self)
    }

    pub(super) fn unknown_agent(&self, agent: &AgentId, path: String) -> ConfigError {
        ConfigError::new(path, format!("`{agent}` is not in `agents`"))
            .suggest(agent.as_str(), self.agents.iter().map(AgentId::as_str))
    }

    fn check_agents(&self) -> Result<(), ConfigError> {
        let mut roster = HashSet::default();
        if let Some(twice) = self.agents.iter().find(|agent| !roster.insert(*agent)) {
            return Err(ConfigError::new("agents", format!("`{twice}` is listed twice")));
        }
        if !self.knows_agent(&self.default_agent()) {
            return Err(ConfigError::new("agents", "mark one of them with `default: true`"));
        }
        let known = |agent| roster.is_empty() || roster.contains(agent);
        match self.bindings.iter().enumerate().find(|(_, binding)| !known(&binding.agent)) {
            Some((at, binding)) => {
                Err(self.unknown_agent(&binding.agent, format!("bindings[{at}].agentId")))
            }
            None => Ok(()),
        }
    }

    fn check_identity_links(&self) -> Result<(), ConfigError> {
        let mut names = HashMap::default();
        for (name, addresses) in &self.identity_links {
            let fail = |problem| ConfigError::new(format!("session.identityLinks.{name}"), problem);
            let key = name.trim().to_lowercase();
            check_id(&key, MAX_NAME_BYTES).map_err(|error| fail(error.to_string()))?;
            for address in addresses {
                if names.insert(address.canonical(), key.clone()).is_some_and(|first| first != key)
                {
                    return Err(fail(format!("{address} is linked to two names")));
                }
            }
        }
        Ok(())
    }
}

#[doc(hidden)]
impl From<Config> for Result<Config, ConfigError> {
    fn from(config: Config) -> Self {
        config.checked()
    }
}
