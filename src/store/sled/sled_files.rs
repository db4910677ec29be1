//! Operations on the files that sled itself writes.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    errors::{Result, at},
    files,
    layout::Data,
};

/// How long sled's I/O threads may take to let go of a dropped database.
const RELEASE_PATIENCE: Duration = Duration::from_secs(5);

/// Makes the directories before sled does, so that they are private.
pub(super) fn create_dirs(data: &Data) -> Result<()> {
    files::create_dir(&data.blobs)?;
    files::create_dir(&data.values)
}

/// A checksum of every file's name and content.
pub(super) fn seal(data: &Data) -> Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    for path in list(data)? {
        let (length, crc) = files::checksum(&path)?;
        hasher.update(format!("{} {length} {crc}\n", files::name(&path)).as_bytes());
    }
    Ok(hasher.finalize())
}

pub(super) fn copy(from: &Data, to: &Data) -> Result<()> {
    create_dirs(to)?;
    list(from)?.iter().try_for_each(|path| {
        let dir = if path.starts_with(&from.blobs) { &to.blobs } else { &to.sled };
        let copy = dir.join(files::name(path));
        fs::copy(path, &copy).map(drop).map_err(at(&copy))
    })
}

/// Makes the files private and durable. sled sees to neither.
pub(super) fn secure(data: &Data) -> Result<()> {
    for path in list(data)? {
        files::ignore_missing(files::secure(&path)).map_err(at(&path))?;
    }
    files::sync_dir(&data.blobs)?;
    files::sync_dir(&data.sled)
}

/// A kill while sled writes a snapshot leaves a file that it would fail on at every later open.
pub(super) fn remove_half_written(data: &Data) -> Result<()> {
    let mut found = files::list(&data.sled)?.into_iter().filter(|path| is_half_written(path));
    found.try_for_each(|path| fs::remove_file(&path).map_err(at(&path)))
}

/// Waits until no sled has the files open.
pub(super) fn await_release(data: &Data) -> Result<()> {
    files::lock(&data.log, File::options().read(true), RELEASE_PATIENCE).map(drop)
}

/// Leaves out whatever a file manager or an editor has put there.
fn list(data: &Data) -> Result<Vec<PathBuf>> {
    let mut paths = files::list(&data.sled)?;
    paths.retain(|path| match files::name(path) {
        "conf" | "db" => true,
        name => name.starts_with("snap.") && !is_half_written(path),
    });
    let is_blob = |path: &PathBuf| files::name(path).parse::<u64>().is_ok();
    paths.extend(files::list(&data.blobs)?.into_iter().filter(is_blob));
    Ok(paths)
}

fn is_half_written(path: &Path) -> bool {
    let name = files::name(path);
    name.starts_with("snap.") && name.ends_with(".generating")
}
