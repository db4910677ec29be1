//! What the relay says to the owner.

/// The relay's words, to replace for another language. `{who}`, `{count}` and `{why}` are filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CardWording {
    /// A card's first line.
    pub heading: String,
    /// Where there are too many messages to show.
    pub earlier: String,
    /// Above the suggestion.
    pub suggestion: String,
    /// How to answer a card that has a suggestion.
    pub how_to_answer: String,
    /// How to answer one that has none.
    pub how_to_answer_unaided: String,
    /// Where the hourly limit has held back other people's messages.
    pub others_held: String,
    /// The approved text was accepted.
    pub sent: String,
    /// It was not.
    pub not_sent: String,
    /// Follows `not_sent`, unless the owner has answered from the phone meanwhile.
    pub reopened: String,
    /// It may have been.
    pub maybe_sent: String,
    /// After `/skip`.
    pub skipped: String,
    /// After a bare approval of a card with no suggestion.
    pub nothing_to_send: String,
    /// After an approval that came with an attachment.
    pub text_only: String,
    /// After any answer to a card that is no longer open.
    pub closed: String,
    /// After an instruction to which the agent gave no reply.
    pub no_redraft: String,
}

impl Default for CardWording {
    fn default() -> Self {
        Self {
            heading: "*{who} wrote:*".into(),
            earlier: "({count} earlier messages are not shown)".into(),
            suggestion: "*Suggested reply:*".into(),
            how_to_answer: "Reply to this card with /send, /send <your own text> or /skip, or \
                            react 👍 or 👎. Any other reply asks for a new suggestion."
                .into(),
            how_to_answer_unaided: "There is no suggestion. Reply to this card with \
                                    /send <your own text> or /skip. Any other reply asks for one."
                .into(),
            others_held: "Messages from {count} more people were held back by the hourly limit. \
                          `relay list` shows them."
                .into(),
            sent: "Sent to {who}.".into(),
            not_sent: "Nothing was sent to {who}: {why}.".into(),
            reopened: "The card is open again.".into(),
            maybe_sent: "The reply to {who} may not have gone, or not all of it: {why}. \
                         It will not be sent again."
                .into(),
            skipped: "Skipped. Nothing was sent to {who}.".into(),
            nothing_to_send: "Nothing was sent, because there is no suggestion. \
                              Reply to the card with /send <your own text>."
                .into(),
            text_only: "Nothing was sent, because only text can be relayed.".into(),
            closed: "That card is closed or has expired, so this answer did nothing.".into(),
            no_redraft: "There is no new suggestion. The card is still open.".into(),
        }
    }
}
