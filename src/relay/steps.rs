//! The relay's slow steps, and the sessions that they run in.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Card, CardId};
use crate::{
    Peer, SessionKey, StoreError,
    message::{Message, SessionMessage},
    routing::{MatchedBy, Route},
    whatsapp::extension::{AccountView, Errand, Ledger},
};

#[derive(Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
pub(super) enum Step {
    /// A card that an hourly limit held back is looked at again.
    Release { card: CardId },
    /// The host's relay agent looks at the messages, in the stranger's own session.
    Triage { card: CardId },
    /// The main agent suggests a reply, and the owner is shown the card.
    Draft { card: CardId },
    /// The main agent follows the owner's instruction, and a new card replaces this one.
    Redraft { card: CardId },
    /// The approved text is sent.
    Deliver { card: CardId, text: String },
}

impl From<Step> for Value {
    fn from(step: Step) -> Self {
        json!(step)
    }
}

pub(super) fn relay_route(account: &AccountView<'_>, stranger: &Peer) -> Route {
    let agent = account.relay().agent_id();
    Route::new(agent.clone(), account.direct_session(&agent, stranger), MatchedBy::Default)
}

/// Has the main agent follow the owner's `instruction` about `card`.
pub(super) async fn redraft(
    ledger: &mut Ledger<'_>,
    account: &AccountView<'_>,
    card: &Card,
    instruction: Vec<Arc<Message>>,
) -> Result<(), StoreError> {
    let from = relay_route(account, &card.stranger).session_key;
    let last = card.suggestion.as_ref().map(|text| format!("The last suggestion was: {text}"));
    let note = SessionMessage::untrusted(from, last.unwrap_or_default());
    let history = card.shown_messages(ledger).await?;
    forward(ledger, account, note, Step::Redraft { card: card.id }, instruction, history);
    Ok(())
}

/// Passes messages to the default agent's `main` session.
pub(super) fn forward(
    ledger: &mut Ledger<'_>,
    account: &AccountView<'_>,
    note: SessionMessage,
    step: Step,
    messages: Vec<Arc<Message>>,
    history: Vec<Arc<Message>>,
) {
    let agent = account.default_agent();
    let main = Route::new(agent.clone(), SessionKey::main(&agent), MatchedBy::Default);
    let errand =
        Errand::builder().route(main).data(step.into()).messages(messages).history(history);
    ledger.sessions_send(note, errand.build());
}
