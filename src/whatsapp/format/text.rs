//! Measuring and inspecting strings.

pub(super) const FENCE: &str = "```";

/// A lookup table of `bytes`, for scans that visit every byte of a message.
pub(super) const fn byte_set(bytes: &[u8]) -> [bool; 256] {
    let mut set = [false; 256];
    let mut index = 0;
    while index < bytes.len() {
        set[bytes[index] as usize] = true;
        index += 1;
    }
    set
}

/// The offset of the first byte of `set` at or after `from`.
pub(super) fn find_byte(text: &str, from: usize, set: &[bool; 256]) -> Option<usize> {
    const BLOCK: usize = 8;
    let rest = text.as_bytes().get(from..)?;
    let is_wanted = |byte: &u8| set[usize::from(*byte)];
    // One branch a block, not one a byte.
    let is_clear = |block: &&[u8]| !block.iter().fold(false, |any, byte| any | is_wanted(byte));
    let skipped = rest.chunks_exact(BLOCK).take_while(is_clear).count() * BLOCK;
    rest[skipped..].iter().position(is_wanted).map(|offset| from + skipped + offset)
}

/// How many times the byte at `at` repeats, itself included.
pub(super) fn run_length(text: &str, at: usize) -> usize {
    let rest = &text.as_bytes()[at..];
    rest.iter().take_while(|byte| Some(*byte) == rest.first()).count()
}

pub(super) fn char_before(text: &str, at: usize) -> Option<char> {
    text.get(..at)?.chars().next_back()
}

pub(super) fn char_at(text: &str, at: usize) -> Option<char> {
    text.get(at..)?.chars().next()
}

pub(super) fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

/// A letter or digit of a script that puts spaces between words, so that a marker beside it is
/// inside a word. Thai, Chinese and the like have no other place to put a marker.
pub(super) fn is_word_char(c: char) -> bool {
    c.is_alphanumeric()
        && !matches!(c, '\u{E00}'..='\u{109F}' | '\u{1780}'..='\u{17FF}' | '\u{2E80}'..)
}

/// Drops leading blank lines and trailing white space, but not the first line's indentation.
pub(super) fn trim_blank_lines(text: &str) -> &str {
    let text = text.trim_end();
    &text[line_start(text, text.len() - text.trim_start().len())..]
}

/// The longest prefix of at most `units` UTF-16 units.
pub(super) fn utf16_prefix(text: &str, units: usize) -> &str {
    match text.get(..units.min(text.len())) {
        Some(prefix) if prefix.len() == text.len() || prefix.is_ascii() => prefix,
        _ => {
            let mut used = 0;
            let overflow = text.char_indices().find(|(_, c)| {
                used += c.len_utf16();
                used > units
            });
            overflow.map_or(text, |(at, _)| &text[..at])
        }
    }
}

pub(super) fn fits(text: &str, units: usize) -> bool {
    utf16_prefix(text, units).len() == text.len()
}
