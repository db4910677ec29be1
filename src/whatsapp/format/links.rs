//! Links and images, as `text (url)`.

use std::ops::Range;

use pulldown_cmark::{LinkType, RefDefs};

use super::rewrite::Rewrite;
use super::text::{char_before, is_word_char, line_start};
use super::urls;

#[derive(Default)]
pub(super) struct Links<'a> {
    /// `None` for one that stays as written.
    open: Vec<Option<Link<'a>>>,
    used_definitions: Vec<Range<usize>>,
}

struct Link<'a> {
    label_start: usize,
    /// The destination of a reference link. An inline link's follows its label.
    defined_as: Option<&'a str>,
    keeps_brackets: bool,
    /// `[label][]`, whose last two brackets the parser leaves out of the link's range.
    is_collapsed: bool,
}

/// A link or image as the parser reports it.
pub(super) struct Parsed<'p> {
    pub(super) kind: LinkType,
    pub(super) url: &'p str,
    pub(super) id: &'p str,
    pub(super) range: Range<usize>,
}

impl<'a> Links<'a> {
    pub(super) fn open(&mut self, out: &mut Rewrite<'a>, link: &Parsed, definitions: &RefDefs) {
        let start = link.range.start;
        let label_start = start + if out.source[start..].starts_with('!') { 2 } else { 1 };
        let with_destination = |defined_as| Link {
            label_start,
            defined_as,
            // A citation, `[1]`, would read as a stray number without them.
            keeps_brackets: link.kind == LinkType::Shortcut && link.id.parse::<u32>().is_ok(),
            is_collapsed: link.kind == LinkType::Collapsed,
        };
        let opened = match link.kind {
            LinkType::Autolink | LinkType::Email => {
                out.replace(link.range.clone(), &out.source[label_start..link.range.end - 1]);
                None
            }
            LinkType::Inline if link.url.is_empty() || is_call(out.source, link) => None,
            LinkType::Inline => Some(with_destination(None)),
            _ => self.resolve(out, link.id, definitions).map(|url| with_destination(Some(url))),
        };
        if opened.as_ref().is_some_and(|link| !link.keeps_brackets) {
            out.replace(start..label_start, "");
        }
        self.open.push(opened);
    }

    /// Closes the link that ends at `end`, whose label's last part ended at `content_end`.
    pub(super) fn close(&mut self, out: &mut Rewrite<'a>, content_end: usize, end: usize) {
        let Some(link) = self.open.pop().flatten() else { return };
        let source = out.source;
        let from = content_end.clamp(link.label_start, end);
        let label_end = source[from..end].find(']').map_or(from, |offset| from + offset);
        let destination = link.defined_as.or_else(|| source.get(label_end + 2..end - 1));
        let destination = without_angle_brackets(destination.unwrap_or_default());
        let is_collapsed = link.is_collapsed && source[end..].starts_with("[]");
        let tail = label_end..if is_collapsed { end + 2 } else { end };
        let label = source[link.label_start..label_end].trim_matches([' ', '`']);
        let bare = ["mailto:", "tel:"].iter().find_map(|scheme| destination.strip_prefix(scheme));
        if label == destination || Some(label) == bare {
            out.replace(tail, "");
        } else if label.is_empty() {
            out.replace(tail, destination);
        } else {
            out.replace(tail, if link.keeps_brackets { "] (" } else { " (" });
            out.insert(end, destination);
            out.insert(end, ")");
        }
    }

    /// Where the message ends, less the definitions at its foot that are now written out in it.
    pub(super) fn end_of_message(mut self, source: &str) -> usize {
        self.used_definitions.sort_unstable_by_key(|definition| definition.start);
        self.used_definitions.dedup();
        let mut end = source.len();
        for definition in self.used_definitions.iter().rev() {
            let is_last = source.get(definition.end..end).is_some_and(|gap| gap.trim().is_empty());
            if !is_last || line_start(source, definition.start) != definition.start {
                break;
            }
            end = definition.start;
        }
        end
    }

    /// The destination and title as written, unless the definition is really a note.
    fn resolve(&mut self, out: &mut Rewrite<'a>, id: &str, all: &RefDefs) -> Option<&'a str> {
        let span = &all.get(id)?.span;
        if id.starts_with('^') || !out.may_repeat(span.len()) {
            return None;
        }
        let destination = out.source.get(span.clone())?.split_once("]:")?.1.trim();
        if !has_url(destination) || destination.contains('\n') {
            return None;
        }
        self.used_definitions.push(span.clone());
        Some(destination)
    }
}

/// `handlers[0](event)` is code, though it parses as a link.
fn is_call(source: &str, link: &Parsed) -> bool {
    let follows_name = char_before(source, link.range.start)
        .is_some_and(|c| is_word_char(c) || c == ']' || c == ')');
    follows_name && source[link.range.start..].starts_with('[') && !has_url(link.url)
}

fn has_url(text: &str) -> bool {
    urls::find_all(text).next().is_some()
}

fn without_angle_brackets(destination: &str) -> &str {
    let destination = destination.trim();
    destination.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')).unwrap_or(destination)
}
