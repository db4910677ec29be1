//! The commits that sled does not hold yet, in two files that take turns.
//!
//! A commit is its length (8 bytes), a CRC-32 of the rest (4), its number (8), and its changes.
//! A file is written over from its start, so a commit counts only if its number is the next one.

use std::{
    fs::{self, File},
    io::{Seek, SeekFrom, Write},
    mem,
    path::{Path, PathBuf},
};

use super::{
    codec,
    errors::{Result, at, damaged},
    files,
    layout::Data,
    recent::Recent,
};

/// A sync that does not change the file's length spares the file system a commit of its own.
const GROWTH: u64 = 256 << 10;
const BLOCK: [u8; 4096] = [0; 4096];
/// Follows the last commit, so that what an earlier round left is never read as the next one.
const END: [u8; 8] = [0; 8];

pub(super) struct Journal {
    current: Half,
    other: Half,
    /// The number of the last commit, which is durable.
    pub(super) commits: u64,
    frame: Vec<u8>,
}

struct Half {
    file: File,
    path: PathBuf,
    used: u64,
    allocated: u64,
}

impl Journal {
    /// Empties the files. sled must hold all `commits` durably.
    pub(super) fn start(data: &Data, commits: u64) -> Result<Self> {
        let [current, other] = data.journals.each_ref().map(|path| Half::empty(path));
        files::sync_dir(&data.root)?;
        Ok(Self { current: current?, other: other?, commits, frame: Vec::new() })
    }

    /// Returns once the commit is durable.
    pub(super) fn append(&mut self, redo: &[u8]) -> Result<()> {
        let number = (self.commits + 1).to_le_bytes();
        let mut check = crc32fast::Hasher::new();
        check.update(&number);
        check.update(redo);
        let (length, check) = ((redo.len() as u64).to_le_bytes(), check.finalize().to_le_bytes());
        self.frame.clear();
        for part in [&length[..], &check, &number, redo, &END] {
            self.frame.extend_from_slice(part);
        }
        self.current.write(&self.frame).map_err(at(&self.current.path))?;
        self.frame.shrink_to(GROWTH as usize);
        self.commits += 1;
        Ok(())
    }

    /// The bytes written since the last switch.
    pub(super) fn len(&self) -> u64 {
        self.current.used
    }

    /// Starts to write over the other file, all of which sled must hold durably.
    pub(super) fn switch(&mut self) {
        mem::swap(&mut self.current, &mut self.other);
        self.current.used = 0;
    }
}

impl Half {
    fn empty(path: &Path) -> Result<Self> {
        let file = files::writable().create(true).truncate(true).open(path).map_err(at(path))?;
        Ok(Self { file, path: path.into(), used: 0, allocated: 0 })
    }

    fn write(&mut self, frame: &[u8]) -> std::io::Result<()> {
        self.file.seek(SeekFrom::Start(self.used))?;
        self.file.write_all(frame)?;
        let end = self.used + frame.len() as u64;
        if end > self.allocated {
            // Block by block: a page cache that is given more may later write back more at a time.
            (0..GROWTH).step_by(BLOCK.len()).try_for_each(|_| self.file.write_all(&BLOCK))?;
            self.allocated = end + GROWTH;
        }
        self.used = end - END.len() as u64;
        self.file.sync_data()
    }
}

/// The changes of the commits that follow `commits`, and the number of the last of them, which must
/// be at least `expected`.
pub(super) fn replay(data: &Data, mut commits: u64, expected: u64) -> Result<(Recent, u64)> {
    let mut changes = Recent::default();
    let [first, second] = data.journals.each_ref().map(|path| read(path));
    let (first, second) = (first?, second?);
    // Either file can be the older one.
    for mut bytes in [&first[..], &second, &first] {
        while let Some(redo) = take_commit(&mut bytes, commits + 1) {
            for (key, value) in codec::changes(redo)? {
                changes.set(key.into(), value.map(Into::into));
            }
            commits += 1;
        }
    }
    if commits < expected {
        return Err(damaged(format!("it holds {commits} of its {expected} commits")));
    }
    Ok((changes, commits))
}

pub(super) fn sync(data: &Data) -> Result<()> {
    data.journals
        .iter()
        .try_for_each(|path| files::ignore_missing(files::secure(path)).map_err(at(path)))
}

/// For when sled holds every commit durably. Messages that it never held go with the files.
pub(super) fn remove(data: &Data) -> Result<()> {
    data.journals
        .iter()
        .try_for_each(|path| files::ignore_missing(fs::remove_file(path)).map_err(at(path)))
}

/// The status file tells whether a missing file held anything.
fn read(path: &Path) -> Result<Vec<u8>> {
    if files::exists(path)? { fs::read(path).map_err(at(path)) } else { Ok(Vec::new()) }
}

fn take_commit<'a>(bytes: &mut &'a [u8], expected: u64) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (check, rest) = rest.split_first_chunk()?;
    let length = usize::try_from(u64::from_le_bytes(*length)).ok()?;
    let (checked, rest) = rest.split_at_checked(length.checked_add(size_of::<u64>())?)?;
    let redo = checked.strip_prefix(&expected.to_le_bytes())?;
    *bytes = rest;
    (crc32fast::hash(checked) == u32::from_le_bytes(*check)).then_some(redo)
}
