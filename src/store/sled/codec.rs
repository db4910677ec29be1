//! The layout of keys and records. Changing any record means a new `status::FORMAT`.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::errors::{Result, damaged, failed};

/// The first byte of every key.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Table {
    Bindings = b'b',
    /// State keys in order of expiry.
    Expiries = b'e',
    /// The value files that state entries refer to.
    Files = b'f',
    State = b's',
}

impl Table {
    pub(super) fn key(self, rest: impl AsRef<[u8]>) -> Vec<u8> {
        [&[self as u8], rest.as_ref()].concat()
    }

    pub(super) fn has(self, key: &[u8]) -> bool {
        key.first() == Some(&(self as u8))
    }
}

/// A key and what it holds afterwards.
pub(super) type Change<'a> = (&'a [u8], Option<&'a [u8]>);

/// The rest of a key that [`Table::key`] made from text.
pub(super) fn key_text(key: &[u8]) -> Result<&str> {
    str::from_utf8(key.get(1..).unwrap_or_default()).map_err(damaged)
}

/// A record is postcard fields, then any raw bytes, which postcard would copy one at a time.
pub(super) fn encode(fields: &impl Serialize, tail: &[u8]) -> Result<Vec<u8>> {
    let mut record = Vec::with_capacity(tail.len() + 64);
    append(&mut record, fields, tail)?;
    Ok(record)
}

fn append(to: &mut Vec<u8>, fields: &impl Serialize, tail: &[u8]) -> Result<()> {
    postcard::to_io(fields, &mut *to).map_err(failed)?;
    to.extend_from_slice(tail);
    Ok(())
}

pub(super) fn decode<'a, T>(record: &'a [u8]) -> Result<(T, &'a [u8])>
where
    T: Deserialize<'a>,
{
    postcard::take_from_bytes(record).map_err(damaged)
}

pub(super) fn append_change(redo: &mut Vec<u8>, (key, value): Change) -> Result<()> {
    append(redo, &(key.len(), value.map(<[u8]>::len)), key)?;
    redo.extend_from_slice(value.unwrap_or_default());
    Ok(())
}

/// Reads back what [`append_change`] wrote.
pub(super) fn changes(mut redo: &[u8]) -> Result<Vec<Change<'_>>> {
    let mut changes = Vec::new();
    while !redo.is_empty() {
        let (key_length, value_length): (usize, Option<usize>);
        ((key_length, value_length), redo) = decode(redo)?;
        let mut take = |n| redo.split_off(..n).ok_or_else(|| damaged("a commit is cut short"));
        changes.push((take(key_length)?, value_length.map(take).transpose()?));
    }
    Ok(changes)
}

pub(super) fn time(millis: i64) -> Result<DateTime<Utc>> {
    DateTime::from_timestamp_millis(millis).ok_or_else(|| damaged("a time is out of range"))
}
