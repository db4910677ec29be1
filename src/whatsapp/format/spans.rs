//! Finds what a cut must respect in WhatsApp-formatted text: styles, code and URLs.

use std::ops::Range;

use super::text::{FENCE, byte_set, char_at, char_before, find_byte, is_word_char, run_length};
use super::urls;

const STYLE_MARKERS: [&str; 3] = ["*", "_", "~"];
const CODE: usize = STYLE_MARKERS.len();

pub(super) struct Span {
    pub(super) outer: Range<usize>,
    /// Without the markers and the white space next to them.
    pub(super) inner: Range<usize>,
    pub(super) opener: &'static str,
    pub(super) closer: &'static str,
}

impl Span {
    pub(super) fn is_fence(&self) -> bool {
        self.opener.starts_with(FENCE)
    }
}

pub(super) struct Spans {
    /// A list for each style and one for code. Within a list, spans are in order and disjoint.
    by_kind: [Vec<Span>; CODE + 1],
    urls: Vec<Range<usize>>,
}

impl Spans {
    pub(super) fn find(text: &str) -> Self {
        const MARKERS: [bool; 256] = byte_set(b"*_~`\n");
        let mut spans = Self { by_kind: Default::default(), urls: urls::find_all(text).collect() };
        let mut openers = [None; CODE];
        let mut from = 0;
        while let Some(at) = find_byte(text, from, &MARKERS) {
            from = at + run_length(text, at);
            let run = &text[at..from];
            if run.starts_with('\n') {
                openers = [None; CODE];
            } else if let Some(code) = code_span(text, at..from) {
                from = code.outer.end;
                if text[code.outer.clone()].contains('\n') {
                    openers = [None; CODE];
                }
                if !code.inner.is_empty() {
                    spans.by_kind[CODE].push(code);
                }
            } else if let Some(style) = STYLE_MARKERS.iter().position(|marker| *marker == run)
                && spans.url_around(at).is_none()
            {
                spans.style_marker(text, at, style, &mut openers);
            }
        }
        spans
    }

    /// The spans that a cut at `at` would divide, outermost first.
    pub(super) fn around(&self, at: usize) -> Vec<&Span> {
        let each = self.by_kind.iter().filter_map(|spans| divided(spans, at, |span| &span.outer));
        let mut found: Vec<_> = each.collect();
        found.sort_unstable_by_key(|span| span.outer.start);
        found
    }

    pub(super) fn url_around(&self, at: usize) -> Option<&Range<usize>> {
        divided(&self.urls, at, |url| url)
    }

    fn style_marker(&mut self, text: &str, at: usize, style: usize, open: &mut [Option<usize>]) {
        let (before, after) = (char_before(text, at), char_at(text, at + 1));
        let hugs = |inside: Option<char>, outside: Option<char>| {
            inside.is_some_and(|c| !c.is_whitespace()) && !outside.is_some_and(is_word_char)
        };
        match open[style] {
            Some(start) if hugs(before, after) => {
                // What opened inside this span and is still open was no marker.
                open.iter_mut().filter(|other| **other >= Some(start)).for_each(|o| *o = None);
                let marker = STYLE_MARKERS[style];
                let (outer, inner) = (start..at + 1, start + 1..at);
                self.by_kind[style].push(Span { outer, inner, opener: marker, closer: marker });
            }
            _ if hugs(after, before) => open[style] = Some(at),
            _ => {}
        }
    }
}

fn divided<T>(sorted: &[T], at: usize, range: impl Fn(&T) -> &Range<usize>) -> Option<&T> {
    let next = sorted.get(sorted.partition_point(|item| range(item).end <= at))?;
    (range(next).start < at).then_some(next)
}

/// The code that the run of backticks at `opening` starts, if it is one and is closed.
fn code_span(text: &str, opening: Range<usize>) -> Option<Span> {
    const TICK_OR_NEWLINE: [bool; 256] = byte_set(b"`\n");
    let ticks = ["```", "``", "`"].into_iter().find(|t| text[opening.clone()].starts_with(t))?;
    let mut end = opening.end;
    let close = loop {
        let at = find_byte(text, end, &TICK_OR_NEWLINE)?;
        end = at + run_length(text, at);
        match &text[at..end] {
            run if run == ticks || (ticks == FENCE && run.starts_with(FENCE)) => break at,
            run if run.starts_with('\n') && ticks != FENCE => return None,
            _ => {}
        }
    };
    let code = &text[opening.end..close];
    let (opener, closer) = if code.contains('\n') { ("```\n", "\n```") } else { (ticks, ticks) };
    let inner = close - code.trim_start().len()..opening.end + code.trim_end().len();
    Some(Span { outer: opening.start..end, inner, opener, closer })
}
