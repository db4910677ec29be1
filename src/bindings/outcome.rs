//! What the thread router decides.

use crate::{StoreError, hooks::NoteCode, routing::Route};

/// What [`ThreadRouter::route`](super::ThreadRouter::route) decided.
#[derive(Debug)]
#[non_exhaustive]
pub struct Routed {
    /// Where the message goes.
    pub route: Route,
    /// Why it did not go to the thread that it pointed at, if that is worth a note.
    pub fallback: Option<Fallback>,
    /// Set for `/main`: the text to deliver in place of the message's own.
    pub text: Option<String>,
    /// False for a bare `/main`, which is only a command.
    pub starts_turn: bool,
}

impl From<Route> for Routed {
    fn from(route: Route) -> Self {
        Self { route, fallback: None, text: None, starts_turn: true }
    }
}

/// Why a quote took the default route.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fallback {
    /// No binding has that id in this account and chat.
    #[error("the quoted message is not bound to a session")]
    Unknown,
    /// The binding has reached its idle or age limit.
    #[error("the quoted message's binding has expired")]
    Expired,
    /// The host says that the session no longer exists.
    #[error("the quoted message's session has been pruned")]
    SessionMissing,
    /// The session belongs to other chats.
    #[error("the quoted message came from a session that the sender may not enter")]
    Forbidden,
    /// The binding could not be read.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Fallback {
    /// The code of the note that reports it.
    #[must_use]
    pub fn code(&self) -> NoteCode {
        match self {
            Self::Unknown => NoteCode::BindingUnknown,
            Self::Expired => NoteCode::BindingExpired,
            Self::SessionMissing => NoteCode::SessionMissing,
            Self::Forbidden => NoteCode::BindingForbidden,
            Self::Store(_) => NoteCode::BindingStoreFailed,
        }
    }
}
