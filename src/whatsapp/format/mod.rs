//! Markdown to WhatsApp formatting, split to size.
//!
//! [`from_markdown`] converts and splits; [`split`] only splits. Both measure in UTF-16 units, as
//! WhatsApp does, and neither returns a blank chunk.

mod blocks;
mod chunks;
mod convert;
mod links;
mod parser_limits;
mod rewrite;
mod shield;
mod spans;
mod styles;
mod table;
mod text;
mod urls;

/// Converts Markdown to WhatsApp formatting, then splits it as [`split`] does.
///
/// Whatever is not markup stays as written, code, URLs, paths and arithmetic included. Leading blank
/// lines and trailing white space are dropped.
///
/// ```
/// use wa_channel::whatsapp::format::from_markdown;
///
/// let chunks = from_markdown("**Done.** See [the log](https://example.com/a_b)", 4000);
/// assert_eq!(chunks, ["*Done.* See the log (https://example.com/a_b)"]);
/// ```
#[must_use]
pub fn from_markdown(markdown: &str, limit: usize) -> Vec<String> {
    let markdown = text::trim_blank_lines(markdown);
    if !convert::may_have_markup(markdown) {
        return split(markdown, limit);
    }
    let converted = convert::to_whatsapp(markdown);
    match text::trim_blank_lines(&converted) {
        // Markup that renders as nothing, such as a lone `&nbsp;`, is sent as written.
        "" => split(markdown, limit),
        converted => split(converted, limit),
    }
}

/// Splits text that is already in WhatsApp's formatting into chunks of at most `limit` UTF-16 units.
///
/// Text that fits is returned unchanged, and blank text gives no chunks. Cuts fall at paragraph, line,
/// word, then grapheme bounds. A style, code span or fence that is cut is closed and reopened.
///
/// A character is never cut, so with a `limit` below 2 a chunk of one character can exceed it.
///
/// ```
/// use wa_channel::whatsapp::format::split;
///
/// assert_eq!(split("*one two three four*", 12), ["*one two*", "*three four*"]);
/// ```
#[must_use]
pub fn split(text: &str, limit: usize) -> Vec<String> {
    if text.trim_start().is_empty() {
        Vec::new()
    } else if text::fits(text, limit) {
        vec![text.to_owned()]
    } else {
        chunks::Chunks::new(text, limit).collect()
    }
}
