//! Reads a range of records in steps short enough to run on the caller's executor.

use sled::IVec;

use super::{
    SledStore,
    codec::Table,
    errors::Result,
    records::{Page, Records},
};
use crate::{runtime::yield_now, store::PAGE};

pub(super) struct Pages<'a> {
    records: &'a Records,
    prefix: Vec<u8>,
    after: Option<IVec>,
    progress: Progress,
}

enum Progress {
    NotStarted,
    Started,
    Finished,
}

impl SledStore {
    pub(super) fn pages(&self, table: Table, prefix: &str, after: Option<&str>) -> Pages<'_> {
        let (prefix, after) = (table.key(prefix), after.map(|after| table.key(after).into()));
        Pages { records: &self.records, prefix, after, progress: Progress::NotStarted }
    }
}

impl Pages<'_> {
    /// The next page, of at most `limit` keys and their records. An empty one is not the end.
    pub(super) async fn next(&mut self, limit: usize) -> Result<Option<Vec<(IVec, IVec)>>> {
        let limit = limit.min(PAGE);
        match self.progress {
            Progress::Finished => return Ok(None),
            _ if limit == 0 => return Ok(None),
            Progress::Started => yield_now().await,
            Progress::NotStarted => {}
        }
        let Page { records, last } =
            self.records.page(&self.prefix, self.after.as_deref(), limit)?;
        self.progress = if last.is_some() { Progress::Started } else { Progress::Finished };
        self.after = last;
        Ok(Some(records))
    }
}
