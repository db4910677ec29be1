//! The status file: one line, outside sled, that says what sled must hold.

use std::{
    fs::{self, File},
    io::{Seek, Write},
    path::{Path, PathBuf},
};

use super::{
    errors::{Result, at, damaged},
    files,
};
use crate::{StoreError, StoreErrorKind};

/// Covers the directory's layout and every record in it.
const FORMAT: u64 = 1;

#[derive(Clone, Copy, Default)]
pub(super) struct Status {
    /// At least this many commits are durable.
    pub(super) commits: u64,
    /// Present from a clean close until the next open.
    pub(super) seal: Option<Seal>,
}

/// Checksums of the files as they were closed.
#[derive(Clone, Copy)]
pub(super) struct Seal {
    pub(super) sled: u32,
    pub(super) values: u32,
}

pub(super) struct StatusFile {
    file: File,
    path: PathBuf,
}

impl Status {
    /// Every format must keep the first field and the last, so that any release can tell a newer
    /// store from a damaged one.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let line = fs::read_to_string(path).map_err(at(path))?;
        let unreadable = || damaged(format!("{} is unreadable", path.display()));
        let (fields, _) = line.rsplit_once(" check=").ok_or_else(unreadable)?;
        if line != with_check(fields) {
            return Err(unreadable());
        }
        let field = |name| fields.split(' ').find_map(|field| field.strip_prefix(name));
        let number = |name| field(name).and_then(|n| n.parse::<u64>().ok()).ok_or_else(unreadable);
        let format = number("format=")?;
        if format > FORMAT {
            let why = format!("it has format {format}, and this release reads format {FORMAT}");
            return Err(StoreError::new(StoreErrorKind::NewerFormat, why));
        }
        let checksum = |name| field(name).and_then(|hex| u32::from_str_radix(hex, 16).ok());
        let seal = checksum("sled=").zip(checksum("values="));
        let seal = seal.map(|(sled, values)| Seal { sled, values });
        Ok(Self { commits: number("commits=")?, seal })
    }

    /// Always of one length and within one disk sector, so it can be overwritten in place.
    fn line(self) -> String {
        let seal = match self.seal {
            Some(Seal { sled, values }) => &format!("sled={sled:08x} values={values:08x}"),
            None => "sled=-------- values=--------",
        };
        with_check(&format!("format={FORMAT} commits={:020} {seal}", self.commits))
    }
}

impl StatusFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = files::writable().create(true).open(path).map_err(at(path))?;
        Ok(Self { file, path: path.into() })
    }

    /// Survives the death of the process, but not a power cut.
    pub(super) fn write(&mut self, status: Status) -> Result<()> {
        let line = status.line();
        let written = self.file.rewind().and_then(|()| self.file.write_all(line.as_bytes()));
        written.map_err(at(&self.path))
    }

    pub(super) fn write_durably(&mut self, status: Status) -> Result<()> {
        self.write(status)?;
        self.file.sync_data().map_err(at(&self.path))
    }
}

fn with_check(fields: &str) -> String {
    format!("{fields} check={:08x}\n", crc32fast::hash(fields.as_bytes()))
}
