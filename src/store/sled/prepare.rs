//! Gets the files to where sled can safely open them: newly made, or shown to be sound.
//!
//! Opening a database makes sled cut off whatever it cannot read. So the real files are judged
//! without sled: by their seal after a clean close, and otherwise by a trial on a copy.

use std::fs;

use super::{
    base::{Base, CACHE_BYTES, Tally},
    errors::{Result, at, catching, damaged},
    files, journal,
    layout::{Data, Layout},
    records::Records,
    sled_files,
    status::{Status, StatusFile},
    values::Values,
};

/// Returns how many commits the store holds. It changes no file of a store that it refuses.
pub(super) fn create_or_check(layout: &Layout) -> Result<u64> {
    let status =
        files::exists(&layout.status)?.then(|| Status::read(&layout.status)).transpose()?;
    clear(&layout.scratch)?;
    let commits = catching(|| match status {
        Some(status) => check(layout, status),
        None => create(layout).map(|()| 0),
    });
    let cleared = clear(&layout.scratch);
    commits.and_then(|commits| cleared.map(|()| commits))
}

/// The data and then the status file each appear by a rename. This resumes after a kill anywhere.
fn create(layout: &Layout) -> Result<()> {
    let Layout { data, scratch, .. } = layout;
    if !files::exists(&data.root)? {
        sled_files::create_dirs(scratch)?;
        let base = Base::open(&scratch.sled, CACHE_BYTES)?;
        base.absorb(Tally::default(), std::iter::empty(), 0, || Ok(()))?;
        base.flush()?;
        drop(base);
        sled_files::await_release(scratch)?;
        sled_files::secure(scratch)?;
        files::rename(&scratch.root, &data.root)?;
    } else if try_copy(layout, 0)? > 0 {
        return Err(damaged(format!("{} is missing", layout.status.display())));
    }
    files::create_dir(&scratch.root)?;
    let draft = scratch.root.join("status");
    StatusFile::open(&draft)?.write_durably(Status::default())?;
    files::rename(&draft, &layout.status)
}

fn check(layout: &Layout, status: Status) -> Result<u64> {
    let data = &layout.data;
    if let Some(seal) = status.seal {
        if sled_files::seal(data)? != seal.sled {
            let dir = data.sled.display();
            return Err(damaged(format!("the files in {dir} changed after the store was closed")));
        }
        // If not, a value file is damaged or merely left over. Only the records can say which.
        if Values::open(&data.values)?.seal()? == seal.values {
            return Ok(status.commits);
        }
    }
    try_copy(layout, status.commits)
}

/// Recovers a copy of sled's files, checks every record, and returns the count of commits.
fn try_copy(Layout { data, scratch, .. }: &Layout, expected: u64) -> Result<u64> {
    sled_files::await_release(data)?;
    files::forget_cached(&data.log)?;
    sled_files::copy(data, scratch)?;
    let (base, tally) = Base::open_checked(&scratch.sled)?;
    let (changes, commits) = journal::replay(data, tally.commits, expected)?;
    base.absorb(tally, changes.changes(), commits, || Ok(()))?;
    let records = Records::new(base, Values::open(&data.values)?);
    records.value_files()?.into_iter().try_for_each(|file| records.values.verify(file))?;
    drop(records);
    sled_files::await_release(scratch)?;
    Ok(commits)
}

fn clear(scratch: &Data) -> Result<()> {
    files::ignore_missing(fs::remove_dir_all(&scratch.root)).map_err(at(&scratch.root))
}
