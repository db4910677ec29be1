//! Headings, rules, bullets and fences.

use std::ops::Range;

use super::rewrite::Rewrite;
use super::text::{FENCE, line_start, run_length};

const RULE: &str = "──────────";

pub(super) enum Heading {
    /// The markup before and after the text.
    Title {
        opener: Range<usize>,
        closer: Range<usize>,
    },
    /// Several lines with a rule straight under them, which is not meant as a heading.
    TextAboveRule(Range<usize>),
    AsWritten,
}

impl Heading {
    pub(super) fn at(source: &str, range: Range<usize>) -> Self {
        let written = source[range.clone()].trim_ascii_end();
        let end = range.start + written.len();
        let (indent, text) = match written.rsplit_once('\n') {
            None => between_hashes(written),
            Some((text, last_line)) => {
                let underline = last_line.trim_start_matches([' ', '\t', '>']);
                if underline.len() < 3 {
                    return Self::AsWritten;
                } else if text.contains('\n') {
                    return Self::TextAboveRule(end - underline.len()..end);
                }
                (0, text)
            }
        };
        if text.trim().is_empty() {
            return Self::AsWritten;
        }
        let start = range.start + indent;
        Self::Title {
            opener: range.start..start + text.len() - text.trim_start().len(),
            closer: start + text.trim_end().len()..end,
        }
    }
}

/// The offset and text of a heading, less its `#`s. The one in `C#` is text.
fn between_hashes(line: &str) -> (usize, &str) {
    let text = line.trim_start().trim_start_matches('#');
    let unclosed = text.trim_end_matches('#');
    (line.len() - text.len(), if unclosed.ends_with([' ', '\t']) { unclosed } else { text })
}

pub(super) fn rule(out: &mut Rewrite, range: Range<usize>) {
    let written = out.source[range.clone()].trim_end();
    let is_cron_schedule = written == "* * * * *";
    if !is_cron_schedule {
        out.replace(range.start..range.start + written.len(), RULE);
    }
}

/// Turns a `*` bullet into `-`, which cannot pair with a bold marker on its line.
pub(super) fn bullet(out: &mut Rewrite, item: Range<usize>) {
    let written = out.source[item.clone()].trim_ascii_start();
    let at = item.end - written.len();
    let is_one_of_several = written.starts_with("* * ") || out.source[..at].ends_with("* ");
    if written.starts_with("* ") && !is_one_of_several {
        out.replace(at..at + 1, "-");
    }
}

/// Rewrites a fenced block, whose text the parser found at `code`, with the one fence that WhatsApp
/// knows. The language goes, since it would show as the first line of the code.
pub(super) fn fence(out: &mut Rewrite, block: Range<usize>, code: Range<usize>) {
    let source = out.source;
    let text = source[code.clone()].trim_end();
    if text.is_empty() || text.contains(FENCE) {
        return;
    }
    let opening = source[block.start..code.start].lines().next().unwrap_or_default();
    let fence_end = block.start + run_length(opening, 0);
    let info = &source[fence_end..block.start + opening.len()];
    let opener_end = if is_language(info.trim()) { fence_end + info.len() } else { fence_end };
    out.replace(block.start..opener_end, FENCE);

    let closing = source.get(code.end..block.end).unwrap_or_default();
    if let Some(offset) = closing.find(['`', '~']) {
        let start = code.end + offset;
        out.replace(start..start + run_length(source, start), FENCE);
    } else {
        let end = code.start + text.len();
        out.insert(end, &next_line(source, block.start));
        out.insert(end, FENCE);
    }
}

fn is_language(info: &str) -> bool {
    info.len() <= 20 && info.bytes().all(|b| b.is_ascii_alphanumeric() || b"+#-_".contains(&b))
}

/// A line break, then what keeps the new line in the quotes and lists of the block at `start`.
pub(super) fn next_line(source: &str, start: usize) -> String {
    let containers = source[line_start(source, start)..start].chars();
    let prefix = containers.map(|c| if c == '>' || c == '\t' { c } else { ' ' });
    std::iter::once('\n').chain(prefix).collect()
}
