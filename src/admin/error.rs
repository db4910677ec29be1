//! Why an admin operation failed.

use crate::{StoreError, relay::DecisionError, whatsapp::ChannelError};

/// Why an [`Admin`](super::Admin) operation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AdminError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The account, code, dead letter or pause does not exist.
    #[error("{0}")]
    NotFound(String),
    /// A relay card could not be acted on.
    #[error(transparent)]
    Card(#[from] DecisionError),
    /// An export is damaged or cut short. Nothing was imported.
    #[error("line {line}: {problem}")]
    BadImport {
        /// The line, counted from 1.
        line: u64,
        /// What is wrong with it.
        problem: String,
    },
    /// An import needs a store that holds nothing yet.
    #[error("the store already holds data; import into a new one")]
    NotEmpty,
    /// An import into a shared store needs all of its nodes stopped.
    #[error("nodes are running on this database; stop them for the import")]
    InUse,
    /// An account did not start again after an import, which is complete.
    #[error("the import is complete, but an account did not start again: {0}")]
    Restart(#[from] ChannelError),
    /// An export could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
