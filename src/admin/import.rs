//! Reads an export: once to check all of it, and once more to store it.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::{
    Stream, StreamExt, TryStreamExt,
    future::{join_all, ready, try_join_all},
};

use super::{
    Admin, AdminError,
    export::{Line, VERSION},
};
use crate::{
    AccountId,
    bindings::ThreadBinding,
    message::clip,
    state::{self, Batch, Entry, Write},
    whatsapp::{
        engine::STOP_DEADLINE,
        records::{boot, check},
    },
};

/// A queued attachment is one line, a third longer than the file.
const MAX_LINE_BYTES: usize = 256 << 20;
const PAGE_RECORDS: usize = 1024;
const PAGE_BYTES: usize = 4 << 20;

#[derive(Default)]
struct Page {
    bindings: Vec<ThreadBinding>,
    writes: Vec<Write>,
}

impl Page {
    fn len(&self) -> usize {
        self.bindings.len() + self.writes.len()
    }
}

impl Admin {
    /// Checks that a file is a whole export, and counts its records.
    ///
    /// # Errors
    /// [`AdminError::BadImport`] names the first line that is wrong.
    pub async fn check_export(path: impl AsRef<Path>) -> Result<u64, AdminError> {
        count_records(path.as_ref(), &drop).await
    }

    /// Fills a store that holds no data yet from an export, and counts the records.
    ///
    /// An old backup laid over newer state would bring back finished turns and closed cards, so
    /// that is refused. A running host's accounts stop for the import, and start again after it.
    ///
    /// # Errors
    /// If the file is bad, the store is not empty or nodes share it, and then nothing has changed.
    /// After any other error no channel starts on the store until the import has been run again.
    pub async fn import(&self, path: impl AsRef<Path>) -> Result<u64, AdminError> {
        let count = count_records(path.as_ref(), &*self.progress).await?;
        self.check_empty().await?;
        if !self.holders().await?.is_empty() {
            return Err(AdminError::InUse);
        }
        let Some(engine) = self.engine.upgrade() else {
            return self.fill(path.as_ref()).await.map(|()| count);
        };
        let running = engine.started();
        join_all(running.iter().map(|account| engine.stop_account(account, STOP_DEADLINE))).await;
        let still_empty = self.check_empty().await;
        if still_empty.is_ok() {
            self.fill(path.as_ref()).await?;
        }
        let restarts = join_all(running.iter().map(|account| engine.start_account(account))).await;
        still_empty?;
        restarts.into_iter().collect::<Result<(), _>>()?;
        Ok(count)
    }

    async fn check_empty(&self) -> Result<(), AdminError> {
        if self.records(&AccountId::default()).get::<()>(&boot::import_marker()).await?.is_some() {
            return Ok(());
        }
        let entries = state::entries(Arc::clone(&self.state), String::new());
        let mut data = pin!(entries.try_filter(|(key, _)| ready(!check::is_bookkeeping(key))));
        if data.try_next().await?.is_some() || !self.bindings.list(None, None, 1).await?.is_empty()
        {
            return Err(AdminError::NotEmpty);
        }
        Ok(())
    }

    async fn fill(&self, path: &Path) -> Result<(), AdminError> {
        let state = self.records(&AccountId::default());
        let mut changes = state.changes();
        changes.put(boot::import_marker(), &());
        changes.commit().await?;
        let (mut pages, mut count) = (pin!(pages(path.into())), 0);
        while let Some(page) = pages.try_next().await? {
            count += page.len() as u64;
            let Page { bindings, writes } = page;
            try_join_all(bindings.into_iter().map(|binding| self.bindings.upsert(binding))).await?;
            self.state.commit(Batch { writes, ..Batch::default() }).await?;
            (self.progress)(count);
        }
        let mut changes = state.changes();
        changes.delete(boot::import_marker());
        changes.commit().await?;
        Ok(())
    }
}

