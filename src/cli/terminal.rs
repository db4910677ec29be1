//! Writing to a terminal, with nobody's text able to control it.

use std::{
    fmt,
    io::{self, BufWriter, IsTerminal, Stdout, Write},
};

use tabwriter::TabWriter;

/// A long table is aligned and written this many rows at a time, so that memory stays flat.
const BLOCK_ROWS: usize = 1000;

/// Writes to standard error, which may be closed too.
pub(super) fn complain(problem: fmt::Arguments<'_>) {
    let _ = writeln!(io::stderr(), "wa-channel: {}", escape(&problem.to_string()));
}

/// Keeps a sender's text from moving the cursor, changing colours or reordering the line.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Standard output, as lines and aligned tables.
pub(super) struct Page {
    out: TabWriter<BufWriter<Stdout>>,
    unwritten_rows: usize,
}

impl Page {
    pub(super) fn new() -> Self {
        Self {
            out: TabWriter::new(BufWriter::with_capacity(1 << 16, io::stdout())),
            unwritten_rows: 0,
        }
    }

    pub(super) fn line(&mut self, text: &str) -> io::Result<()> {
        self.row(&[text])
    }

    pub(super) fn row(&mut self, cells: &[impl AsRef<str>]) -> io::Result<()> {
        let cells: Vec<_> = cells.iter().map(|cell| escape(cell.as_ref())).collect();
        writeln!(self.out, "{}", cells.join("\t"))?;
        self.unwritten_rows += 1;
        if self.unwritten_rows == BLOCK_ROWS { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.unwritten_rows = 0;
        self.out.flush()
    }
}

/// A count on standard error, if that is a terminal. It is wiped when this is dropped.
#[derive(Default)]
pub(super) struct Progress {
    is_shown: bool,
}

impl Progress {
    pub(super) fn show(&mut self, records: u64) {
        if io::stderr().is_terminal() {
            self.is_shown = true;
            // The count starts again with each pass, so a longer one may be on the line.
            let _ = write!(io::stderr(), "\r{records} records…\x1b[K");
        }
    }

    pub(super) fn wipe(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.wipe();
    }
}

/// A reader that has closed the pipe has seen all that it wanted.
pub(super) fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}
