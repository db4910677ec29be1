//! The reasons, codes and states that events carry.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::TransportError;

/// Why a message started no turn. It displays as `ignored-chat` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DropReason {
    /// The status feed, a broadcast, a newsletter or an unknown server.
    IgnoredChat,
    /// We sent it, or the owner typed it to somebody else.
    OwnMessage,
    /// A stub, a protocol message, or a kind that has nothing to read.
    NoContent,
    /// It has arrived before.
    Duplicate,
    /// The policy for this kind of chat is `disabled`.
    Disabled,
    /// The sender is not on the list.
    NotAllowed,
    /// The sender has not been approved yet.
    Pairing,
    /// `groups` does not list the group.
    GroupNotListed,
    /// It is older than `maxBacklogHours`, or came in a history import.
    Stale,
    /// The owner has taken over the chat.
    Paused,
    /// The loop guard has paused the chat.
    Loop,
    /// A group message that does not address us.
    NoMention,
}

/// What a [`Note`](super::Note) is about. It displays as `thread-binding.unknown` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum NoteCode {
    /// A quote named no bound message, and took the default route.
    #[serde(rename = "thread-binding.unknown")]
    BindingUnknown,
    /// A quote named a binding that has reached a limit.
    #[serde(rename = "thread-binding.expired")]
    BindingExpired,
    /// A quote named a session that the host has pruned.
    #[serde(rename = "thread-binding.session_missing")]
    SessionMissing,
    /// A quote would have taken its sender into somebody else's session.
    #[serde(rename = "thread-binding.forbidden")]
    BindingForbidden,
    /// The binding store failed, so a quote took the default route.
    #[serde(rename = "thread-binding.store_failed")]
    BindingStoreFailed,
    /// The transport could not read something that arrived.
    #[serde(rename = "message.malformed")]
    Malformed,
    /// A hook failed, panicked or passed its deadline.
    #[serde(rename = "hook.failed")]
    HookFailed,
    /// A `before_agent_start` hook stopped a turn.
    #[serde(rename = "turn.cancelled")]
    TurnCancelled,
    /// The agent returned an error or panicked.
    #[serde(rename = "turn.failed")]
    TurnFailed,
    /// A turn used up its attempts, and is now a dead letter.
    #[serde(rename = "turn.dead_letter")]
    DeadLetter,
    /// The store failed. The channel keeps trying, and acknowledges nothing meanwhile.
    #[serde(rename = "store.failed")]
    StoreFailed,
    /// A stored record could not be read, and is now a dead letter.
    #[serde(rename = "store.unreadable")]
    RecordUnreadable,
    /// A read receipt or a typing signal could not be sent.
    #[serde(rename = "signal.failed")]
    SignalFailed,
    /// An account could not start.
    #[serde(rename = "account.failed")]
    AccountFailed,
    /// WhatsApp restricted the account, so first contacts are held.
    #[serde(rename = "account.restricted")]
    Restricted,
    /// A phone number no longer belongs to the person who had it.
    #[serde(rename = "contact.number_moved")]
    NumberMoved,
    /// The loop guard paused a chat.
    #[serde(rename = "loop.paused")]
    LoopPaused,
    /// The admin socket could not be served.
    #[serde(rename = "admin.failed")]
    AdminFailed,
    /// A resolver, extension or transport panicked.
    #[serde(rename = "task.panicked")]
    TaskPanicked,
}

/// How far a message that we sent has got. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DeliveryStatus {
    /// The server has it.
    Sent,
    /// The server accepted it and then could not deliver it.
    Failed,
    /// It reached the recipient's phone.
    Delivered,
    /// The recipient opened it.
    Read,
}

/// The state of an account's connection.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkState {
    /// Connecting, or waiting to be linked.
    Connecting,
    /// Waiting for the phone to scan this text as a QR code. Treat it as a secret.
    QrCode(String),
    /// Waiting for this code to be typed on the phone. Treat it as a secret.
    PairingCode(String),
    /// Messages flow.
    Connected,
    /// The connection was lost. Sends wait for it.
    Reconnecting {
        /// What ended it.
        cause: TransportError,
        /// When the channel tries again, unless the transport reconnects by itself.
        retry_in: Option<Duration>,
    },
    /// The account is not running. With a cause, it stopped by itself and needs a person.
    Stopped(Option<TransportError>),
}

macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_serialized!(DropReason, NoteCode, DeliveryStatus);
