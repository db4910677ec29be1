//! Keeps an account connected, and hands what arrives to intake.

use std::time::Duration;

use futures::{SinkExt, StreamExt, channel::mpsc};

use super::account::Account;
use crate::{
    TransportError, TransportErrorKind,
    error::contain,
    hooks::LinkState,
    runtime::{backoff, between},
    whatsapp::transport::{Connection, TransportEvent},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(120);
/// A connection that opens and drops again does not reset the backoff. One that lasts this long does.
const STABLE_AFTER: Duration = Duration::from_secs(60);
/// A server's "reconnect at once" is believed this many times between stable connections.
const PROMPT_RETRIES: u32 = 3;

pub(super) async fn connect(account: &Account) -> Result<Connection, TransportError> {
    let connecting = account.transport.connect();
    let mut connection =
        account.call_transport(CONNECT_TIMEOUT, TransportErrorKind::Retryable, connecting).await?;
    if let Some(me) = connection.me.take() {
        account.refresh_rules(Some(me));
    }
    Ok(connection)
}

/// Whether connecting again could help.
pub(super) fn is_passing(error: &TransportError) -> bool {
    use TransportErrorKind::{OutcomeUnknown, Restricted, Retryable};
    matches!(error.kind, Retryable | OutcomeUnknown | Restricted)
}

/// Runs one connection at a time, until the account has to stop for good.
pub(super) async fn supervise(
    account: &Account,
    mut attempt: Result<Connection, TransportError>,
    mut intake: mpsc::Sender<TransportEvent>,
) {
    let (mut failures, mut requests) = (0, 0);
    loop {
        let opened = account.clock().now();
        let cause = match attempt {
            Ok(connection) => {
                let ended =
                    contain(async { Ok(pump(account, connection, &mut intake).await) }).await;
                ended.unwrap_or_else(|panic| lost(format!("the transport {panic}")))
            }
            Err(error) => error,
        };
        if !is_passing(&cause) {
            return account.give_up(cause).await;
        }
        if between(opened, account.clock().now()) >= STABLE_AFTER {
            (failures, requests) = (0, 0);
        }
        failures += 1;
        requests += u32::from(cause.retry_after.is_some());
        let wait = match cause.retry_after {
            Some(asked) if requests <= PROMPT_RETRIES => asked,
            asked => backoff(failures, LONGEST_BACKOFF).max(asked.unwrap_or_default()),
        };
        account.set_link(LinkState::Reconnecting { cause, retry_in: Some(wait) }).await;
        account.clock().sleep(wait).await;
        // A send may have learnt that the account is banned or replaced.
        if account.status.read(|status| matches!(status.link, LinkState::Stopped(_))) {
            return;
        }
        attempt = connect(account).await;
    }
}

/// Returns why the connection ended. It is dropped with it, so its late events are never seen.
async fn pump(
    account: &Account,
    mut connection: Connection,
    intake: &mut mpsc::Sender<TransportEvent>,
) -> TransportError {
    account.set_link(connection.state).await;
    while let Some(event) = connection.events.next().await {
        match event {
            Err(cause) | Ok(TransportEvent::Link(LinkState::Stopped(Some(cause)))) => return cause,
            Ok(TransportEvent::Link(LinkState::Stopped(None))) => break,
            Ok(TransportEvent::Link(state)) => account.set_link(state).await,
            Ok(TransportEvent::LinkedAs(me)) => account.refresh_rules(Some(me)),
            Ok(event) => {
                if matches!(event, TransportEvent::Messages(_)) {
                    account.vitals.lock().last_inbound = Some(account.clock().now());
                }
                // Queued first and waited for after, so that a stop here cannot drop the event.
                if intake.start_send(event).is_err() || intake.flush().await.is_err() {
                    break;
                }
            }
        }
    }
    lost("the connection closed")
}

fn lost(detail: impl std::fmt::Display) -> TransportError {
    TransportError::new(TransportErrorKind::Retryable, detail)
}
