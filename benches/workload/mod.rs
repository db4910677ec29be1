//! Messages and configs that several benchmarks share.

use serde_json::json;
use wa_channel::Config;

/// Spreads successive messages over `peers` people.
pub(crate) fn phone(index: usize, peers: usize) -> String {
    format!("1555{}", 2_000_000 + index * 7919 % peers)
}

/// A customer's question as Baileys JSON. Three in ten quote an earlier message.
pub(crate) fn message(index: usize, peers: usize) -> String {
    let text = format!("Could you check order {index} and tell me when it will arrive? Thanks!");
    let quote = json!({
        "stanzaId": format!("3EB0Q{index}"),
        "participant": "15550100000@s.whatsapp.net",
        "quotedMessage": { "conversation": "Your order has shipped." },
    });
    let mut message = match index % 10 {
        ..7 => json!({ "conversation": text }),
        _ => json!({ "extendedTextMessage": { "text": text, "contextInfo": quote } }),
    };
    message["messageContextInfo"] = json!({ "messageSecret": format!("{}=", "Q".repeat(43)) });
    let chat = format!("{}@s.whatsapp.net", phone(index, peers));
    json!({
        "key": { "remoteJid": chat, "fromMe": false, "id": format!("3EB0{index:018X}") },
        "messageTimestamp": chrono::Utc::now().timestamp(),
        "pushName": "Ana",
        "message": message,
    })
    .to_string()
}

/// Allows `peers` people, and gives each of them a binding.
pub(crate) fn config(peers: usize) -> Config {
    config_text(peers).parse().unwrap()
}

pub(crate) fn config_text(peers: usize) -> String {
    let numbers: Vec<_> = (0..peers).map(|index| format!("+{}", phone(index, peers))).collect();
    let bindings = numbers.iter().map(|id| {
        let chat = json!({ "channel": "whatsapp", "peer": { "kind": "direct", "id": id } });
        json!({ "agentId": "desk", "match": chat })
    });
    let config = json!({
        "agents": { "entries": { "main": { "default": true }, "desk": {} } },
        "session": { "dmScope": "per-channel-peer" },
        "bindings": bindings.collect::<Vec<_>>(),
        "channels": { "whatsapp": { "allowFrom": numbers } },
    });
    config.to_string()
}
