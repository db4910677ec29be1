//! Where a store's files are, within the host's state directory.

use std::path::{Path, PathBuf};

pub(super) struct Layout {
    pub(super) lock: PathBuf,
    pub(super) status: PathBuf,
    pub(super) data: Data,
    /// Data that is half made or on trial. The next open removes it.
    pub(super) scratch: Data,
}

#[derive(Clone)]
pub(super) struct Data {
    pub(super) root: PathBuf,
    pub(super) values: PathBuf,
    pub(super) journals: [PathBuf; 2],
    pub(super) sled: PathBuf,
    // sled chooses the last two names.
    pub(super) log: PathBuf,
    pub(super) blobs: PathBuf,
}

impl Layout {
    pub(super) fn new(dir: &Path) -> Self {
        Self {
            lock: dir.join("store.lock"),
            status: dir.join("store.status"),
            data: Data::new(dir.join("store")),
            scratch: Data::new(dir.join("store.tmp")),
        }
    }
}

impl Data {
    fn new(root: PathBuf) -> Self {
        let sled = root.join("sled");
        let (log, blobs) = (sled.join("db"), sled.join("blobs"));
        let journals = ["journal.0", "journal.1"].map(|name| root.join(name));
        Self { values: root.join("values"), journals, root, sled, log, blobs }
    }
}
