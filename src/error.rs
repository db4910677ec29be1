//! Errors that every layer shares.

use std::{any::Any, error::Error, fmt};

/// Any error. Hooks, tools and agents return it, so `?` works on whatever they call.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// A store could not be opened, read or written.
#[derive(Debug, thiserror::Error)]
#[error("{kind}: {cause}")]
pub struct StoreError {
    kind: StoreErrorKind,
    cause: BoxError,
}

impl StoreError {
    /// Wraps a back end's own error, or a message.
    pub fn new(kind: StoreErrorKind, cause: impl Into<BoxError>) -> Self {
        Self { kind, cause: cause.into() }
    }

    /// What kind of failure this is.
    #[must_use]
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}

/// The kinds of [`StoreError`], by what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// A read or write failed: check the disk or the server.
    Io,
    /// Another process has the store open.
    Locked,
    /// The stored data is damaged: restore a backup.
    Damaged,
    /// A newer release wrote the data: upgrade.
    NewerFormat,
}

impl fmt::Display for StoreErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Io => "the store failed",
            Self::Locked => "the store is in use",
            Self::Damaged => "the store is damaged",
            Self::NewerFormat => "the store was written by a newer release",
        })
    }
}

/// The message of a caught panic.
pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<&str>().copied();
    text.or_else(|| payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message")
}
