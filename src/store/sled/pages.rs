//! Reads a range of records in steps short enough to run on the caller's executor.

use sled::IVec;

use super::{SledStore, codec::Table, errors::Result, records::Records};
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
    /// The next page, of at most `limit` keys and their records.
    pub(super) async fn next(&mut self, limit: usize) -> Result<Option<Vec<(IVec, IVec)>>> {
        let limit = limit.min(PAGE);
        match self.progress {
            Progress::Finished => return Ok(None),
            _ if limit == 0 => return Ok(None),
            Progress::Started => yield_now().await,
            Progress::NotStarted => {}
        }
        let read = |records: &Records| records.page(&self.prefix, self.after.as_deref(), limit);
        let page = self.records.between_commits(read)?;
        self.after = page.last().map(|(key, _)| key.clone());
        self.progress = if page.len() < limit { Progress::Finished } else { Progress::Started };
        Ok(Some(page))
    }
}
