//! The store on local disk.

mod base;
mod bindings;
mod checkpoint;
mod codec;
mod committer;
mod directory;
mod draft;
mod errors;
mod files;
mod journal;
mod layout;
mod lookups;
mod pages;
mod pending;
mod prepare;
mod recent;
mod records;
mod session;
mod sled_files;
mod state;
mod status;
mod values;

use std::{fmt, path::Path, sync::Arc};

use self::{
    committer::Committer, directory::Directory, draft::Draft, pending::Wait, records::Records,
};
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
        Self::with_cache(dir.as_ref(), base::CACHE_BYTES)
    }

    pub(crate) fn with_cache(dir: &Path, cache_bytes: u64) -> Result<Self, StoreError> {
        let opened = Directory::open(dir, cache_bytes)?;
        let records = Arc::clone(&opened.records);
        let committer = Arc::new(Committer::start(opened)?);
        let dir = std::path::absolute(dir).map_err(errors::failed)?.into();
        Ok(Self { records, committer, dir })
    }

    /// Whether `dir` holds a store, or what is left of one.
    #[must_use]
    pub fn exists(dir: impl AsRef<Path>) -> bool {
        let layout = layout::Layout::new(dir.as_ref());
        layout.status.exists() || layout.data.root.exists()
    }

    async fn write<F>(&self, wait: Wait, edit: F) -> Result<u64, StoreError>
    where
        F: FnOnce(&mut Draft) -> Result<u64, StoreError>,
    {
        self.committer.pending.write(&self.records, wait, edit).await
    }

    /// Runs `remove` on each key, a few at a time so that other writes pass, and counts the
    /// removals. The last of them is durable when this returns.
    async fn remove_each<F>(&self, keys: &[sled::IVec], remove: F) -> Result<u64, StoreError>
    where
        F: Fn(&mut Draft, &[u8]) -> Result<bool, StoreError>,
    {
        self.committer.pending.give_way().await;
        let (mut steps, mut removed) = (keys.chunks(32).peekable(), 0);
        while let Some(step) = steps.next() {
            let wait = if steps.peek().is_some() { Wait::UntilVisible } else { Wait::UntilDurable };
            let edit =
                |draft: &mut Draft| step.iter().map(|key| remove(draft, key).map(u64::from)).sum();
            removed += self.write(wait, edit).await?;
            crate::runtime::yield_now().await;
        }
        Ok(removed)
    }
}

impl fmt::Debug for SledStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SledStore").finish_non_exhaustive()
    }
}
