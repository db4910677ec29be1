//! What a store adds when several machines share it. The store decides; nodes never talk directly.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::{Entry, StateStore};
use crate::{AccountId, StoreError};

/// A store that several nodes use at once.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// A new node, which exists from its first [`beat`](Node::beat).
    fn join(&self) -> Arc<dyn Node>;

    /// Stores `entry` durably, under `prefix` and a suffix that sorts after those of all appends
    /// that have returned.
    async fn append(&self, prefix: &str, entry: Entry) -> Result<(), StoreError>;

    /// Completes after any node's next append to `prefix`, or within about a second regardless.
    fn appended(&self, prefix: &str) -> BoxFuture<'static, ()>;

    /// The accounts that live nodes hold.
    async fn holders(&self) -> Result<Vec<Holder>, StoreError>;
}

/// One running channel's membership.
#[async_trait]
pub trait Node: Send + Sync {
    /// Renews the node's leases, and takes free ones up to its share of `wanted`. It is called every
    /// second. `troubles` says what is wrong with the accounts that are not connected.
    async fn beat(
        &self,
        wanted: &[AccountId],
        troubles: &[(AccountId, String)],
    ) -> Result<Vec<Share>, StoreError>;

    /// Frees all of its leases at once.
    async fn leave(&self) -> Result<(), StoreError>;
}

/// A lease that a node holds.
#[derive(Clone)]
#[non_exhaustive]
pub struct Share {
    /// The account.
    pub account: AccountId,
    /// The same value for as long as the node holds it.
    pub lease: Arc<dyn Lease>,
    /// The node has more than its share, and should hand this one over.
    pub is_surplus: bool,
}

impl Share {
    /// The lease on `account`.
    #[must_use]
    pub fn new(account: AccountId, lease: Arc<dyn Lease>, is_surplus: bool) -> Self {
        Self { account, lease, is_surplus }
    }
}

/// The right to run one account, and the store as its holder uses it: once another node has the
/// lease, every commit through this fails.
#[async_trait]
pub trait Lease: StateStore {
    /// False from some time before another node could take it, and for ever after.
    fn is_held(&self) -> bool;

    /// Gives it up. If the store cannot be told now, it is at the next beat.
    async fn release(&self);

    /// Takes the lock `name` for `token`, unless a lease other than this one has it and is held.
    async fn try_lock(&self, name: &str, token: u64) -> Result<bool, StoreError>;

    /// Frees that lock, if `token` still has it.
    async fn unlock(&self, name: &str, token: u64) -> Result<(), StoreError>;
}

/// Where an account runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The account.
    pub account: AccountId,
    /// The node, as it names itself.
    pub node: String,
    /// What is wrong, if the account is not connected.
    pub trouble: Option<String>,
}

impl Holder {
    /// `account` runs on `node`.
    #[must_use]
    pub fn new(account: AccountId, node: impl Into<String>, trouble: Option<String>) -> Self {
        Self { account, node: node.into(), trouble }
    }
}

impl std::fmt::Debug for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Share").field("account", &self.account).finish_non_exhaustive()
    }
}
