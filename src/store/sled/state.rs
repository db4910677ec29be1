//! State entries as records.

use async_trait::async_trait;
use blocking::unblock;
use chrono::{DateTime, Utc};

use super::{
    SledStore,
    codec::{self, Table},
    committer::Wait,
    errors::{Result, damaged},
    group::Group,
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
        let Some(record) = self.records.between_commits(|records| records.get(&key))? else {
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
        let applied = self.committer.write(wait, move |group| {
            for condition in &conditions {
                if !holds(group, condition)? {
                    return Ok(0);
                }
            }
            staged.into_iter().try_for_each(|(key, entry)| set(group, &key, entry))?;
            Ok(1)
        });
        Ok(crate::telemetry::commit(applied).await? > 0)
    }

    async fn purge(&self, now: DateTime<Utc>) -> Result<u64> {
        let not_due = expiry_key(now.timestamp_millis() + 1, "");
        let mut pages = self.pages(Table::Expiries, "", None);
        let mut purged = 0;
        while let Some(mut due) = pages.next(usize::MAX).await? {
            due.retain(|(key, _)| **key < *not_due);
            if due.is_empty() {
                break;
            }
            let removed = self.committer.write(Wait::UntilDurable, move |group| {
                let mut removed = 0;
                for (listed, _) in due {
                    // An entry written anew since it was listed has left this place in the index.
                    if group.get(&listed)?.is_some() {
                        set(group, expiring_key(&listed)?, None)?;
                        removed += 1;
                    }
                }
                Ok(removed)
            });
            purged += removed.await?;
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
    /// Writes a large value away from the commit thread, so that it holds up no other commit.
    async fn stage(&self, Entry { value, expires_at }: Entry) -> Result<Staged> {
        let expires_at = expires_at.map(|at| at.timestamp_millis());
        if value.len() <= MAX_INLINE_BYTES {
            return Ok(Staged { expires_at, file: None, inline: value });
        }
        let values = self.records.values.clone();
        let file = unblock(move || values.write(&value)).await;
        let file = file.inspect_err(|error| self.committer.fail(error))?;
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
            match self.records.between_commits(|records| records.get(key))? {
                Some(current) if current == record => return Err(error),
                Some(current) => record = current,
                None => return Ok(None),
            }
        }
    }
}

fn holds(group: &Group, condition: &Condition) -> Result<bool> {
    match (group.get(&Table::State.key(&condition.key))?, &condition.value) {
        (Some(record), Some(expected)) => match codec::decode::<Fields>(&record)? {
            ((_, Some(file)), _) => Ok(group.values().read(file)? == *expected),
            ((_, None), inline) => Ok(inline == expected),
        },
        (found, expected) => Ok(found.is_none() && expected.is_none()),
    }
}

fn set(group: &mut Group, key: &str, entry: Option<Staged>) -> Result<()> {
    let expires_at = entry.as_ref().and_then(|entry| entry.expires_at);
    let record = entry.map(|Staged { expires_at, file, inline }| {
        let fields: Fields = (expires_at, file.map(|file| group.claim(file)).transpose()?);
        codec::encode(&fields, &inline)
    });
    if let Some(old) = group.set(Table::State.key(key), record.transpose()?.as_deref())? {
        let ((old_expiry, old_file), _) = codec::decode::<Fields>(&old)?;
        old_expiry.map(|at| group.set(expiry_key(at, key), None)).transpose()?;
        old_file.map(|file| group.release(file)).transpose()?;
    }
    expires_at.map(|at| group.set(expiry_key(at, key), Some(&[]))).transpose()?;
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
