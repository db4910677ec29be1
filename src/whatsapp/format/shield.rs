//! Hides from the parser the characters that look like markup and are not.
//!
//! The parser reads a copy in which they are overwritten byte for byte, so its offsets hold for the
//! original, from which all output is taken.

use std::ops::Range;

use super::text::{byte_set, char_at, char_before, find_byte, is_word_char, run_length};
use super::urls;

/// Punctuation with no meaning in Markdown, so that the markers beside it flank as they did.
pub(super) const INERT: u8 = b'%';

pub(super) fn shield(source: &str) -> Vec<u8> {
    const SUSPECTS: [bool; 256] = byte_set(b"*<\\\r\x0B\x0C\0");
    let mut shield = Shield { source, copy: source.as_bytes().to_vec(), escapes_checked_to: 0 };
    let mut from = 0;
    while let Some(at) = find_byte(source, from, &SUSPECTS) {
        from = at + 1;
        match source.as_bytes()[at] {
            b'*' => from = shield.stars(at),
            b'<' => shield.angle_bracket(at),
            b'\\' => shield.backslash(at),
            b'\r' if source[from..].starts_with('\n') => {}
            // The parser takes these for line ends in some places and not in others.
            _ => shield.copy[at] = INERT,
        }
    }
    for url in urls::find_all(source) {
        shield.hide_markers(url);
    }
    shield.copy
}

struct Shield<'a> {
    source: &'a str,
    copy: Vec<u8>,
    escapes_checked_to: usize,
}

impl Shield<'_> {
    /// Handles a run of stars and returns its end.
    fn stars(&mut self, at: usize) -> usize {
        let end = at + run_length(self.source, at);
        let (before, after) = (char_before(self.source, at), &self.source[end..]);
        if is_operator_or_wildcard(before, end - at, after) {
            self.copy[at..end].fill(INERT);
        } else if end - at == 2 {
            self.let_bold_touch_punctuation(at..end);
        }
        end
    }

    /// CommonMark refuses `**Note:**text`, which is the only way to write it in Chinese.
    fn let_bold_touch_punctuation(&mut self, stars: Range<usize>) {
        let is_wide = |c: char| "：。，、！？；（）「」『』【】《》“”".contains(c);
        let before = char_before(self.source, stars.start);
        let Some((before, after)) = before.zip(char_at(self.source, stars.end)) else { return };
        if (before == ':' || is_wide(before)) && after.is_alphanumeric() {
            self.copy[stars.start - before.len_utf8()..stars.start].fill(b'x');
        } else if before.is_alphanumeric() && is_wide(after) {
            self.copy[stars.end..stars.end + after.len_utf8()].fill(b'x');
        }
    }

    /// A tag is plain text in a chat, and must not switch off the Markdown around it.
    fn angle_bracket(&mut self, at: usize) {
        const KEPT: [&str; 8] =
            ["http://", "https://", "pre>", "pre ", "script", "/pre>", "/script>", "mailto:"];
        let after = &self.source[at + 1..];
        let opens_destination = self.source[..at].ends_with("](");
        if !opens_destination && !KEPT.iter().any(|kept| after.starts_with(kept)) {
            self.copy[at] = INERT;
        }
    }

    /// Judges the whole word: one backslash that is no escape makes it a path, a pattern or TeX.
    fn backslash(&mut self, at: usize) {
        if at < self.escapes_checked_to {
            return;
        }
        let start = self.source[..at].trim_end_matches(|c: char| !c.is_whitespace()).len();
        let word = self.source[start..].split(char::is_whitespace).next().unwrap_or_default();
        self.escapes_checked_to = start + word.len();
        let ends_line = self.source[self.escapes_checked_to..].starts_with(['\r', '\n']);
        let mut backslashes = word.match_indices('\\');
        if backslashes.all(|(at, _)| is_escape(&word[..at], &word[at + 1..], ends_line)) {
            return;
        }
        let path = word.trim_start_matches(['*', '_', '~']);
        let after = &path[urls::without_trailing_markup(path).len()..];
        let closers = if path.ends_with("\\*") { 0 } else { after.len() };
        self.hide_markers(at..self.escapes_checked_to - closers);
    }

    fn hide_markers(&mut self, range: Range<usize>) {
        let source = self.source.as_bytes();
        for at in range {
            // In a table, `\|` keeps a cell together whatever it is part of.
            let is_backslash = source[at] == b'\\' && source.get(at + 1) != Some(&b'|');
            if is_backslash || matches!(source[at], b'*' | b'_' | b'~' | b'&') {
                self.copy[at] = INERT;
            }
        }
    }
}

/// `6*8`, `x**2`, `*.txt`, `src/**/`, `/*`, `count(*)`, and the keycap emoji.
fn is_operator_or_wildcard(before: Option<char>, stars: usize, after: &str) -> bool {
    let follows_operand = before.is_some_and(|c| is_word_char(c) || c == ')' || c == ']');
    let precedes_extension =
        after.strip_prefix('.').is_some_and(|rest| rest.starts_with(is_word_char));
    let is_enclosed = matches!(
        before.zip(after.chars().next()),
        Some(('(', ')') | ('[', ']') | ('{', '}') | ('\'', '\'') | ('"', '"'))
    );
    match stars {
        _ if is_enclosed => true,
        1 if follows_operand => after.starts_with(|c| is_word_char(c) || c == '('),
        1 => {
            matches!(before, Some('/' | '^')) || precedes_extension || after.starts_with('\u{FE0F}')
        }
        2 if follows_operand => after.starts_with(|c: char| c.is_ascii_digit()),
        2 if before == Some('/') => precedes_extension || after.starts_with('/'),
        2 => after.starts_with("/*"),
        _ => false,
    }
}

/// Whether the backslash between two parts of a word is there for Markdown's sake.
fn is_escape(before: &str, after: &str, ends_line: bool) -> bool {
    let follows_root = matches!(before, "." | ".." | "~") || before.ends_with([':', '%']);
    match after.as_bytes() {
        _ if follows_root => false,
        [] => ends_line && !before.is_empty(),
        [b'*', b'.', next, ..] => !next.is_ascii_alphanumeric(),
        [b'.' | b')'] => before.ends_with(|c: char| c.is_ascii_digit()),
        // Standing alone, these delimit TeX.
        [b'[' | b']'] => !before.is_empty(),
        [b'_', b'(', ..] => false,
        [next, ..] => b"*_~`#>[]!$&|<+-".contains(next),
    }
}
