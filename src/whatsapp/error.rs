//! Why a channel or an account did not start.

use super::LockError;
use crate::{AccountId, BoxError, StoreError, TransportError, config::ConfigError};

/// Why a channel could not be built or started, or an account could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ChannelError {
    /// The builder lacks something, or was given something twice.
    #[error("{0}")]
    Setup(String),
    /// The config is not valid for this account.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// This channel is running already.
    #[error("the channel is running already")]
    AlreadyRunning,
    /// The account has `enabled: false`.
    #[error("account {0} is disabled")]
    Disabled(AccountId),
    /// The account has no transport of its own, and there is no factory.
    #[error("account {0} has no transport")]
    NoTransport(AccountId),
    /// The account's `authDir` is in use.
    #[error(transparent)]
    Lock(#[from] LockError),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The transport factory failed.
    #[error("the transport of account {account} could not be built: {cause}")]
    Factory {
        /// The account.
        account: AccountId,
        /// The factory's error.
        cause: BoxError,
    },
    /// The first connect failed in a way that trying again would not mend.
    #[error("account {account} could not connect: {cause}")]
    Connect {
        /// The account.
        account: AccountId,
        /// The transport's error.
        cause: TransportError,
    },
}
