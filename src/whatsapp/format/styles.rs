//! Bold, italic and strikethrough.

use std::ops::Range;

use super::rewrite::Rewrite;
use super::text::{char_before, is_word_char, run_length};

/// Python's commonest special names, which nothing but their spelling tells from `__bold__`.
const SPECIAL_NAMES: &str = "init main name file dict class doc all str repr call new del len \
    iter next enter exit eq hash getitem setitem getattr setattr contains slots future version \
    pycache tests mocks proto";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Bold,
    Italic,
    Strike,
}

impl Style {
    fn marker(self) -> &'static str {
        match self {
            Self::Bold => "*",
            Self::Italic => "_",
            Self::Strike => "~",
        }
    }
}

/// What an open span writes in place of its closing delimiter.
enum Closing {
    AsWritten,
    /// The style was on already, and a second marker would turn it off.
    Nothing(Range<usize>),
    Marker(Range<usize>),
}

#[derive(Default)]
pub(super) struct Styles {
    spans: Vec<Closing>,
    /// Outermost first, each at most once.
    active: Vec<Style>,
    suspended: bool,
}

impl Styles {
    /// Opens the span that the parser found at `range`, unless its delimiters are plain text.
    pub(super) fn open_span(&mut self, out: &mut Rewrite, style: Style, range: Range<usize>) {
        let width = match style {
            Style::Bold => 2,
            Style::Italic => 1,
            Style::Strike => run_length(out.source, range.start).min(2),
        };
        let is_inside_word = char_before(out.source, range.start).is_some_and(is_word_char);
        if is_inside_word || is_identifier(out.source, &range) {
            self.spans.push(Closing::AsWritten);
        } else {
            self.open(out, style, range.start..range.start + width, range.end - width..range.end);
        }
    }

    pub(super) fn open(
        &mut self,
        out: &mut Rewrite,
        style: Style,
        opener: Range<usize>,
        closer: Range<usize>,
    ) {
        if self.active.contains(&style) {
            out.replace(opener, "");
            self.spans.push(Closing::Nothing(closer));
        } else {
            out.replace(opener, style.marker());
            self.active.push(style);
            self.spans.push(Closing::Marker(closer));
        }
    }

    pub(super) fn close(&mut self, out: &mut Rewrite) {
        match self.spans.pop() {
            Some(Closing::Marker(closer)) => {
                out.replace(closer, self.active.pop().map_or("", Style::marker));
            }
            Some(Closing::Nothing(closer)) => out.replace(closer, ""),
            Some(Closing::AsWritten) | None => {}
        }
    }

    /// Closes every style at the end of a line, since WhatsApp carries none over.
    pub(super) fn suspend(&mut self, out: &mut Rewrite, line_end: usize) {
        let text_end = out.source[..line_end].trim_end_matches([' ', '\t']).len();
        self.active.iter().rev().for_each(|style| out.insert(text_end, style.marker()));
        self.suspended = true;
    }

    pub(super) fn resume(&mut self, out: &mut Rewrite, at: usize) {
        if std::mem::take(&mut self.suspended) {
            self.active.iter().for_each(|style| out.insert(at, style.marker()));
        }
    }
}

/// Whether the span is a name such as `__init__` or `__about__.py`.
fn is_identifier(source: &str, span: &Range<usize>) -> bool {
    const MAX_NAME: usize = 64;
    let name = source[span.clone()].strip_prefix("__").and_then(|rest| rest.strip_suffix("__"));
    let Some(name) = name.filter(|name| name.len() <= MAX_NAME) else { return false };
    let is_used_as_code = match source.as_bytes()[span.end..] {
        [b'.', next, ..] => next.is_ascii_alphanumeric(),
        [b'(' | b'[' | b'/' | b'=', ..] => true,
        _ => source[..span.start].ends_with(['.', '/']),
    };
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && (is_used_as_code || name.contains('_') || SPECIAL_NAMES.split(' ').any(|n| n == name))
}
