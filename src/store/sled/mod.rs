//! The store on local disk.

mod bindings;
mod codec;
mod committer;
mod directory;
mod errors;
mod files;
mod group;
mod layout;
mod pages;
mod prepare;
mod records;
mod sled_files;
mod state;
mod status;
mod values;

use std::{fmt, path::Path, sync::Arc};

use self::{committer::Committer, directory::Directory, records::Records};
use crate::StoreError;

/// Keeps state and bindings in a directory, for one process at a time.
///
/// Clones share the store. Dropping the last one blocks until every queued write is synced and the
/// directory can be opened again. After a write has failed, the store refuses all others until it
/// is reopened.
///
/// ```
/// use wa_channel::{StoreErrorKind, store::SledStore};
///
/// # let dir = tempfile::tempdir()?;
/// let store = SledStore::open(&dir)?;
/// assert_eq!(SledStore::open(&dir).unwrap_err().kind(), StoreErrorKind::Locked);
/// drop(store);
/// SledStore::open(&dir)?;
/// # Ok::<(), wa_channel::BoxError>(())
/// ```
#[derive(Clone)]
pub struct SledStore {
    // Dropped first, so that the commit thread holds the last handle when it closes the files.
    records: Arc<Records>,
    committer: Arc<Committer>,
    dir: Arc<Path>,
}

impl SledStore {
    /// Opens the store in `dir`, creating both if need be. Blocks while it checks the files.
    ///
    /// # Errors
    /// Each [`StoreErrorKind`](crate::StoreErrorKind) can occur. A store that is damaged, or has
    /// a newer format, is left as it was found.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::with_cache(dir.as_ref(), records::CACHE_BYTES)
    }

    pub(crate) fn with_cache(dir: &Path, cache_bytes: u64) -> Result<Self, StoreError> {
        let (directory, records, tally) = Directory::open(dir, cache_bytes)?;
        let records = Arc::new(records);
        let committer = Arc::new(Committer::start(directory, Arc::clone(&records), tally)?);
        let dir = std::path::absolute(dir).map_err(errors::failed)?.into();
        Ok(Self { records, committer, dir })
    }

    /// Whether `dir` holds a store, or what is left of one.
    #[must_use]
    pub fn exists(dir: impl AsRef<Path>) -> bool {
        let layout = layout::Layout::new(dir.as_ref());
        layout.status.exists() || layout.data.root.exists()
    }
}

impl fmt::Debug for SledStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SledStore").finish_non_exhaustive()
    }
}
