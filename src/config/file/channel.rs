//! Reads `channels.whatsapp`, where no key may go unnoticed.

use serde_json::Value;

use super::{Object, section, typed, typed_beside};
use crate::{
    AccountId,
    config::{
        AccountConfig, AllowList, Config, ConfigError, groups::is_tool_set, root::CHANNEL_PATH,
    },
};

/// Keys that OpenClaw defines and that have no effect here.
const INERT_KEYS: [&str; 17] = [
    "capabilities",
    "chunkMode",
    "configWrites",
    "contextVisibility",
    "defaultTo",
    "direct",
    "dmHistoryLimit",
    "dms",
    "healthMonitor",
    "heartbeatVisibility",
    "markdown",
    "messagePrefix",
    "name",
    "pluginHooks",
    "reactionLevel",
    "responsePrefix",
    "streaming",
];

pub(super) fn read(
    config: &mut Config,
    channels: Option<Value>,
    access_groups: Option<Value>,
) -> Result<(), ConfigError> {
    let mut channel = section(section(channels, "channels")?.remove("whatsapp"), CHANNEL_PATH)?;
    let access_groups = section(access_groups, "accessGroups")?;
    let mut reader = Reader { access_groups, warnings: &mut config.warnings };
    if let Some(id) = channel.remove("defaultAccount") {
        config.default_account = typed(id, &format!("{CHANNEL_PATH}.defaultAccount"))?;
    }
    let accounts_path = format!("{CHANNEL_PATH}.accounts");
    for (name, account) in section(channel.remove("accounts"), &accounts_path)? {
        let path = format!("{accounts_path}.{name}");
        let id: AccountId = typed(name.into(), &path)?;
        let account = reader.layer(section(Some(account), &path)?, &path)?;
        if config.accounts.insert(id, account).is_some() {
            return Err(ConfigError::new(path, "this account is listed twice"));
        }
    }
    config.whatsapp = reader.layer(channel, CHANNEL_PATH)?;
    Ok(())
}

struct Reader<'a> {
    access_groups: Object,
    warnings: &'a mut Vec<String>,
}

impl Reader<'_> {
    fn layer(&mut self, mut layer: Object, path: &str) -> Result<AccountConfig, ConfigError> {
        for key in INERT_KEYS {
            self.ignore(&mut layer, path, key);
        }
        // In OpenClaw this block only says where patterns defined elsewhere apply.
        if layer.get("mentionPatterns").is_some_and(Value::is_object) {
            self.ignore(&mut layer, path, "mentionPatterns");
        }
        if let Some(Value::Object(actions)) = layer.get_mut("actions") {
            self.ignore(actions, &format!("{path}.actions"), "calls");
        }
        let groups = layer.get_mut("groups").and_then(Value::as_object_mut);
        for (name, group) in groups.into_iter().flatten() {
            if let Value::Object(group) = group {
                self.group(group, &format!("{path}.groups.{name}"))?;
            }
        }
        for key in ["owners", "allowFrom", "groupAllowFrom", "sendTo"] {
            if let Some(Value::Array(entries)) = layer.get_mut(key) {
                self.expand_access_groups(entries, &format!("{path}.{key}"))?;
            }
        }
        let mut siblings = INERT_KEYS.to_vec();
        if path == CHANNEL_PATH {
            siblings.extend(["accounts", "defaultAccount"]);
        }
        let mut account: AccountConfig = typed_beside(layer.into(), path, &siblings)?;
        if let Some(dir) = &mut account.auth_dir
            && let (Ok(rest), Some(home)) = (dir.strip_prefix("~"), std::env::home_dir())
        {
            *dir = home.join(rest);
        }
        Ok(account)
    }

    fn group(&mut self, group: &mut Object, path: &str) -> Result<(), ConfigError> {
        self.ignore(group, path, "systemPrompt");
        let by_sender = group.remove("toolsBySender");
        if by_sender.is_some_and(|rules| rules.as_object().is_none_or(|rules| !rules.is_empty())) {
            let problem = "not enforced here; use `tools` for the group, \
                           or a `before_tool_call` hook that checks the sender";
            return Err(ConfigError::new(format!("{path}.toolsBySender"), problem));
        }
        for (list, effect) in [("allow", "allows no tool"), ("deny", "denies every tool")] {
            let names = group.get("tools").and_then(|tools| tools.get(list)?.as_array());
            let sets = names.into_iter().flatten().filter_map(Value::as_str);
            self.warnings.extend(sets.filter(|name| is_tool_set(name)).map(|name| {
                format!("{path}.tools.{list}: `{name}` {effect} here; name the tools instead")
            }));
        }
        Ok(())
    }

    fn expand_access_groups(&self, entries: &mut [Value], path: &str) -> Result<(), ConfigError> {
        let mut expanded = foldhash::HashSet::default();
        for (at, entry) in entries.iter_mut().enumerate() {
            let reference =
                entry.as_str().and_then(|text| text.trim().strip_prefix("accessGroup:"));
            let Some(name) = reference.map(|name| name.trim().to_owned()) else { continue };
            let group = self.access_groups.get(&name).ok_or_else(|| {
                ConfigError::new(
                    format!("{path}[{at}]"),
                    format!("`{name}` is not in `accessGroups`"),
                )
                .suggest(&name, self.access_groups.keys().map(String::as_str))
            })?;
            let members_path = format!("accessGroups.{name}.members.whatsapp");
            let members = group.pointer("/members/whatsapp").filter(|_| expanded.insert(name));
            *entry = members.cloned().unwrap_or(Value::Array(Vec::new()));
            typed::<AllowList>(entry.clone(), &members_path)?;
        }
        Ok(())
    }

    fn ignore(&mut self, object: &mut Object, path: &str, key: &str) {
        if object.remove(key).is_some() {
            self.warnings.push(format!("{path}.{key} has no effect here"));
        }
    }
}
