//! Warns of the keys that set WhatsApp's behaviour in OpenClaw from outside `channels.whatsapp`.

use serde_json::Value;

use crate::config::root::CHANNEL_PATH;

/// Each key, and the one under `channels.whatsapp` that does its job.
const MOVED_KEYS: [(&str, &str); 7] = [
    ("commands.ownerAllowFrom", "owners"),
    ("messages.ackReaction", "ackReaction"),
    ("messages.ackReactionScope", "ackReaction"),
    ("messages.groupChat.historyLimit", "historyLimit"),
    ("messages.groupChat.mentionPatterns", "mentionPatterns"),
    ("messages.inbound.byChannel.whatsapp", "debounceMs"),
    ("messages.inbound.debounceMs", "debounceMs"),
];

pub(super) fn warnings(file: &Value) -> Vec<String> {
    let warn = |path: &str, ours| format!("{path} has no effect here; set {CHANNEL_PATH}.{ours}");
    let moved = MOVED_KEYS.iter().filter(|(path, _)| has(file, path));
    let mut warnings: Vec<_> = moved.map(|(path, ours)| warn(path, *ours)).collect();

    let listed = file["agents"]["list"].as_array().into_iter().flatten().enumerate();
    let named = file["agents"]["entries"].as_object().into_iter().flatten();
    let agents = listed
        .map(|(at, agent)| (format!("agents.list[{at}]"), agent))
        .chain(named.map(|(id, agent)| (format!("agents.entries.{id}"), agent)));
    for (path, _) in agents.filter(|(_, agent)| has(agent, "groupChat.mentionPatterns")) {
        warnings.push(warn(&format!("{path}.groupChat.mentionPatterns"), "mentionPatterns"));
    }
    if has(file, "messages.responsePrefix") {
        warnings.push("messages.responsePrefix has no effect here".into());
    }
    warnings
}

fn has(value: &Value, path: &str) -> bool {
    path.split('.').try_fold(value, |value, key| value.get(key)).is_some()
}
