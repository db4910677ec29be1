//! Finds bare URLs and e-mail addresses.

use std::ops::Range;

use super::text::{byte_set, char_at, find_byte, is_word_char, run_length};

/// Every URL and e-mail address, in order, less the punctuation and markers that follow it.
pub(super) fn find_all(text: &str) -> impl Iterator<Item = Range<usize>> {
    const CLUES: [bool; 256] = byte_set(b":/?@");
    let (mut previous_end, mut from) = (0, 0);
    std::iter::from_fn(move || {
        loop {
            let clue = find_byte(text, from, &CLUES)?;
            from = clue + 1;
            if let Some(found) = around_clue(&text[previous_end..], clue - previous_end) {
                let found = previous_end + found.start..previous_end + found.end;
                (previous_end, from) = (found.end, from.max(found.end));
                return Some(found);
            }
        }
    })
}

fn around_clue(text: &str, clue: usize) -> Option<Range<usize>> {
    let (before, after) = text.split_at(clue);
    if let Some(domain) = after.strip_prefix('@') {
        let local = suffix_of(before, |c| is_word_char(c) || "._+-%*~&".contains(c));
        let domain = &domain[..domain.find(|c| !is_host_char(c)).unwrap_or(domain.len())];
        let domain = domain.trim_end_matches('.');
        let found = clue - local.len()..clue + 1 + domain.len();
        return (!local.is_empty() && is_host(domain)).then_some(found);
    }
    let head = suffix_of(before, is_host_char);
    let is_url = match after.as_bytes() {
        [b':', b'/', b'/', ..] => !head.is_empty(),
        [b'/' | b'?', ..] => is_host(head),
        _ => false,
    };
    let start = clue - head.len();
    is_url.then(|| start..start + url_length(&text[start..], text[..start].ends_with("**")))
}

/// The longest suffix of `allowed` characters that starts with a letter or digit.
fn suffix_of(text: &str, allowed: impl Fn(char) -> bool) -> &str {
    text[text.trim_end_matches(allowed).len()..].trim_start_matches(|c: char| !c.is_alphanumeric())
}

fn is_host_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '.' || c == '-'
}

fn is_host(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, top)| top.len() > 1 && top.bytes().all(|b| b.is_ascii_alphabetic()))
}

fn url_length(text: &str, opened_in_bold: bool) -> usize {
    let mut open_brackets = 0_usize;
    let end = text.char_indices().find(|&(at, c)| match c {
        '(' | '[' => {
            open_brackets += 1;
            false
        }
        ')' | ']' if open_brackets > 0 => {
            open_brackets -= 1;
            false
        }
        ')' | ']' | '<' | '>' | '"' | '`' | '|' => true,
        '*' => opened_in_bold && text[at..].starts_with("**"),
        _ => c.is_whitespace() || !(c.is_ascii() || c.is_alphanumeric()),
    });
    let candidate = &text[..end.map_or(text.len(), |(at, _)| at)];
    without_trailing_markup(candidate).len()
}

/// Drops what may close a sentence or a style, unless it pairs with a marker inside: `?q=*x*`.
pub(super) fn without_trailing_markup(token: &str) -> &str {
    let body = token.trim_end_matches(['*', '_', '~', '.', ',', ':', ';', '!', '?', '\'']);
    let Some(marker @ ('*' | '_' | '~')) = char_at(token, body.len()) else { return body };
    let length = run_length(token, body.len());
    let twins = body.split(|c| c != marker).filter(|run| run.len() == length).count();
    // An underscore inside a word opens nothing.
    let is_paired = twins % 2 == 1 && (marker != '_' || length > 1);
    if is_paired { &token[..body.len() + length] } else { body }
}
