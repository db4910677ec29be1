//! Walks the parser's events and hands each piece of markup to the module that rewrites it.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, RefDefs, Tag, TagEnd};

use super::blocks::{self, Heading};
use super::links::{Links, Parsed};
use super::rewrite::Rewrite;
use super::styles::{Style, Styles};
use super::table::Table;
use super::text::{byte_set, find_byte};
use super::{parser_limits, shield};

/// False only for text that [`to_whatsapp`] would return unchanged.
pub(super) fn may_have_markup(text: &str) -> bool {
    const MARKERS: [bool; 256] = byte_set(b"*_~`#[<&|\\-=");
    let mut from = 0;
    while let Some(at) = find_byte(text, from, &MARKERS) {
        from = at + 1;
        let marker = char::from(text.as_bytes()[at]);
        // Dashes and equals signs matter only in rules and underlines, where they repeat.
        let must_repeat = matches!(marker, '-' | '=');
        if !must_repeat || text[from..].trim_start_matches([' ', '\t']).starts_with(marker) {
            return true;
        }
    }
    false
}

pub(super) fn to_whatsapp(source: &str) -> String {
    let mut shielded = shield::shield(source);
    parser_limits::apply(&mut shielded);
    let Ok(shielded) = str::from_utf8(&shielded) else { return source.to_owned() };
    let options =
        Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS;
    let mut events = Parser::new_ext(shielded, options).into_offset_iter();
    let mut converter = Converter {
        shielded,
        out: Rewrite::new(source),
        styles: Styles::default(),
        links: Links::default(),
        leaf: Leaf::Prose,
        content_end: 0,
    };
    while let Some((event, range)) = events.next() {
        converter.handle(event, range, events.reference_definitions());
    }
    converter.out.finish(converter.links.end_of_message(source))
}

struct Converter<'a> {
    shielded: &'a str,
    out: Rewrite<'a>,
    styles: Styles,
    links: Links<'a>,
    leaf: Leaf,
    /// How far the events so far account for the source.
    content_end: usize,
}

/// The block whose text is being read.
enum Leaf {
    Prose,
    Title,
    TextAboveRule(Range<usize>),
    /// With the extent of the code so far.
    Fenced(Option<Range<usize>>),
    Indented,
    Table(Table),
}

impl Converter<'_> {
    fn handle(&mut self, event: Event, range: Range<usize>, definitions: &RefDefs) {
        let is_escaped = matches!(event, Event::Text(_)) && self.follows_escape(range.start);
        self.styles.resume(&mut self.out, range.start - usize::from(is_escaped));
        let content_end = if matches!(event, Event::Start(_)) { range.start } else { range.end };
        match event {
            Event::Start(tag) => self.open(tag, range, definitions),
            Event::End(tag) => self.close(tag, range),
            Event::Text(text) => self.text(&text, range, is_escaped),
            Event::SoftBreak | Event::HardBreak => {
                self.styles.suspend(&mut self.out, range.start);
                if self.shielded[range.clone()].starts_with('\\') {
                    self.out.replace(range.start..range.start + 1, "");
                }
            }
            Event::Rule => blocks::rule(&mut self.out, range),
            Event::TaskListMarker(done) => {
                let brackets = range.end.saturating_sub("[x]".len())..range.end;
                self.out.replace(brackets, if done { "☑" } else { "☐" });
            }
            _ => {}
        }
        self.content_end = content_end;
    }

    fn open(&mut self, tag: Tag, range: Range<usize>, definitions: &RefDefs) {
        let out = &mut self.out;
        match tag {
            Tag::Strong => self.styles.open_span(out, Style::Bold, range),
            Tag::Emphasis => self.styles.open_span(out, Style::Italic, range),
            Tag::Strikethrough => self.styles.open_span(out, Style::Strike, range),
            Tag::Link { link_type, dest_url, id, .. }
            | Tag::Image { link_type, dest_url, id, .. } => {
                let link = Parsed { kind: link_type, url: &dest_url, id: &id, range };
                self.links.open(out, &link, definitions);
            }
            Tag::Heading { .. } => match Heading::at(out.source, range) {
                Heading::Title { opener, closer } => {
                    self.styles.open(out, Style::Bold, opener, closer);
                    self.leaf = Leaf::Title;
                }
                Heading::TextAboveRule(rule) => self.leaf = Leaf::TextAboveRule(rule),
                Heading::AsWritten => {}
            },
            Tag::Item => blocks::bullet(out, range),
            Tag::CodeBlock(CodeBlockKind::Fenced(_)) => self.leaf = Leaf::Fenced(None),
            Tag::CodeBlock(CodeBlockKind::Indented) => self.leaf = Leaf::Indented,
            Tag::Table(_) => self.leaf = Leaf::Table(Table::open(out, range)),
            Tag::TableCell => {
                if let Leaf::Table(table) = &mut self.leaf {
                    table.open_cell(out, range.start);
                }
            }
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd, range: Range<usize>) {
        let out = &mut self.out;
        match (tag, &mut self.leaf) {
            (TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough, _) => {
                self.styles.close(out);
            }
            (TagEnd::Link | TagEnd::Image, _) => self.links.close(out, self.content_end, range.end),
            (TagEnd::TableCell, Leaf::Table(table)) => table.close_cell(out, range.end),
            (TagEnd::TableHead | TagEnd::TableRow, Leaf::Table(table)) => {
                table.close_row(out, range);
            }
            (TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::Table, leaf) => {
                match std::mem::replace(leaf, Leaf::Prose) {
                    Leaf::Title => self.styles.close(out),
                    Leaf::TextAboveRule(rule) => blocks::rule(out, rule),
                    Leaf::Fenced(Some(code)) => blocks::fence(out, range, code),
                    Leaf::Table(table) => table.close(out),
                    Leaf::Prose | Leaf::Fenced(None) | Leaf::Indented => {}
                }
            }
            _ => {}
        }
    }

    fn text(&mut self, text: &str, range: Range<usize>, is_escaped: bool) {
        let written = &self.shielded[range.clone()];
        match &mut self.leaf {
            Leaf::Fenced(code) => code.get_or_insert(range.clone()).end = range.end,
            Leaf::Indented => {}
            _ if is_escaped => self.out.replace(range.start - 1..range.start, ""),
            _ if written.starts_with('&') && written != text => self.out.replace(range, text),
            _ => {}
        }
    }

    /// The parser reports an escape only by skipping its backslash. Tables undo their own `\|`.
    fn follows_escape(&self, at: usize) -> bool {
        let (before, after) = self.shielded.split_at(at);
        at > self.content_end && before.ends_with('\\') && !after.starts_with('|')
    }
}
