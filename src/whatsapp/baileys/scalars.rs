//! Strings and numbers, in each form that JavaScript gives them.

use std::{borrow::Cow, fmt, ops::Deref};

use serde::{Deserialize, Deserializer, de};

use crate::Address;

/// A string. Half of a surrogate pair, which JavaScript allows, becomes U+FFFD.
#[derive(Default)]
pub(super) struct Text<'a>(Cow<'a, str>);

impl Text<'_> {
    /// The text, unless it is blank.
    pub(super) fn into_filled(self) -> Option<String> {
        (!self.trim().is_empty()).then(|| self.0.into_owned())
    }

    /// An optional address that cannot be read is as good as absent.
    pub(super) fn address(&self) -> Option<Address> {
        Address::parse_international(self).ok()
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_bytes(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> de::Visitor<'de> for TextVisitor {
    type Value = Text<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Text<'de>, E> {
        // The strict check is several times faster than the lossy one.
        Ok(Text(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text<'de>, E> {
        Ok(Text(String::from_utf8_lossy(bytes).into_owned().into()))
    }
}

/// A 64-bit integer: a number, a string of digits, or `{low, high}`.
#[derive(Clone, Copy)]
pub(super) struct Long(pub(super) i64);

impl<'de> Deserialize<'de> for Long {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(LongVisitor).map(Self)
    }
}

struct LongVisitor;

impl<'de> de::Visitor<'de> for LongVisitor {
    type Value = i64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an integer")
    }

    fn visit_i64<E>(self, value: i64) -> Result<i64, E> {
        Ok(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<i64, E> {
        Ok(i64::try_from(value).unwrap_or(i64::MAX))
    }

    fn visit_f64<E>(self, value: f64) -> Result<i64, E> {
        Ok(value as i64)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<i64, E> {
        value.trim().parse().map_err(|_| E::invalid_value(de::Unexpected::Other("text"), &self))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, halves: A) -> Result<i64, A::Error> {
        #[derive(Deserialize)]
        struct Halves {
            low: i64,
            #[serde(default)]
            high: i32,
        }
        let Halves { low, high } =
            Halves::deserialize(de::value::MapAccessDeserializer::new(halves))?;
        // `low` is printed as a signed 32-bit number.
        Ok(i64::from(high) << 32 | (low & 0xffff_ffff))
    }
}
