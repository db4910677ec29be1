//! How a send ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{MessageId, TransportError};

/// The server accepted every part, and each part's thread binding is durable.
///
/// Accepted is not delivered: watch [`StatusChanged`](crate::hooks::StatusChanged) for that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sent {
    /// An id for each message that left, in order. Empty for `NO_REPLY` and blank text.
    pub ids: Vec<MessageId>,
}

impl From<Vec<MessageId>> for Sent {
    fn from(ids: Vec<MessageId>) -> Self {
        Self { ids }
    }
}

/// Why a send did not complete.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SendError {
    /// A rule or a hook forbade it. Nothing reached the transport.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing was sent.
    #[error("the send failed: {0}")]
    Failed(TransportError),
    /// The first parts were sent, and the rest were not.
    #[error("only the first {} parts were sent: {cause}", sent.len())]
    Partial {
        /// The parts that were accepted.
        sent: Vec<MessageId>,
        /// Why the next one was not.
        cause: TransportError,
    },
    /// A part may or may not have been sent. It is not repeated, and no later part is sent.
    #[error("the outcome of the send is unknown: {cause}")]
    Unknown {
        /// The parts before it, which were accepted.
        sent: Vec<MessageId>,
        /// What went wrong.
        cause: TransportError,
    },
    /// The account is not running. Nothing was queued.
    #[error("the account is not running")]
    NotRunning,
    /// The account stopped first. The send stays queued, and leaves at the next start if that
    /// comes before its deadline.
    #[error("the account stopped with the send still queued")]
    StillQueued,
    /// The store failed, perhaps after it took the send. Repeat it under the same idempotency key.
    #[error("{0}")]
    Store(String),
}

impl SendError {
    /// The reason, if the send was refused.
    #[must_use]
    pub fn refusal(&self) -> Option<RefusalReason> {
        match self {
            Self::Refused(refusal) => Some(refusal.reason),
            _ => None,
        }
    }
}

impl From<crate::StoreError> for SendError {
    fn from(error: crate::StoreError) -> Self {
        Self::Store(error.to_string())
    }
}

/// An action that the channel will not take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{reason}: {detail}")]
#[non_exhaustive]
pub struct Refusal {
    /// The rule.
    pub reason: RefusalReason,
    /// The particulars, in words that a model or an operator can act on.
    pub detail: String,
}

impl Refusal {
    /// A refusal.
    pub fn new(reason: RefusalReason, detail: impl fmt::Display) -> Self {
        Self { reason, detail: detail.to_string() }
    }

    pub(crate) fn invalid(detail: impl fmt::Display) -> Self {
        Self::new(RefusalReason::InvalidAction, detail)
    }
}

/// The rule behind a [`Refusal`]. It displays as `action-disabled` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RefusalReason {
    /// Its gate under `actions` is closed.
    ActionDisabled,
    /// The account has `observeOnly`.
    ObserveOnly,
    /// The target is not an address.
    InvalidTarget,
    /// The sender may not write to the target.
    TargetNotAllowed,
    /// The action is malformed or over a limit.
    InvalidAction,
    /// A group reaction names a message whose author is not known.
    UnknownMessage,
    /// The owner has taken over the chat.
    Paused,
    /// A `message_sending` hook cancelled it, failed, or nested sends too deeply.
    Cancelled,
    /// The target has never written to us, and the account may start no more chats for now.
    FirstContactLimit,
    /// A message has been passed from session to session too often.
    HopLimit,
}

impl fmt::Display for RefusalReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
