//! What the channel itself says in chats.

/// The channel's own messages, to replace for another language. `{who}` and `{code}` are filled in.
///
/// ```
/// let mut wording = wa_channel::whatsapp::Wording::default();
/// wording.paused = "Pausiert: {who}".into();
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wording {
    /// To a stranger under `dmPolicy: "pairing"`.
    pub pairing_code: String,
    /// After `/approve`.
    pub approved: String,
    /// After `/approve` with a code that is not pending.
    pub unknown_code: String,
    /// After `/pause`.
    pub paused: String,
    /// After `/resume`.
    pub resumed: String,
    /// After `/resume` of a chat that was not paused.
    pub not_paused: String,
    /// After `/pause` or `/resume` with no valid number.
    pub needs_number: String,
    /// When the loop guard pauses a chat.
    pub loop_paused: String,
}

impl Default for Wording {
    fn default() -> Self {
        Self {
            pairing_code: "This assistant answers only people whom its owner has approved. \
                           To ask, give them this code within an hour: {code}"
                .into(),
            approved: "Approved {who}.".into(),
            unknown_code: "Nobody is waiting with that code. A code lasts an hour.".into(),
            paused: "Paused {who}. To undo that: /resume {who}".into(),
            resumed: "Resumed {who}.".into(),
            not_paused: "{who} was not paused.".into(),
            needs_number: "Add the number, with + and its country code.".into(),
            loop_paused: "I have paused {who} for a while, because that chat looks like a loop. \
                          To end the pause: /resume {who}"
                .into(),
        }
    }
}
