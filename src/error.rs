//! Errors that every layer shares.

use std::{any::Any, error::Error, fmt, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use serde::{Deserialize, Serialize};

/// Any error. Hooks, tools and agents return it, so `?` works on whatever they call.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// A store could not be opened, read or written.
#[derive(Debug, thiserror::Error)]
#[error("{kind}: {cause}")]
pub struct StoreError {
    kind: StoreErrorKind,
    cause: BoxError,
}

impl StoreError {
    /// Wraps a back end's own error, or a message.
    pub fn new(kind: StoreErrorKind, cause: impl Into<BoxError>) -> Self {
        Self { kind, cause: cause.into() }
    }

    /// The same failure, for one more caller who shared it.
    pub(crate) fn duplicate(&self) -> Self {
        Self::new(self.kind, self.cause.to_string())
    }

    /// What kind of failure this is.
    #[must_use]
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}

/// The kinds of [`StoreError`], by what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// A read or write failed: check the disk or the server.
    Io,
    /// Another process has the store open.
    Locked,
    /// The stored data is damaged: restore a backup.
    Damaged,
    /// A newer release wrote the data: upgrade.
    NewerFormat,
}

impl fmt::Display for StoreErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Io => "the store failed",
            Self::Locked => "the store is in use",
            Self::Damaged => "the store is damaged",
            Self::NewerFormat => "the store was written by a newer release",
        })
    }
}

/// A transport could not connect, send or download. Its kind tells the channel what to do next.
///
/// ```
/// use std::time::Duration;
/// use wa_channel::{TransportError, TransportErrorKind};
///
/// let throttled = TransportError::new(TransportErrorKind::Retryable, "rate limited")
///     .retry_after(Duration::from_secs(30));
/// assert_eq!(throttled.to_string(), "rate limited");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{detail}")]
#[non_exhaustive]
pub struct TransportError {
    /// What to do next.
    pub kind: TransportErrorKind,
    /// What happened, for the host. It is never written to a chat or a log.
    pub detail: String,
    /// How long the server asked us to wait, or how long a restriction lasts.
    pub retry_after: Option<Duration>,
}

impl TransportError {
    /// An error of this kind.
    pub fn new(kind: TransportErrorKind, detail: impl fmt::Display) -> Self {
        Self { kind, detail: detail.to_string(), retry_after: None }
    }

    /// The error for a feature that a transport lacks.
    #[must_use]
    pub fn unsupported(feature: &str) -> Self {
        Self::new(TransportErrorKind::Unsupported, format!("the transport has no {feature}"))
    }

    /// Replaces the channel's own backoff for the next attempt.
    #[must_use]
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }
}

/// The kinds of [`TransportError`], by what the channel does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum TransportErrorKind {
    /// Nothing reached the server. The channel tries again.
    Retryable,
    /// The server may have taken the message. The channel repeats it only under the same id.
    OutcomeUnknown,
    /// It will never work. The send fails, or the account stops if this came from the connection.
    Permanent,
    /// The person last wrote over 24 hours ago, so the Cloud API takes only a template.
    WindowClosed,
    /// The transport lacks the feature.
    Unsupported,
    /// WhatsApp restricts the account's new chats. The channel holds first contacts.
    Restricted,
    /// The device was unlinked, or the token was rejected. The account stops until that is mended.
    LoggedOut,
    /// The number is banned. The account stops.
    Banned,
    /// Another client took over the session. The account stops rather than fight for it.
    Replaced,
}

impl fmt::Display for TransportErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The message of a caught panic.
pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<&str>().copied();
    text.or_else(|| payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message")
}

/// Runs a host's future, and turns a panic in it into an error.
pub(crate) async fn contain<T>(
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|panic| Err(format!("panicked: {}", panic_message(&*panic)).into()))
}
