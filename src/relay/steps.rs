//! The relay's slow steps, and the sessions that they run in.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::CardId;
use crate::{
    Peer, SessionKey,
    message::{Message, SessionMessage},
    routing::{MatchedBy, Route},
    whatsapp::extension::{AccountView, Errand, Ledger},
};

#[derive(Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
pub(super) enum Step {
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
