//! File operations that are private to the user, and durable.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::errors::{Result, at, failed};
use crate::{StoreError, StoreErrorKind};

/// Creates a directory and any missing parents.
pub(super) fn create_dir(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let parent = path.parent().ok_or_else(|| failed(format!("no drive {}", path.display())))?;
    create_dir(parent)?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let created = builder.recursive(true).create(path);
    created.map_err(|error| failed(format!("cannot create {}: {error}", path.display())))?;
    sync_dir(parent)
}

/// Options for writing a file that is private if they create it.
pub(super) fn writable() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Makes a file that sled created private and durable.
pub(super) fn secure(path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    writable().open(path)?.sync_all()
}

/// Makes later reads show what is on the disk. After a failed sync, Linux goes on serving the pages
/// that it could not write.
pub(super) fn forget_cached(path: &Path) -> Result<()> {
    let file = writable().open(path).map_err(at(path))?;
    file.sync_data().map_err(at(path))?;
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)
        .map_err(|e| at(path)(e.into()))?;
    Ok(())
}

/// Makes the names in a directory durable. Only Unix has a way to ask for that.
pub(super) fn sync_dir(path: &Path) -> Result<()> {
    if cfg!(unix) { File::open(path).and_then(|dir| dir.sync_all()) } else { Ok(()) }
        .map_err(at(path))
}

pub(super) fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(at(from))?;
    to.parent().map_or(Ok(()), sync_dir)
}

pub(super) fn exists(path: &Path) -> Result<bool> {
    path.try_exists().map_err(at(path))
}

pub(super) fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// The paths in a directory, sorted. A missing one is empty: some backups skip empty directories.
pub(super) fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    let listed = fs::read_dir(dir)
        .and_then(|mut entries| entries.try_for_each(|entry| entry.map(|e| paths.push(e.path()))));
    ignore_missing(listed).map_err(at(dir))?;
    paths.sort();
    Ok(paths)
}

pub(super) fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// A file's length and CRC-32.
pub(super) fn checksum(path: &Path) -> Result<(u64, u32)> {
    let mut file = File::open(path).map_err(at(path))?;
    let (mut length, mut hasher, mut buffer) = (0, crc32fast::Hasher::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer) {
            Ok(0) => return Ok((length, hasher.finalize())),
            Ok(read) => {
                hasher.update(&buffer[..read]);
                length += read as u64;
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(at(path)(error)),
        }
    }
}

/// Locks a file until the result is dropped, waiting up to `patience` for its holder to let go.
pub(super) fn lock(path: &Path, options: &OpenOptions, patience: Duration) -> Result<File> {
    let file = options.open(path).map_err(at(path))?;
    let deadline = Instant::now() + patience;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(at(path)(error)),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                thread::sleep(Duration::from_millis(1));
            }
            Err(TryLockError::WouldBlock) => {
                let path = path.display();
                let why = format!(
                    "{path} is locked: stop the process that has this store open, \
                     or within one process, clone the store"
                );
                return Err(StoreError::new(StoreErrorKind::Locked, why));
            }
        }
    }
}
