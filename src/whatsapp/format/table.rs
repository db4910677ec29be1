//! Tables, laid out for a narrow screen in a proportional font.

use std::ops::Range;

use super::blocks::next_line;
use super::rewrite::Rewrite;

/// Up to this many columns, a row fits on a line.
const MAX_COLUMNS_IN_LINE: usize = 2;

/// Takes each cell out of the output once it is converted, and writes them all back at the end.
pub(super) struct Table {
    range: Range<usize>,
    output_start: usize,
    rows: Vec<Row>,
    cells: Vec<String>,
    cells_end: usize,
}

struct Row {
    cells: Vec<String>,
    /// A line with no pipe, which the parser counts as a row for want of a blank line above it.
    is_prose: bool,
}

impl Table {
    pub(super) fn open(out: &mut Rewrite, range: Range<usize>) -> Self {
        let output_start = out.copy_to(range.start);
        Self { cells_end: range.start, range, output_start, rows: Vec::new(), cells: Vec::new() }
    }

    pub(super) fn open_cell(&mut self, out: &mut Rewrite, start: usize) {
        out.copy_to(start);
        out.take_after(self.output_start);
    }

    pub(super) fn close_cell(&mut self, out: &mut Rewrite, end: usize) {
        out.copy_to(end);
        self.cells.push(tidy(&out.take_after(self.output_start)));
        self.cells_end = end;
    }

    pub(super) fn close_row(&mut self, out: &Rewrite, row: Range<usize>) {
        // The parser skips the cells that have no heading.
        let surplus = out.source.get(self.cells_end..row.end).unwrap_or_default();
        let surplus = surplus.trim_matches(|c: char| c == '|' || c.is_whitespace());
        let mut cells = std::mem::take(&mut self.cells);
        if !surplus.is_empty() {
            cells.push(tidy(surplus));
        }
        self.rows.push(Row { cells, is_prose: !out.source[row].contains('|') });
    }

    pub(super) fn close(self, out: &mut Rewrite) {
        let Some((head, body)) = self.rows.split_first() else { return };
        let newline = next_line(out.source, self.range.start);
        let labels: usize = head.cells.iter().map(|label| label.len() + newline.len()).sum();
        let as_records = head.cells.len() > MAX_COLUMNS_IN_LINE
            && body.iter().any(|row| !row.is_prose)
            && out.may_repeat(labels.saturating_mul(body.len()));
        let lines = if as_records { records(head, body) } else { grid(head, body) };
        let end = self.range.start + out.source[self.range.clone()].trim_end().len();
        out.replace(self.range.start..end, lines.join(&newline).trim());
    }
}

/// A line a row, under a bold line of headings.
fn grid(head: &Row, body: &[Row]) -> Vec<String> {
    let line = |cells: &[String]| {
        let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        cells[..filled].join(" | ")
    };
    let headings: Vec<_> = head.cells.iter().map(|cell| bold(cell)).collect();
    std::iter::once(line(&headings)).chain(body.iter().map(|row| line(&row.cells))).collect()
}

/// A paragraph a row: its first cell in bold, then a bullet for each other, all with their headings.
fn records(head: &Row, body: &[Row]) -> Vec<String> {
    let mut lines = Vec::new();
    for row in body {
        lines.push(String::new());
        if row.is_prose {
            lines.extend(row.cells.first().cloned());
            continue;
        }
        for (column, cell) in row.cells.iter().enumerate() {
            let (bullet, value) = if column == 0 { ("", &bold(cell)) } else { ("- ", cell) };
            match head.cells.get(column).filter(|label| !label.is_empty()) {
                Some(label) if value.is_empty() => lines.push(format!("{bullet}{label}:")),
                Some(label) => lines.push(format!("{bullet}{label}: {value}")),
                None if value.is_empty() => {}
                None => lines.push(format!("{bullet}{value}")),
            }
        }
    }
    lines.remove(0);
    lines
}

fn bold(cell: &str) -> String {
    if cell.is_empty() || cell.contains('*') { cell.to_owned() } else { format!("*{cell}*") }
}

/// Undoes what a cell needs only because it shares a line with others.
fn tidy(cell: &str) -> String {
    let cell = cell.trim();
    if !cell.contains(['\\', '<']) {
        return cell.to_owned();
    }
    let cell = cell.replace("\\|", "|");
    let parts = cell.split('`').enumerate().map(|(index, part)| {
        let breaks: &[_] = if index % 2 == 0 { &["<br>", "<br/>", "<br />"] } else { &[] };
        breaks.iter().fold(part.to_owned(), |part, tag| part.replace(tag, "; "))
    });
    parts.collect::<Vec<_>>().join("`")
}
