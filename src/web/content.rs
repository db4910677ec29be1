//! Reads a protobuf message by the Baileys reader's rules, which name the same fields.

use serde_json::{Map, Value};
use whatsapp_rust::waproto::whatsapp as wa;

use crate::whatsapp::{
    baileys::{self, ParseError},
    transport::Inbound,
};

pub(super) fn read(message: &wa::Message) -> Result<Inbound, ParseError> {
    baileys::parse_payload(&as_baileys(serde_json::to_value(message)?).to_string())
}

fn as_baileys(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(as_baileys).collect(),
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, value)| !value.is_null()).map(lift_oneof);
            let renamed = set.map(|(name, value)| (camel_case(&name), as_baileys(value)));
            renamed.collect::<Map<_, _>>().into()
        }
        scalar => scalar,
    }
}

/// Baileys has the chosen member of a `oneof` in place of the `oneof`. serde nests it, under a
/// name that starts with a capital, as no field's does.
fn lift_oneof((name, mut value): (String, Value)) -> (String, Value) {
    let members = value.as_object_mut().filter(|members| members.len() == 1);
    match members.and_then(|members| members.iter_mut().next()) {
        Some((member, chosen)) if member.starts_with(char::is_uppercase) => {
            (member.clone(), chosen.take())
        }
        _ => (name, value),
    }
}

fn camel_case(name: &str) -> String {
    let words = name.split('_').enumerate().flat_map(|(at, word)| {
        let mut letters = word.chars();
        let recase = if at == 0 { char::to_ascii_lowercase } else { char::to_ascii_uppercase };
        letters.next().as_ref().map(recase).into_iter().chain(letters)
    });
    words.collect()
}
