//! Sorts the client's errors and the server's codes by what the channel should do next.

use std::{error::Error, fmt::Display, time::Duration};

use whatsapp_rust::{
    ClientError, ErrorChainExt, IqError, SendError,
    types::events::{ConnectFailureReason, Event},
    wacore_binary::Node,
};

use crate::{
    TransportError,
    TransportErrorKind::{
        Banned, LoggedOut, OutcomeUnknown, Permanent, Replaced, Restricted, Retryable,
    },
};

/// The wait after "too many requests", if the server names none.
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(60);

pub(super) fn retryable(detail: impl Display) -> TransportError {
    TransportError::new(Retryable, detail)
}

pub(super) fn unknown(detail: impl Display) -> TransportError {
    TransportError::new(OutcomeUnknown, detail)
}

pub(super) fn permanent(detail: impl Display) -> TransportError {
    TransportError::new(Permanent, detail)
}

pub(super) fn not_connected() -> TransportError {
    retryable("the device is not connected")
}

pub(super) fn unlinked() -> TransportError {
    TransportError::new(LoggedOut, "the device was unlinked: start the account to link it again")
}

/// The server refused one message or query. Even 401 says nothing about the link here.
pub(super) fn refusal(code: u16) -> TransportError {
    let detail = format!("the server refused with code {code}");
    match code {
        463 => TransportError::new(Restricted, detail),
        429 => retryable(detail).retry_after(RATE_LIMIT_PAUSE),
        408 | 500..=599 => retryable(detail),
        _ => permanent(detail),
    }
}

/// A failure that came before any message could have left.
pub(super) fn of_query(error: &(dyn Error + 'static)) -> TransportError {
    if let Some(rejection) = error.server_rejection() {
        let refusal = refusal(rejection.code);
        let asked = rejection.backoff.map(|seconds| Duration::from_secs(seconds.into()));
        return TransportError { retry_after: asked.or(refusal.retry_after), ..refusal };
    }
    let socket_failed = ErrorChainExt::sources(error).any(|cause| {
        matches!(cause.downcast_ref(), Some(IqError::Socket(_) | IqError::EncryptSend(_)))
    });
    let is_passing = socket_failed
        || error.is_transport_unavailable()
        || error.is_timeout()
        || error.store_failure().is_some();
    if is_passing { retryable(error) } else { permanent(error) }
}

pub(super) fn of_send(error: &SendError) -> TransportError {
    match error {
        // A write that fails may still have got through.
        SendError::Client(ClientError::EncryptSend(_) | ClientError::Socket(_)) => unknown(error),
        SendError::NotLoggedIn => not_connected(),
        _ => of_query(error),
    }
}

/// The client's own text is left out, since it can hold a URL with a token.
pub(super) fn of_transfer(error: &(dyn Error + 'static)) -> TransportError {
    match error.http_status() {
        Some(status @ (401 | 403 | 408 | 429 | 500..)) => {
            retryable(format!("the media server answered {status}"))
        }
        Some(status) => permanent(format!("the media server answered {status}")),
        None if error.server_rejection().is_some() => of_query(error),
        None => retryable("the file could not be transferred whole"),
    }
}

/// Why the account has to stop, if `event` says that it does.
pub(super) fn fatal(event: &Event) -> Option<TransportError> {
    use ConnectFailureReason::{AccountLocked, TempBanned};
    let banned = || TransportError::new(Banned, "WhatsApp has banned or locked the number");
    let replaced =
        || TransportError::new(Replaced, "another client connected with the same credentials");
    Some(match event {
        Event::LoggedOut(logout) if logout.reason == AccountLocked => banned(),
        Event::LoggedOut(logout) if logout.raw.as_ref().is_some_and(is_mere_conflict) => replaced(),
        Event::LoggedOut(_) => unlinked(),
        Event::TemporaryBan(ban) => {
            TransportError { retry_after: ban.expire.to_std().ok(), ..banned() }
        }
        Event::ConnectFailure(failure) if failure.reason == TempBanned => banned(),
        Event::ConnectFailure(failure) if !failure.reason.should_reconnect() => {
            permanent(format!("the server refused the login: {:?}", failure.reason))
        }
        Event::StreamReplaced(_) => replaced(),
        Event::ClientOutdated(_) => permanent("WhatsApp no longer takes this client: upgrade"),
        Event::PairError(failure) => permanent(format!("linking failed: {}", failure.error)),
        Event::PairingCodeError(failure) => {
            permanent(format!("linking by phone code failed: {}", failure.error))
        }
        Event::PairPasskeyRequest(_) => permanent("linking with a passkey is not supported"),
        Event::PairingQrCodesExhausted(codes) if codes.disconnected => linking_expired(),
        _ => return None,
    })
}

/// The client takes every conflict that it does not know for a logout, which would cost the
/// credentials. If it was one, the next login says so.
fn is_mere_conflict(stanza: &Node) -> bool {
    let has = |node: &Node, name, values: &[&str]| {
        node.attrs.get(name).is_some_and(|value| values.contains(&&*value.as_str()))
    };
    let conflict = stanza.get_optional_child("conflict");
    conflict.is_some_and(|conflict| !has(conflict, "type", &["device_removed"]))
        && !has(stanza, "code", &["401", "516"])
}

pub(super) fn linking_expired() -> TransportError {
    permanent("the device was not linked in time: start the account to get a new code")
}
