//! The device's files: its keys in SQLite, and the secrets of its polls.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use diesel::{QueryResult, SqliteConnection};
use whatsapp_rust::{
    store::{SqliteStore, SqliteStoreConfig, Synchronous, persistence_manager::PersistenceManager},
    wacore::store::error::StoreError,
};

use super::{
    erasure,
    errors::{self, permanent},
};
use crate::{
    AccountId, TransportError,
    whatsapp::{LockError, SocketLock},
};

const DIRECTORY: &str = "linked-device";
/// The database, then the files that SQLite keeps beside it.
const KEY_FILES: [&str; 3] = ["keys.db", "keys.db-wal", "keys.db-shm"];

#[derive(Clone)]
pub(super) struct Credentials {
    account: AccountId,
    dir: PathBuf,
}

pub(super) struct Opened {
    pub(super) keys: PersistenceManager,
    pub(super) database: SqliteStore,
    pub(super) lock: SocketLock,
}

impl Credentials {
    pub(super) fn new(account: AccountId, auth_dir: &Path) -> Self {
        Self { account, dir: auth_dir.join(DIRECTORY) }
    }

    pub(super) fn polls_dir(&self) -> PathBuf {
        self.dir.join("polls")
    }

    /// A channel that is dropped frees its socket lock while the client still writes its last
    /// keys. The lock returned here keeps the next client out until then.
    pub(super) async fn open(&self) -> Result<Opened, TransportError> {
        let own = self.clone();
        let (path, lock) = blocking::unblock(move || own.prepare()).await?;
        // A ratchet step that a power cut undoes would break the session.
        let config = SqliteStoreConfig { synchronous: Synchronous::Full, ..Default::default() };
        let config = config.with_connection_init(erasure::zero_deleted_rows);
        let database = SqliteStore::with_config(&path, config).await.map_err(unreadable)?;
        let keys = PersistenceManager::new(Arc::new(database.clone())).await.map_err(unreadable)?;
        Ok(Opened { keys, database, lock })
    }

    pub(super) async fn are_linked(&self) -> Result<bool, TransportError> {
        Ok(self.open().await?.keys.get_device_snapshot().pn.is_some())
    }

    pub(super) async fn delete(&self) -> io::Result<()> {
        let own = self.clone();
        blocking::unblock(move || {
            let keys = KEY_FILES.iter().map(|name| fs::remove_file(own.dir.join(name)));
            let mut removals = keys.chain([fs::remove_dir_all(own.polls_dir())]);
            removals.try_for_each(|removal| match removal {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                other => other,
            })
        })
        .await
    }

    fn prepare(&self) -> Result<(String, SocketLock), TransportError> {
        let lock = SocketLock::acquire(&self.dir, &self.account).map_err(|error| match error {
            LockError::Held { .. } => errors::retryable(error),
            LockError::Io { .. } => permanent(error),
        })?;
        // SQLite would take a relative path that starts with `file:` for a URI.
        let path = std::path::absolute(self.dir.join(KEY_FILES[0])).map_err(unreadable)?;
        // SQLite gives its other files the mode of this one. Closing a file drops the process's
        // locks on it, so one that exists is not opened.
        if !path.try_exists().map_err(unreadable)? {
            private_file().open(&path).map_err(unreadable)?;
        }
        let mut polls = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut polls, 0o700);
        polls.recursive(true).create(self.polls_dir()).map_err(unreadable)?;
        let path = path.to_str().ok_or_else(|| permanent("`authDir` is not valid Unicode"))?;
        Ok((path.into(), lock))
    }
}

/// Runs statements of our own on the client's connection, off the executor.
pub(super) async fn run_sql<T: Send + 'static>(
    database: &SqliteStore,
    work: impl FnOnce(&mut SqliteConnection) -> QueryResult<T> + Send + 'static,
) -> Result<T, StoreError> {
    let failed = |error| StoreError::Database(Box::new(error));
    database.shared().run(move |connection| work(connection).map_err(failed)).await
}

/// Options that create a file which only this user can read.
pub(super) fn private_file() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true);
    options
}

pub(super) fn unreadable(error: impl std::error::Error) -> TransportError {
    let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
    permanent(format!("cannot open the device's credentials: {error}{cause}"))
}