async fn count_records(path: &Path, report: &(dyn Fn(u64) + Sync)) -> Result<u64, AdminError> {
    let (mut pages, mut count) = (pin!(pages(path.into())), 0);
    while let Some(page) = pages.try_next().await? {
        count += page.len() as u64;
        report(count);
    }
    Ok(count)
}

/// The file's records, read on a thread pool. It ends after its first error.
fn pages(path: PathBuf) -> impl Stream<Item = Result<Page, AdminError>> {
    let opening = blocking::unblock(move || {
        let named = |error: std::io::Error| {
            std::io::Error::new(error.kind(), format!("{}: {error}", path.display()))
        };
        let file = File::open(&path).map_err(named)?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut reader =
            Some(Reader { text: BufReader::new(text), line: 0, records: None, has_ended: false });
        let pages = std::iter::from_fn(move || {
            let page = reader.as_mut()?.page().transpose();
            reader.take_if(|_| !matches!(page, Some(Ok(_))));
            page
        });
        Ok::<_, AdminError>(blocking::Unblock::with_capacity(2, pages))
    });
    futures::stream::once(opening).try_flatten().boxed()
}

struct Reader<R> {
    text: R,
    line: u64,
    /// `None` until the first line has been read.
    records: Option<u64>,
    has_ended: bool,
}

impl<R: BufRead> Reader<R> {
    fn page(&mut self) -> Result<Option<Page>, AdminError> {
        let (mut page, mut bytes, mut text) = (Page::default(), 0, Vec::new());
        while page.len() < PAGE_RECORDS && bytes < PAGE_BYTES {
            text.clear();
            let length =
                self.text.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut text)?;
            (self.line, bytes) = (self.line + 1, bytes + length);
            let read = match length {
                0 if self.has_ended => return Ok(Some(page).filter(|_| bytes > 0)),
                0 if self.records.is_none() => Err("the export is empty".into()),
                0 => Err("the export is cut short: its last line is missing".into()),
                MAX_LINE_BYTES => Err("it is over the limit of 256 MiB".into()),
                _ if text.trim_ascii().is_empty() => Ok(()),
                _ => self.take(&text, &mut page),
            };
            read.map_err(|problem| AdminError::BadImport { line: self.line, problem })?;
        }
        Ok(Some(page))
    }

    fn take(&mut self, text: &[u8], page: &mut Page) -> Result<(), String> {
        let line = serde_json::from_slice(text).map_err(|error| describe(&error));
        let Some(records) = self.records else {
            self.records = Some(0);
            return match line {
                Ok(Line::WaChannelExport { version: VERSION }) => Ok(()),
                Ok(Line::WaChannelExport { version }) => Err(format!(
                    "the export has version {version}, and this release reads {VERSION}"
                )),
                _ => Err("this is not the first line of a wa-channel export".into()),
            };
        };
        let (key, value, expires_at) = match line? {
            _ if self.has_ended => return Err("there is more after the last line".into()),
            Line::WaChannelExport { .. } => return Err("a second export starts here".into()),
            Line::End { records: stated } if stated != records => {
                return Err(format!("the export says it has {stated} records, and has {records}"));
            }
            Line::End { .. } => {
                self.has_ended = true;
                return Ok(());
            }
            Line::Binding(binding) => {
                self.records = Some(records + 1);
                page.bindings.push(binding);
                return Ok(());
            }
            Line::State(record) => (record.key, record.value.get().into(), record.expires_at),
            Line::Bytes(record) => (record.key, record.value.0.to_vec(), record.expires_at),
        };
        if key.is_empty() || key.contains('\0') {
            return Err("a key cannot be empty or hold NUL".into());
        }
        check::readable(&key, &value)
            .map_err(|error| format!("the value: {}", describe(&error)))?;
        self.records = Some(records + 1);
        page.writes.push(Write { key, entry: Some(Entry { value, expires_at }) });
        Ok(())
    }
}

/// serde's own line number would always be 1.
fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    clip(text.split(" at line ").next().unwrap_or_default(), 200).into()
}
