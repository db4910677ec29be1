//! Keeps the parser's work linear in the length of its input.

use super::shield::INERT;

/// Quote and list markers further into a line than this are text. The parser walks every open
/// container on every line, blank ones too.
const MAX_CONTAINER_COLUMN: usize = 64;

/// Messages this short cost little whatever they hold.
const ALWAYS_CHEAP: usize = 1024;

/// Hides what would be too costly to parse, which then reaches the chat as written.
pub(super) fn apply(shielded: &mut [u8]) {
    if shielded.len() <= ALWAYS_CHEAP {
        return;
    }
    let mut spare_cells = shielded.len();
    let mut columns = 0;
    for line in shielded.split_mut(|byte| *byte == b'\n') {
        hide_deep_containers(line);
        // The parser pads every short row to the width of its table.
        if line.trim_ascii().is_empty() {
            columns = 0;
        } else if line.iter().all(|byte| b"|-:> \t\r".contains(byte)) {
            columns = columns.max(line.iter().filter(|byte| **byte == b'|').count());
        }
        match spare_cells.checked_sub(columns) {
            Some(left) => spare_cells = left,
            // A blank line ends the table.
            None => line.fill(b' '),
        }
    }
}

fn hide_deep_containers(line: &mut [u8]) {
    let markers = line.iter().take_while(|byte| b" \t>*+-.)0123456789".contains(byte)).count();
    let is_marker = |at: &usize| {
        let ends_word = line.get(at + 1).is_none_or(u8::is_ascii_whitespace);
        let is_long_rule = line[*at] == line[at - 1];
        line[*at] == b'>' || (ends_word && !is_long_rule && !line[*at].is_ascii_whitespace())
    };
    if let Some(at) = (MAX_CONTAINER_COLUMN..markers).find(is_marker) {
        line[at] = INERT;
    }
}
