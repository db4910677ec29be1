//! Writes a card, so that nothing that a stranger or a model wrote can pass for a part of it.
//!
//! Every line of their text is in a quote block, and no line of the card's own is.

use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;

use super::{Card, CardWording};
use crate::{message::Message, whatsapp::format};

/// About how much of a stranger's text one card shows, in characters.
const BUDGET: usize = 3000;
const MAX_NAME: usize = 60;
/// A longer suggestion is none: the owner must be shown all that a bare approval sends.
const MAX_SUGGESTION_BYTES: usize = 16_000;
/// Under this limit the channel does not repeat the `> ` of a line that it cuts.
const MIN_LIMIT_TO_CUT: usize = 16;

pub(super) struct Sheet<'a> {
    pub(super) wording: &'a CardWording,
    /// The length at which the channel would split a line, and its second half lose its `> `.
    pub(super) text_limit: usize,
}

impl Sheet<'_> {
    /// The texts to send: one, unless the limit is so low that each line must go by itself.
    pub(super) fn card(
        &self,
        card: &Card,
        messages: &[Arc<Message>],
        others_held: usize,
    ) -> Vec<String> {
        let wording = self.wording;
        let (mut shown, mut room) = (Vec::new(), BUDGET);
        for message in messages.iter().rev() {
            let body = message.body();
            // Each line costs its `> ` too, so that a flood of empty lines cannot bury the card.
            let cost = body.chars().count() + 20 * body.lines().count();
            if cost > room && !shown.is_empty() {
                break;
            }
            room = room.saturating_sub(cost);
            shown.push(self.quote(&shorten(&body, BUDGET)));
        }
        let hidden = (card.message_count as usize).saturating_sub(shown.len());
        let name = messages.last().and_then(|message| message.sender_name.as_deref());
        let name = name.map(|name| plain(name).split_whitespace().collect::<Vec<_>>().join(" "));

        let mut head = vec![card.fill(&wording.heading)];
        head.extend(name.map(|name| self.quote(&format!("~{}", shorten(&name, MAX_NAME)))));
        head.extend((hidden > 0).then(|| wording.earlier.replace("{count}", &hidden.to_string())));
        head.extend(shown.into_iter().rev());
        let mut paragraphs = vec![head.join("\n")];
        match &card.suggestion {
            Some(text) => paragraphs.extend([
                format!("{}\n{}", wording.suggestion, self.quote(text)),
                wording.how_to_answer.clone(),
            ]),
            None => paragraphs.push(wording.how_to_answer_unaided.clone()),
        }
        let held = wording.others_held.replace("{count}", &others_held.to_string());
        paragraphs.extend((others_held > 0).then_some(held));
        let text = paragraphs.join("\n\n");
        if self.text_limit >= MIN_LIMIT_TO_CUT {
            return vec![text];
        }
        text.lines().filter(|line| !line.is_empty()).map(Into::into).collect()
    }

    fn quote(&self, text: &str) -> String {
        let width = self.text_limit.saturating_sub("> ".len()).max(1);
        let text = plain(text);
        let lines = text.lines().flat_map(|line| match format::split(line, width) {
            pieces if pieces.is_empty() => vec![String::new()],
            pieces => pieces,
        });
        lines.map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
    }
}

/// An agent's reply as it would be sent. The card shows exactly this.
pub(super) fn suggestion(markdown: &str) -> Option<String> {
    let mut text = format::from_markdown(markdown, usize::MAX).concat();
    text.retain(|c| !is_invisible(c));
    let text = plain(&text);
    Some(text).filter(|text| !text.trim().is_empty() && text.len() <= MAX_SUGGESTION_BYTES)
}

/// A model could spell a secret in these, and the owner would approve it unseen. Joiners and
/// direction marks stay, because scripts and emoji need them.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200b}' | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
}

/// Removes what could end a line unseen, reorder the card, or open a code block that swallows it.
fn plain(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let visible = text.chars().filter_map(|c| match c {
        '\n' | '\r' | '\u{b}' | '\u{c}' | '\u{85}' | '\u{2028}' | '\u{2029}' => Some('\n'),
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => None,
        _ => Some(c).filter(|c| *c == '\t' || !c.is_control()),
    });
    visible.collect::<String>().replace("```", "'''")
}

/// At most `max` characters and a thirtieth as many lines, cut between graphemes.
fn shorten(text: &str, max: usize) -> String {
    let (mut chars, mut lines) = (0, 0);
    let cut = text.grapheme_indices(true).find(|(_, grapheme)| {
        chars += grapheme.chars().count();
        lines += usize::from(plain(grapheme) == "\n");
        chars > max || lines > max / 30
    });
    cut.map_or_else(|| text.into(), |(at, _)| format!("{}…", &text[..at]))
}
