//! What a read does with a record that it cannot decode.

use async_trait::async_trait;

use super::{Entry, Key, State};
use crate::{StoreError, StoreErrorKind};

/// Decides what such a record counts as, so that the read can go on.
#[async_trait]
pub(crate) trait Salvage: Send + Sync {
    /// The entry to read in its place, or `None` if it counts as absent.
    async fn salvage(&self, state: &State, record: Unreadable)
    -> Result<Option<Entry>, StoreError>;
}

pub(crate) struct Unreadable {
    pub(crate) key: Key,
    pub(crate) entry: Entry,
    pub(crate) flaw: Flaw,
}

/// It quotes nothing from the record, which may hold somebody's words.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("it is not JSON")]
    Syntax,
    #[error("it does not have the form that this release reads")]
    Shape,
    #[error("its key is malformed")]
    Key,
}

impl From<serde_json::Error> for Flaw {
    fn from(error: serde_json::Error) -> Self {
        if error.is_data() { Self::Shape } else { Self::Syntax }
    }
}

impl Flaw {
    pub(crate) fn at(self, key: &Key) -> StoreError {
        let problem = format!("a record of the kind {:?} cannot be read: {self}", key.kind());
        StoreError::new(StoreErrorKind::Damaged, problem)
    }
}
