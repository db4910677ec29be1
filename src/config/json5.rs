//! JSON5 text to a tree, refusing what would crash the parser or hide a setting.

use std::{cell::Cell, fmt};

use serde::{Deserializer, de};
use serde_json::{Map, Value};

use super::ConfigError;

/// The parser recurses, and has no limit of its own.
const MAX_DEPTH: usize = 64;
/// Each costs hundreds of bytes in memory, however short its text.
const MAX_CONTAINERS: usize = 500_000;

/// The sections that this library reads. Keys elsewhere are other programs' business.
const OUR_SECTIONS: [&str; 5] =
    ["accessGroups", "agents", "bindings", "channels.whatsapp", "session"];

pub(super) fn parse(text: &str) -> Result<Value, ConfigError> {
    let root = ::json5::from_str::<Root>(text)
        .map_err(|error| ConfigError::new("", format!("the config is not JSON5: {error}")))?;
    Ok(root.0)
}

struct Root(Value);

impl<'de> de::Deserialize<'de> for Root {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let containers = &Cell::new(0);
        from.deserialize_any(Node { parent: None, key: "", depth: 0, containers }).map(Self)
    }
}

#[derive(Clone, Copy)]
struct Node<'a> {
    parent: Option<&'a Node<'a>>,
    key: &'a str,
    depth: usize,
    /// The objects and lists so far, in the whole file.
    containers: &'a Cell<usize>,
}

impl Node<'_> {
    fn child<'a, E: de::Error>(&'a self, key: &'a str) -> Result<Node<'a>, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format!("nesting is over the limit of {MAX_DEPTH} levels")));
        }
        Ok(Node { parent: Some(self), key, depth: self.depth + 1, ..*self })
    }

    fn count_container<E: de::Error>(&self) -> Result<(), E> {
        self.containers.set(self.containers.get() + 1);
        if self.containers.get() > MAX_CONTAINERS {
            return Err(E::custom("it is over the limit of 500,000 objects and lists"));
        }
        Ok(())
    }

    fn path(&self) -> String {
        let nodes = std::iter::successors(Some(self), |node| node.parent);
        let mut keys: Vec<_> = nodes.map(|node| node.key).filter(|key| !key.is_empty()).collect();
        keys.reverse();
        keys.join(".")
    }

    /// Whether this is one of our sections, lies in one, or holds one.
    fn is_ours(&self) -> bool {
        let path = self.path() + ".";
        let sections = OUR_SECTIONS.map(|section| format!("{section}."));
        sections.iter().any(|section| path.starts_with(section) || section.starts_with(&path))
    }
}

impl<'de> de::DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON5 value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    /// `NaN` and `Infinity` stay as text, so that a key of ours reports them.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(match value {
            // JavaScript has one kind of number, so `4000.0` is 4000.
            0.0..9e15 if value.fract() == 0.0 => (value as u64).into(),
            _ if value.is_finite() => value.into(),
            _ => value.to_string().into(),
        })
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        self.count_container()?;
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self.child("")?)? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        self.count_container()?;
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let child = self.child(&key)?;
            if map.contains_key(&key) && child.is_ours() {
                return Err(de::Error::custom(format!("`{}` is set twice", child.path())));
            }
            let value = entries.next_value_seed(child)?;
            map.insert(key, value);
        }
        // `null` reads as unset.
        map.retain(|_, value| !value.is_null());
        Ok(map.into())
    }
}
