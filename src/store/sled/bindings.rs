//! Thread bindings as records.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{
    SledStore,
    codec::{self, Table},
    errors::{Result, damaged},
    pending::Wait,
    session::Session,
};
use crate::{
    AccountId,
    bindings::{BindingKey, ThreadBinding, ThreadBindingStore, ThreadLimits},
    store::{account_prefix, parse_key, sort_key},
};

#[async_trait]
impl ThreadBindingStore for SledStore {
    async fn upsert(&self, binding: ThreadBinding) -> Result<()> {
        let (key, record) = (record_key(&binding.key), encode(&binding)?);
        let write = self.write(Wait::UntilDurable, |draft| {
            draft.set(&key, &record);
            Ok(1)
        });
        write.await.map(drop)
    }

    async fn get(&self, key: &BindingKey) -> Result<Option<ThreadBinding>> {
        self.records.get(&record_key(key))?.map(|record| decode(key.clone(), &record)).transpose()
    }

    async fn touch(&self, key: &BindingKey, at: DateTime<Utc>) -> Result<bool> {
        let stored_at = record_key(key);
        let touched = self.write(Wait::UntilVisible, |draft| {
            let Some(record) = draft.get(&stored_at)? else { return Ok(0) };
            let mut binding = decode(key.clone(), &record)?;
            binding.last_active_at = binding.last_active_at.max(at);
            draft.set(&stored_at, &encode(&binding)?);
            Ok(1)
        });
        Ok(touched.await? > 0)
    }

    async fn remove(&self, key: &BindingKey) -> Result<bool> {
        let key = record_key(key);
        let removed = self.write(Wait::UntilDurable, |draft| {
            let Some(_) = draft.get(&key)? else { return Ok(0) };
            draft.remove(&key).map(|()| 1)
        });
        Ok(removed.await? > 0)
    }

    async fn list(
        &self,
        account: Option<&AccountId>,
        after: Option<&BindingKey>,
        limit: usize,
    ) -> Result<Vec<ThreadBinding>> {
        let after = after.map(sort_key);
        let mut pages = self.pages(Table::Bindings, &account_prefix(account), after.as_deref());
        let mut bindings = Vec::new();
        while let Some(page) = pages.next(limit - bindings.len()).await? {
            for (key, record) in page {
                bindings.push(decode(decode_key(&key)?, &record)?);
            }
        }
        Ok(bindings)
    }

    async fn prune(
        &self,
        account: &AccountId,
        limits: ThreadLimits,
        now: DateTime<Utc>,
    ) -> Result<u64> {
        let is_expired = move |key: &[u8], record: &[u8]| -> Result<bool> {
            Ok(decode(decode_key(key)?, record)?.is_expired(limits, now))
        };
        let mut pages = self.pages(Table::Bindings, &account_prefix(Some(account)), None);
        let mut pruned = 0;
        while let Some(page) = pages.next(usize::MAX).await? {
            let mut expired = Vec::new();
            for (key, record) in page {
                expired.extend(is_expired(&key, &record)?.then_some(key));
            }
            if expired.is_empty() {
                continue;
            }
            let removed = self.remove_each(&expired, |draft, key| {
                // It may have been renewed or removed since it was listed.
                let is_due =
                    draft.get(key)?.map_or(Ok(false), |record| is_expired(key, &record))?;
                if is_due { draft.remove(key).map(|()| true) } else { Ok(false) }
            });
            pruned += removed.await?;
        }
        Ok(pruned)
    }
}

#[derive(Serialize, Deserialize)]
struct Fields<'a> {
    #[serde(borrow)]
    session: Session<'a>,
    agent_id: &'a str,
    bound_at: i64,
    /// Milliseconds from `bound_at` to `last_active_at`: one byte until the message is quoted.
    active_for: i64,
    /// Idle, then maximum age.
    limits: Option<(Option<Duration>, Option<Duration>)>,
}

fn record_key(key: &BindingKey) -> Vec<u8> {
    Table::Bindings.key(sort_key(key))
}

fn decode_key(key: &[u8]) -> Result<BindingKey> {
    parse_key(codec::key_text(key)?, "\0").map_err(damaged)
}

fn encode(binding: &ThreadBinding) -> Result<Vec<u8>> {
    let bound_at = binding.bound_at.timestamp_millis();
    let fields = Fields {
        session: Session::of(binding),
        agent_id: binding.agent_id.as_str(),
        bound_at,
        active_for: binding.last_active_at.timestamp_millis() - bound_at,
        limits: binding.limits.map(|limits| (limits.idle, limits.max_age)),
    };
    codec::encode(&fields, &[])
}

fn decode(key: BindingKey, record: &[u8]) -> Result<ThreadBinding> {
    let (fields, _) = codec::decode::<Fields>(record)?;
    let agent_id = fields.agent_id.parse().map_err(damaged)?;
    Ok(ThreadBinding {
        session_key: fields.session.key(&key, &agent_id)?,
        key,
        agent_id,
        bound_at: codec::time(fields.bound_at)?,
        last_active_at: codec::time(fields.bound_at.saturating_add(fields.active_for))?,
        limits: fields.limits.map(|(idle, max_age)| ThreadLimits { idle, max_age }),
    })
}
