//! Cuts formatted text into chunks that each stand alone.

use unicode_segmentation::UnicodeSegmentation;

use super::spans::{Span, Spans};
use super::text::{char_at, fits, line_start, utf16_prefix};

const QUOTE: &str = "> ";

/// Below this limit, a repeated quote marker would crowd out the text.
const MIN_LIMIT_FOR_QUOTE: usize = 16;

pub(super) struct Chunks<'a> {
    text: &'a str,
    limit: usize,
    spans: Spans,
    /// Where the next chunk starts.
    start: usize,
    /// Whether `start` is part-way through a quoted line.
    in_quote: bool,
}

/// A chunk, and where the text that it accounts for ends.
struct Cut {
    chunk: String,
    end: usize,
}

impl Iterator for Chunks<'_> {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        if self.start == self.text.len() {
            return None;
        }
        let cut = self.cut_with_markers().unwrap_or_else(|| self.cut_bare());
        self.advance_to(cut.end);
        Some(cut.chunk)
    }
}

impl<'a> Chunks<'a> {
    pub(super) fn new(text: &'a str, limit: usize) -> Self {
        let text = text.trim_end();
        let mut chunks = Self { text, limit, spans: Spans::find(text), start: 0, in_quote: false };
        chunks.advance_to(0);
        chunks
    }

    /// Moves past `end` and the white space after it, but for a line's modest indentation.
    fn advance_to(&mut self, end: usize) {
        let next = self.text.len() - self.text[end..].trim_start().len();
        let passed = &self.text[self.start..next];
        let line = self.start + line_start(passed, passed.len());
        let starts_line = line >= end;
        if line > self.start || line == 0 {
            self.in_quote = self.text[line..].starts_with(QUOTE);
        }
        self.start = if starts_line && next - line <= self.limit / 4 { line } else { next };
    }

    /// The next chunk with its spans reopened and closed, if there is room for that and any text.
    fn cut_with_markers(&self) -> Option<Cut> {
        let mut chunk = self.reopening();
        let room = self.limit.checked_sub(chunk.len())?;
        let mut room_for_text = room;
        loop {
            let end = self.before_empty_spans(self.best_end(room_for_text)?);
            let body = self.text.get(self.start..end)?.trim_end();
            if body.is_empty() {
                return None;
            }
            let body_end = self.start + body.len();
            let open = self.spans.around(body_end);
            let closers: String = open.iter().rev().map(|span| span.closer).collect();
            let allowed = room.checked_sub(closers.len())?;
            if fits(body, allowed) {
                chunk.extend([body, &closers]);
                return Some(Cut { chunk, end: after_spent_spans(&open, body_end) });
            }
            room_for_text = allowed;
        }
    }

    /// The next chunk when markers leave no room: whole graphemes if one fits, else characters.
    fn cut_bare(&self) -> Cut {
        let rest = self.text[self.start..].trim_start();
        let start = self.text.len() - rest.len();
        let window = utf16_prefix(rest, self.limit).len();
        let length = match grapheme_floor(rest, window) {
            0 => window.max(char_at(rest, 0).map_or(0, char::len_utf8)),
            length => length,
        };
        Cut { chunk: rest[..length].trim_end().to_owned(), end: start + length }
    }

    fn reopening(&self) -> String {
        let mut open = self.spans.around(self.start);
        open.retain(|span| self.start < span.inner.end);
        let continues_quote = self.in_quote
            && self.limit >= MIN_LIMIT_FOR_QUOTE
            && !self.text[self.start..].starts_with(QUOTE)
            && !open.iter().any(|span| span.is_fence());
        let quote = continues_quote.then_some(QUOTE);
        quote.into_iter().chain(open.iter().map(|span| span.opener)).collect()
    }

    /// The best place to end a chunk of at most `room` units.
    fn best_end(&self, room: usize) -> Option<usize> {
        let rest = &self.text[self.start..];
        let window = utf16_prefix(rest, room).len();
        if window == rest.len() {
            return Some(self.text.len());
        }
        // A break earlier than this would leave a needlessly small chunk.
        let earliest = window / 3;
        let end = match last_break(rest.as_bytes(), earliest, window) {
            Some(length) => self.before_short_fence(self.start + length, self.start + earliest),
            None => self.end_near_long_word(window),
        };
        (end > self.start).then_some(end)
    }

    /// Moves a cut out of a fence that the next chunk can hold whole.
    fn before_short_fence(&self, end: usize, earliest: usize) -> usize {
        let is_movable = |span: &&Span| {
            span.is_fence()
                && span.outer.start > earliest
                && fits(&self.text[span.outer.clone()], self.limit)
        };
        self.spans.around(end).into_iter().find(is_movable).map_or(end, |span| span.outer.start)
    }

    /// Cuts before the word or URL that crosses the window's end if a chunk can hold it, else in it.
    fn end_near_long_word(&self, window: usize) -> usize {
        let rest = &self.text[self.start..];
        if let Some(space) = rest[..window].trim_end_matches(|c| !is_space(c)).len().checked_sub(1)
            && !rest[..space].trim_start().is_empty()
        {
            let after = &rest[space + 1..];
            let reach = utf16_prefix(after, self.limit.saturating_add(1));
            if reach.contains(is_space) || fits(after, self.limit) {
                return self.start + space;
            }
        }
        let end = self.start + grapheme_floor(rest, window);
        match self.spans.url_around(end) {
            Some(url) if fits(&self.text[url.clone()], self.limit) => url.start,
            _ => end,
        }
    }

    /// Moves a cut back past opening markers that no text follows yet.
    fn before_empty_spans(&self, end: usize) -> usize {
        self.spans.around(end).iter().rev().fold(end, |end, span| {
            if end <= span.inner.start { end.min(span.outer.start) } else { end }
        })
    }
}

/// Skips the closing markers of the spans that have no text left, as the chunk has its own.
fn after_spent_spans(open: &[&Span], end: usize) -> usize {
    open.iter()
        .rev()
        .fold(end, |end, span| if end >= span.inner.end { span.outer.end } else { end })
}

/// The last paragraph break in `earliest..=latest`, else line break, else space.
fn last_break(text: &[u8], earliest: usize, latest: usize) -> Option<usize> {
    let last = |is_break: fn(&[u8]) -> bool| (earliest..=latest).rfind(|at| is_break(&text[*at..]));
    last(|rest| rest.starts_with(b"\n\n") || rest.starts_with(b"\r\n\r\n"))
        .or_else(|| last(|rest| matches!(rest, [b'\n' | b'\r', ..])))
        .or_else(|| last(|rest| matches!(rest, [b' ' | b'\t', ..])))
}

fn is_space(c: char) -> bool {
    c.is_ascii_whitespace()
}

/// The last grapheme bound at or before `at`.
fn grapheme_floor(text: &str, at: usize) -> usize {
    let Some(next) = char_at(text, at) else { return at };
    let with_next = &text[..at + next.len_utf8()];
    with_next.grapheme_indices(true).next_back().map_or(0, |(start, _)| start)
}
