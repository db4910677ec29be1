//! Turns what goes wrong in sled and in the file system into a [`StoreError`].

use std::{
    io::{self, ErrorKind},
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use crate::{BoxError, StoreError, StoreErrorKind, error::panic_message};

pub(super) type Result<T> = std::result::Result<T, StoreError>;

pub(super) fn damaged(cause: impl Into<BoxError>) -> StoreError {
    StoreError::new(StoreErrorKind::Damaged, cause)
}

pub(super) fn failed(cause: impl Into<BoxError>) -> StoreError {
    StoreError::new(StoreErrorKind::Io, cause)
}

/// For `map_err`: names the file that an operation failed on.
pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |error| StoreError::new(kind_of(&error), format!("{}: {error}", path.display()))
}

pub(super) fn from_sled(error: sled::Error) -> StoreError {
    match error {
        sled::Error::Io(error) => StoreError::new(kind_of(&error), error),
        other => damaged(other.to_string()),
    }
}

/// sled panics on many kinds of damage.
pub(super) fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(damaged(format!("sled panicked: {}", panic_message(&*panic)))))
}

/// The store reads only what it has written, so what is missing or cut short is damage.
fn kind_of(error: &io::Error) -> StoreErrorKind {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::UnexpectedEof | ErrorKind::InvalidData => {
            StoreErrorKind::Damaged
        }
        _ => StoreErrorKind::Io,
    }
}
