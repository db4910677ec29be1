//! Keeps the manual in step with the code.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wa_channel::{
    Config,
    config::{AccountConfig, ActionGates, RelayConfig, Scopes},
    whatsapp::{AccessPolicy, transport::InboundMessage},
};

#[test]
fn the_config_page_lists_exactly_the_account_keys() {
    let mut in_code = BTreeSet::new();
    for key in fields::<AccountConfig>("") {
        add_with_children(key, &mut in_code);
    }
    let on_page: BTreeSet<_> = rows("Account keys").into_keys().collect();
    assert_eq!(in_code.symmetric_difference(&on_page).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn setting_a_key_to_its_stated_default_changes_nothing() {
    for (key, default) in rows("Account keys").into_iter().filter(|(_, cell)| cell != "unset") {
        let default = serde_json::from_str(default.trim_matches('`')).expect(&key);
        let block = key.rsplit_once('.').map_or("", |(block, _)| block);
        let (set, unset) = (nest(&key, default), nest(block, json!({})));
        assert_eq!(effect(&key, set), effect(&key, unset), "{key}");
    }
}

#[test]
fn the_config_page_lists_exactly_the_other_keys() {
    let on_page = rows("Other keys");
    for key in on_page.keys() {
        assert!(load(nest(key, json!(true))).is_err(), "{key} is not read");
    }
    for key in fields::<Scopes>("") {
        assert!(on_page.contains_key(&format!("session.{key}")), "session.{key} is not listed");
    }
    // The loader takes the rest out by name.
    let loader = ["file.rs", "file/channel.rs", "file/routing.rs"]
        .map(|file| read(Path::new("src/config").join(file)))
        .concat();
    let names = captures(r#"\.remove\("(\w+)"\)"#, &loader);
    let page = read("docs/config.md");
    let spans = captures(r"`([\w.*]+)`", &page);
    assert!(names.contains("defaultAccount"), "the loader has changed its form");
    for name in names {
        let is_listed = spans.iter().any(|span| span.split('.').any(|part| part == name));
        assert!(is_listed, "{name} is not listed");
    }
}

#[test]
fn the_config_page_lists_exactly_the_keys_with_no_effect() {
    let section = section("Keys with no effect");
    let on_page = captures("`([^`]+)`", section.split("\n\n").nth(2).unwrap());
    for key in &on_page {
        let config = load(nest(&format!("channels.whatsapp.{key}"), json!(true))).expect(key);
        assert_eq!(config.warnings().len(), 1, "{key}");
    }
    let loader = read("src/config/file/channel.rs");
    let inert = captures(r"const INERT_KEYS[^=]*= \[([^\]]*)\]", &loader).pop_first().unwrap();
    let mut in_code = captures(r#""(\w+)""#, &inert);
    in_code.extend(captures(r#"self\.ignore\(.*"(\w+)"\);"#, &loader));
    for name in in_code {
        assert!(section.contains(&format!("{name}`")), "{name} is not listed");
    }
}

#[test]
fn every_relative_link_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        for event in Parser::new_ext(&read(&page), Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let resolves =
                target.exists() && (anchor.is_empty() || anchors(&read(&target)).contains(anchor));
            if !resolves && !file.contains(':') {
                broken.push(format!("{}: {dest_url}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_rust_block_is_compiled() {
    let manual = read("src/manual.rs");
    for page in pages() {
        let name = page.to_str().unwrap().replace('\\', "/");
        assert!(manual.contains(&format!("\"../{name}\"")), "src/manual.rs lacks {name}");
        for event in Parser::new(&read(&page)) {
            if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) = event {
                assert!(!info.contains("ignore"), "{name} has an ignored block");
            }
        }
    }
}

/// Tests run in the package's root.
fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{:?}: {error}", path.as_ref()))
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    docs.chain(["README.md", "CONTRIBUTING.md"].map(PathBuf::from)).collect()
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> BTreeSet<String> {
    let anchor = |heading: String| {
        let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.to_lowercase().replace(' ', "-")
    };
    captures(r"(?m)^#+ (.+)$", page).into_iter().map(anchor).collect()
}

fn section(heading: &str) -> String {
    let page = read("docs/config.md");
    page.split("\n## ").find(|section| section.starts_with(heading)).expect(heading).to_owned()
}

/// The key and the second cell of each table row in a section of the config page.
fn rows(heading: &str) -> BTreeMap<String, String> {
    let row = Regex::new(r"(?m)^\| `([^`]+)` \| (.*?) \|").unwrap();
    row.captures_iter(&section(heading)).map(|row| (row[1].into(), row[2].into())).collect()
}

/// `value` at a dotted path.
fn nest(path: &str, value: Value) -> Value {
    path.rsplit('.').filter(|key| !key.is_empty()).fold(value, |value, key| json!({ key: value }))
}

fn load(file: Value) -> Result<Config, wa_channel::config::ConfigError> {
    file.to_string().parse()
}

/// The keys of the block at `path`, which serde lists when it meets an unknown one.
fn fields<T: DeserializeOwned>(path: &str) -> BTreeSet<String> {
    let error = serde_json::from_value::<T>(nest(path, json!({ "?": 0 }))).err();
    let error = error.map(|error| error.to_string()).unwrap_or_default();
    captures(r"`(\w+)`", error.strip_prefix("unknown field").unwrap_or_default())
}

fn add_with_children(key: String, keys: &mut BTreeSet<String>) {
    let children = fields::<AccountConfig>(&key);
    if children.is_empty() {
        let entry = format!("{key}.*");
        for child in fields::<AccountConfig>(&entry) {
            add_with_children(format!("{entry}.{child}"), keys);
        }
        keys.insert(key);
    } else {
        children.iter().for_each(|child| add_with_children(format!("{key}.{child}"), keys));
    }
}

/// What an account's config comes to, as far as `key` bears on it.
fn effect(key: &str, mut account: Value) -> String {
    // These three get their defaults when they are read, and not when the config is resolved.
    if key.starts_with("actions.") {
        let gates: ActionGates = serde_json::from_value(account["actions"].take()).unwrap();
        return format!("{:?}", (gates.send_message(), gates.reactions(), gates.polls()));
    }
    if key == "relay.agentId" {
        let relay: RelayConfig = serde_json::from_value(account["relay"].take()).unwrap();
        return relay.agent_id().to_string();
    }
    let policy = |account| {
        let config = load(nest("channels.whatsapp", account)).expect(key);
        AccessPolicy::new(&config, config.default_account())
    };
    if key == "groups.*.requireMention" {
        account["groupPolicy"] = "open".into();
        let group = "120363000000000001@g.us".parse().unwrap();
        let mut message = InboundMessage::new("M1".parse().unwrap(), group, "hello");
        message.participant = "+15550000002".parse().ok();
        return format!("{:?}", policy(account).admit(&message, chrono::Utc::now()));
    }
    let settings = format!("{:?}", policy(account));
    assert!(settings.contains("history_limit"), "the policy no longer shows its settings");
    settings
}
