//! What a binding is, and the trait that keeps them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{AccountId, Address, AgentId, MessageId, SessionKey, StoreError, config::ThreadLimits};

/// Keeps thread bindings. It holds no routing rules.
///
/// Times are truncated to the millisecond. Check an implementation with
/// `testing::check_binding_store` (feature `testing`).
#[async_trait]
pub trait ThreadBindingStore: Send + Sync {
    /// Stores a binding, replacing any with the same key. It is durable when this returns.
    async fn upsert(&self, binding: ThreadBinding) -> Result<(), StoreError>;

    /// The binding with this key, expired or not.
    async fn get(&self, key: &BindingKey) -> Result<Option<ThreadBinding>, StoreError>;

    /// Moves `last_active_at` forward to `at`, never back, and says whether the binding exists.
    /// It never revives a removed binding. It may return before the change is synced.
    async fn touch(&self, key: &BindingKey, at: DateTime<Utc>) -> Result<bool, StoreError>;

    /// Removes a binding durably, and says whether there was one.
    async fn remove(&self, key: &BindingKey) -> Result<bool, StoreError>;

    /// Up to `limit` bindings of one account or of all, in a stable order, starting after the key
    /// `after` (which need not exist any more). An empty page is the end.
    async fn list(
        &self,
        account: Option<&AccountId>,
        after: Option<&BindingKey>,
        limit: usize,
    ) -> Result<Vec<ThreadBinding>, StoreError>;

    /// Removes the account's bindings for which [`ThreadBinding::is_expired`] holds, and counts
    /// them. Other calls keep working meanwhile, and a binding renewed meanwhile stays.
    async fn prune(
        &self,
        account: &AccountId,
        limits: ThreadLimits,
        now: DateTime<Utc>,
    ) -> Result<u64, StoreError>;
}

/// Identifies a message that we sent. An id means nothing outside its account and chat.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BindingKey {
    /// The account that sent it.
    pub account_id: AccountId,
    /// The chat that it went to.
    pub chat: Address,
    /// Its id, which a quote names.
    pub stanza_id: MessageId,
}

/// Ties a message that we sent to the session that sent it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ThreadBinding {
    /// The message.
    #[serde(flatten)]
    pub key: BindingKey,
    /// The session that a quote of it reaches.
    pub session_key: SessionKey,
    /// That session's agent.
    pub agent_id: AgentId,
    /// When it was sent.
    pub bound_at: DateTime<Utc>,
    /// When it was sent or last quoted.
    pub last_active_at: DateTime<Utc>,
    /// Limits of its own, which replace the account's.
    pub limits: Option<ThreadLimits>,
}

impl ThreadBinding {
    /// A binding made at `at`, under the account's limits.
    #[must_use]
    pub fn new(
        key: BindingKey,
        session_key: SessionKey,
        agent_id: AgentId,
        at: DateTime<Utc>,
    ) -> Self {
        Self { key, session_key, agent_id, bound_at: at, last_active_at: at, limits: None }
    }

    /// Whether it has reached a limit: one of its own if it has them, else one of `limits`.
    #[must_use]
    pub fn is_expired(&self, limits: ThreadLimits, now: DateTime<Utc>) -> bool {
        let limits = self.limits.unwrap_or(limits);
        let reached = |limit: Option<Duration>, since: DateTime<Utc>| {
            limit.is_some_and(|limit| (now - since).to_std().is_ok_and(|passed| passed >= limit))
        };
        reached(limits.idle, self.last_active_at) || reached(limits.max_age, self.bound_at)
    }
}

#[async_trait]
impl<T: ThreadBindingStore + ?Sized> ThreadBindingStore for Arc<T> {
    async fn upsert(&self, binding: ThreadBinding) -> Result<(), StoreError> {
        T::upsert(self, binding).await
    }

    async fn get(&self, key: &BindingKey) -> Result<Option<ThreadBinding>, StoreError> {
        T::get(self, key).await
    }

    async fn touch(&self, key: &BindingKey, at: DateTime<Utc>) -> Result<bool, StoreError> {
        T::touch(self, key, at).await
    }

    async fn remove(&self, key: &BindingKey) -> Result<bool, StoreError> {
        T::remove(self, key).await
    }

    async fn list(
        &self,
        account: Option<&AccountId>,
        after: Option<&BindingKey>,
        limit: usize,
    ) -> Result<Vec<ThreadBinding>, StoreError> {
        T::list(self, account, after, limit).await
    }

    async fn prune(
        &self,
        account: &AccountId,
        limits: ThreadLimits,
        now: DateTime<Utc>,
    ) -> Result<u64, StoreError> {
        T::prune(self, account, limits, now).await
    }
}
