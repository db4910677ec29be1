//! Prints events, as JSON Lines or as an aligned account for people.

use std::{
    fmt,
    io::{self, BufWriter, Stdout, Write},
    sync::Arc,
};

use crate::{cli::terminal::escape, runtime::Clock, sim::ManualClock};
use parking_lot::Mutex;
use serde::Serialize;

/// One line of output. Each event sets the fields that it has.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Line<'a> {
    pub(super) event: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) id: Option<&'a str>,
    pub(super) account: &'a str,
}

#[derive(Clone)]
pub(super) struct Output(Arc<Inner>);

struct Inner {
    clock: ManualClock,
    as_json: bool,
    stdout: Mutex<BufWriter<Stdout>>,
    /// Why the replay cannot go on. Empty if the reader has only closed the pipe.
    failure: Mutex<Option<String>>,
}

#[derive(Serialize)]
struct Json<'a, T> {
    #[serde(flatten)]
    line: Line<'a>,
    #[serde(flatten)]
    fields: T,
}

impl Output {
    pub(super) fn new(clock: ManualClock, as_json: bool) -> Self {
        let stdout = Mutex::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        Self(Arc::new(Inner { clock, as_json, stdout, failure: Mutex::new(None) }))
    }

    /// Prints `fields` as JSON, or `summary` for people.
    pub(super) fn print(
        &self,
        line: Line<'_>,
        fields: impl Serialize,
        summary: fmt::Arguments<'_>,
    ) {
        let mut stdout = self.0.stdout.lock();
        let written = if self.0.as_json {
            serde_json::to_writer(&mut *stdout, &Json { line, fields }).map_err(io::Error::from)
        } else {
            let time = self.0.clock.now().naive_utc();
            let (id, summary) = (escape(line.id.unwrap_or("-")), escape(&summary.to_string()));
            let time = format!("{} {:.8}", time.date(), time.time().to_string());
            let row =
                format!("{time}  {:<8}  {:<8}  {id:<22}  {summary}", line.account, line.event);
            stdout.write_all(row.trim_end().as_bytes())
        };
        self.check(written.and_then(|()| stdout.write_all(b"\n")));
    }

    pub(super) fn flush(&self) {
        self.check(self.0.stdout.lock().flush());
    }

    pub(super) fn fail(&self, why: &str) {
        self.0.failure.lock().get_or_insert_with(|| why.into());
    }

    pub(super) fn has_failed(&self) -> bool {
        self.0.failure.lock().is_some()
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.0.failure.lock().clone().filter(|why| !why.is_empty())
    }

    fn check(&self, written: io::Result<()>) {
        match written {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.fail(""),
            Err(error) => self.fail(&format!("cannot write the output: {error}")),
        }
    }
}
