//! State entries as records.

use async_trait::async_trait;
use blocking::unblock;
use chrono::{DateTime, Utc};

use super::{
    SledStore,
    codec::{self, Table},
    draft::Draft,
    errors::{Result, damaged},
    pending::Wait,
    values::{Unclaimed, ValueFile},
};
use crate::store::{Batch, Condition, Entry, StateStore, Write};

/// A sled page holds up to 20 records, and should stay under the 128 KiB that would make it a blob.
const MAX_INLINE_BYTES: usize = 4 << 10;

/// The expiry in milliseconds, and the value's file unless the value follows in the record.
type Fields = (Option<i64>, Option<ValueFile>);

#[async_trait]
impl StateStore for SledStore {
    fn directory(&self) -> Option<&std::path::Path> {
        Some(&self.dir)
    }

    async fn read(&self, key: &str) -> Result<Option<Entry>> {
        let key = Table::State.key(key);
        let Some(record) = self.records.get(&key)? else {
            return Ok(None);
        };
        self.load(&key, record).await
    }

    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Entry)>> {
        let mut pages = self.pages(Table::State, prefix, after);
        let mut entries = Vec::new();
        while let Some(page) = pages.next(limit - entries.len()).await? {
            for (key, record) in page {
                if let Some(entry) = self.load(&key, record).await? {
                    entries.push((codec::key_text(&key)?.to_owned(), entry));
                }
            }
        }
        Ok(entries)
    }

    async fn commit(&self, batch: Batch) -> Result<bool> {
        let Batch { conditions, writes, relaxed } = batch;
        let mut staged = Vec::with_capacity(writes.len());
        for Write { key, entry } in writes {
            let entry = match entry {
                Some(entry) => Some(self.stage(entry).await?),
                None => None,
            };
            staged.push((key, entry));
        }
        let wait = if relaxed { Wait::UntilVisible } else { Wait::UntilDurable };
        let applied = self.write(wait, |draft| {
            for condition in &conditions {
                if !holds(draft, condition)? {
                    return Ok(0);
                }
            }
            staged.into_iter().try_for_each(|(key, entry)| set(draft, &key, entry))?;
            Ok(1)
        });
        Ok(crate::telemetry::commit(applied).await? > 0)
    }

    async fn purge(&self, now: DateTime<Utc>) -> Result<u64> {
        let not_due = expiry_key(now.timestamp_millis() + 1, "");
        let mut pages = self.pages(Table::Expiries, "", None);
        let mut purged = 0;
        while let Some(page) = pages.next(usize::MAX).await? {
            let is_last = page.last().is_some_and(|(key, _)| **key >= *not_due);
            let due: Vec<_> =
                page.into_iter().map(|(key, _)| key).filter(|key| **key < *not_due).collect();
            let removed = self.remove_each(&due, |draft, listed| {
                // An entry written anew since it was listed has left this place in the index.
                let Some(_) = draft.get(listed)? else { return Ok(false) };
                set(draft, expiring_key(listed)?, None).map(|()| true)
            });
            purged += removed.await?;
            if is_last {
                break;
            }
        }
        Ok(purged)
    }
}

/// An entry whose value, if it is large, is already on disk.
struct Staged {
    expires_at: Option<i64>,
    file: Option<Unclaimed>,
    inline: Vec<u8>,
}

impl SledStore {
    /// Writes a large value before the write takes its turn, so that it holds up no other commit.
    async fn stage(&self, Entry { value, expires_at }: Entry) -> Result<Staged> {
        let expires_at = expires_at.map(|at| at.timestamp_millis());
        if value.len() <= MAX_INLINE_BYTES {
            return Ok(Staged { expires_at, file: None, inline: value });
        }
        let values = self.records.values.clone();
        // If this fails, no record refers to the file, so the store is as sound as it was.
        let file = unblock(move || values.write(&value)).await?;
        Ok(Staged { expires_at, file: Some(file), inline: Vec::new() })
    }

    async fn load(&self, key: &[u8], mut record: sled::IVec) -> Result<Option<Entry>> {
        loop {
            let ((expires_at, file), inline) = codec::decode::<Fields>(&record)?;
            let expires_at = expires_at.map(codec::time).transpose()?;
            let Some(file) = file else {
                return Ok(Some(Entry { value: inline.to_vec(), expires_at }));
            };
            let values = self.records.values.clone();
            let error = match unblock(move || values.read(file)).await {
                Ok(value) => return Ok(Some(Entry { value, expires_at })),
                Err(error) => error,
            };
            // A commit may have replaced the entry, and removed its file, since it was looked up.
            match self.records.get(key)? {
                Some(current) if current == record => return Err(error),
                Some(current) => record = current,
                None => return Ok(None),
            }
        }
    }
}

fn holds(draft: &Draft, condition: &Condition) -> Result<bool> {
    match (draft.get(&Table::State.key(&condition.key))?, &condition.value) {
        (Some(record), Some(expected)) => match codec::decode::<Fields>(&record)? {
            ((_, Some(file)), _) => Ok(draft.values().read(file)? == *expected),
            ((_, None), inline) => Ok(inline == expected),
        },
        (found, expected) => Ok(found.is_none() && expected.is_none()),
    }
}

fn set(draft: &mut Draft, key: &str, entry: Option<Staged>) -> Result<()> {
    let stored_at = Table::State.key(key);
    if let Some(old) = draft.get(&stored_at)? {
        let ((expires_at, file), _) = codec::decode::<Fields>(&old)?;
        expires_at.map(|at| draft.remove(&expiry_key(at, key))).transpose()?;
        file.map(|file| draft.release(file)).transpose()?;
        if entry.is_none() {
            draft.remove(&stored_at)?;
        }
    }
    if let Some(Staged { expires_at, file, inline }) = entry {
        let fields: Fields = (expires_at, file.map(|file| draft.claim(file)).transpose()?);
        draft.set(&stored_at, &codec::encode(&fields, &inline)?);
        expires_at.inspect(|at| draft.set(&expiry_key(*at, key), &[]));
    }
    Ok(())
}

fn expiry_key(millis: i64, key: &str) -> Vec<u8> {
    // With the sign bit flipped, the bytes sort as the times do.
    let time = (millis ^ i64::MIN).to_be_bytes();
    Table::Expiries.key([&time, key.as_bytes()].concat())
}

fn expiring_key(expiry_key: &[u8]) -> Result<&str> {
    str::from_utf8(expiry_key.get(1 + size_of::<i64>()..).unwrap_or_default()).map_err(damaged)
}
