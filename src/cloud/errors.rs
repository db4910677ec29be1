//! Meta's errors, sorted by what to do next.

use std::{fmt, time::Duration};

use http::StatusCode;
use serde_json::Value;

use super::content::filled;
use crate::{
    TransportError,
    TransportErrorKind::{
        self, Banned, LoggedOut, OutcomeUnknown, Permanent, Restricted, Retryable, WindowClosed,
    },
    message::clip,
};

const MAX_DETAIL_CHARS: usize = 500;

/// A setting that is missing or unsafe. Its text never quotes the setting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// Without an app secret, anybody could post messages to the webhook.
    #[error("the app secret is empty")]
    AppSecret,
    /// The verify token is empty.
    #[error("the verify token is empty")]
    VerifyToken,
    /// The access token cannot be sent in a header.
    #[error("the access token is empty, or is not printable ASCII")]
    AccessToken,
    /// This is Meta's id for the number, not the number itself.
    #[error("a phone number id is all digits")]
    PhoneNumberId,
    /// The API's URL would expose the access token, or is no plain URL.
    #[error("the API's URL must be https, or http on loopback, with no user, query or fragment")]
    ApiUrl,
    /// The HTTP client could not be made, perhaps because the system has no root certificates.
    #[error("the HTTP client could not be set up: {0}")]
    Client(String),
}

/// An error object, from a response, a `failed` status or a webhook's `errors`.
pub(super) struct GraphError {
    code: Option<u64>,
    text: String,
}

impl GraphError {
    pub(super) fn read(error: &Value) -> Self {
        let summary = filled(&error["message"]).or_else(|| filled(&error["title"]));
        let parts = summary.into_iter().chain(filled(&error["error_data"]["details"]));
        Self { code: error["code"].as_u64(), text: parts.collect::<Vec<_>>().join(": ") }
    }

    /// Meta quotes a token that it cannot parse.
    pub(super) fn without(self, token: &str) -> Self {
        Self { text: self.text.replace(token, "<token>"), ..self }
    }

    /// Whether it asks the whole number to slow down, rather than one chat.
    pub(super) fn throttles_the_number(&self, status: StatusCode) -> bool {
        self.code.map_or(status == StatusCode::TOO_MANY_REQUESTS, |code| {
            matches!(code, 4 | 80007 | 130429)
        })
    }

    /// The error for a request that was answered with `status`.
    pub(super) fn into_answer(self, status: StatusCode) -> TransportError {
        let kind = self.kind().unwrap_or(match status {
            StatusCode::TOO_MANY_REQUESTS => Retryable,
            StatusCode::REQUEST_TIMEOUT => OutcomeUnknown,
            _ if status.is_client_error() || status.is_redirection() => Permanent,
            // A gateway may fail after it has passed the request on.
            _ => OutcomeUnknown,
        });
        let detail = format!("{self} (HTTP {})", status.as_u16());
        TransportError { retry_after: self.wait(), ..TransportError::new(kind, detail) }
    }

    /// The error for a `failed` status, which leaves no doubt about the outcome.
    pub(super) fn into_failure(self) -> TransportError {
        let error = TransportError::new(self.kind().unwrap_or(Permanent), &self);
        TransportError { retry_after: self.wait(), ..safe_to_repeat(error) }
    }

    /// `None` leaves it to the HTTP status. Bad requests and unreachable people are among those.
    fn kind(&self) -> Option<TransportErrorKind> {
        Some(match self.code? {
            4 | 80007 | 130429 | 131056 | 131016 | 131057 => Retryable,
            // Meta's own faults, which do not say how far the request got.
            1 | 2 | 131000 => OutcomeUnknown,
            0 | 3 | 10 | 190 | 200..=299 | 131005 => LoggedOut,
            368 | 131031 => Banned,
            131042 | 131048 | 131064 => Restricted,
            131047 => WindowClosed,
            _ => return None,
        })
    }

    fn wait(&self) -> Option<Duration> {
        Some(Duration::from_secs(match self.code? {
            130429 => 1,
            131056 => 6,
            4 | 80007 | 131057 => 60,
            _ => return None,
        }))
    }
}

impl fmt::Display for GraphError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Meta reported an error")?;
        if let Some(code) = self.code {
            write!(f, ", code {code}")?;
        }
        match clip(&self.text, MAX_DETAIL_CHARS) {
            "" => Ok(()),
            text => write!(f, ": {text}"),
        }
    }
}

/// Only a failure to connect proves that nothing left.
pub(super) fn no_answer(error: reqwest::Error) -> TransportError {
    let kind = if error.is_connect() { Retryable } else { OutcomeUnknown };
    TransportError::new(kind, describe(error))
}

pub(super) fn describe(error: reqwest::Error) -> String {
    // A media URL is signed, and has no place in an error.
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// For a step that cannot have delivered a message, whatever became of it.
pub(super) fn safe_to_repeat(error: TransportError) -> TransportError {
    let kind = if error.kind == OutcomeUnknown { Retryable } else { error.kind };
    TransportError { kind, ..error }
}
