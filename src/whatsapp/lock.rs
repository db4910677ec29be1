//! One socket for each credentials directory.

use std::{
    fs::{DirBuilder, File, TryLockError},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use crate::AccountId;

const FILE_NAME: &str = ".socket-owner.lock";

/// Ownership of a credentials directory, until this is dropped or the process ends.
///
/// Two sockets on the same credentials knock each other off, and can corrupt the keys. The lock is
/// the operating system's, so a dead holder frees it whatever its pid. The channel takes it for any
/// account that has `authDir`.
///
/// ```
/// use wa_channel::{AccountId, whatsapp::SocketLock};
///
/// let dir = tempfile::tempdir()?;
/// let first = SocketLock::acquire(dir.path(), &AccountId::default())?;
/// assert!(SocketLock::acquire(dir.path(), &AccountId::default()).is_err());
/// # Ok::<(), wa_channel::BoxError>(())
/// ```
#[derive(Debug)]
pub struct SocketLock(File);

/// Why a credentials directory could not be locked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LockError {
    /// Another socket owns it.
    #[error("{} is in use by {holder}", dir.display())]
    Held {
        /// The directory.
        dir: PathBuf,
        /// The process and account that hold it, as they described themselves.
        holder: String,
    },
    /// The directory or the lock file could not be made.
    #[error("cannot lock {}: {cause}", dir.display())]
    Io {
        /// The directory.
        dir: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
}

impl SocketLock {
    /// Locks `dir` for `account`, and creates it if need be. It does file I/O, but never waits for
    /// the lock.
    ///
    /// # Errors
    /// If another socket holds it, in this process or another.
    pub fn acquire(dir: impl AsRef<Path>, account: &AccountId) -> Result<Self, LockError> {
        let dir = dir.as_ref();
        let failed = |cause| LockError::Io { dir: dir.into(), cause };
        let mut file = open_private(dir).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            Err(TryLockError::WouldBlock) => {
                return Err(LockError::Held { dir: dir.into(), holder: holder(file) });
            }
        }
        let me = format!("process {}, account {account}", std::process::id());
        file.set_len(0).and_then(|()| file.write_all(me.as_bytes())).map_err(failed)?;
        Ok(Self(file))
    }
}

impl Drop for SocketLock {
    /// A child that is being spawned shares the open file, so closing it may not free the lock.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn open_private(dir: &Path) -> io::Result<File> {
    let (mut folder, mut file) = (DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folder.mode(0o700);
        file.mode(0o600);
    }
    folder.recursive(true).create(dir)?;
    file.read(true).write(true).create(true).truncate(false).open(dir.join(FILE_NAME))
}

fn holder(file: File) -> String {
    let mut text = String::new();
    match file.take(256).read_to_string(&mut text) {
        Ok(1..) => text.escape_debug().to_string(),
        _ => "another socket".into(),
    }
}
