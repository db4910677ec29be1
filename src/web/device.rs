//! The transport.

use std::{fmt, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::time::timeout;
use whatsapp_rust::wacore::{request::RequestUtils, time::now_secs_u64};

use super::{
    Linking,
    credentials::Credentials,
    errors::{self, not_connected},
    media, names, outbound,
    run::Run,
};
use crate::{
    AccountId, Address, MessageId, TransportError, TransportErrorKind, WhatsAppTransport,
    hooks::LinkState,
    whatsapp::{
        SocketLock,
        transport::{ByteStream, Capabilities, Connection, Outgoing, Signal, TransportEvent},
    },
};

const LOG_OUT_TIMEOUT: Duration = Duration::from_secs(60);

/// The transport of one linked device. [`Linking::open`] makes it, and so does the channel after
/// [`linked_device`](crate::ChannelBuilder::linked_device).
pub struct LinkedDevice {
    linking: Linking,
    credentials: Credentials,
    run: Mutex<Option<Arc<Run>>>,
    _lock: Option<SocketLock>,
}

impl LinkedDevice {
    pub(super) fn new(
        linking: Linking,
        account: AccountId,
        auth_dir: &Path,
        lock: Option<SocketLock>,
    ) -> Self {
        let credentials = Credentials::new(account, auth_dir);
        Self { linking, credentials, run: Mutex::default(), _lock: lock }
    }

    /// Removes this device from the phone's list, then deletes its credentials. Stop the account
    /// first, so that the lock is free. A device that is not linked stays so.
    ///
    /// ```no_run
    /// # async fn run() -> Result<(), wa_channel::BoxError> {
    /// wa_channel::web::Linking::qr_code().open("auth").await?.log_out().await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// If the server refuses, or has not agreed within a minute. The credentials are then kept.
    pub async fn log_out(self) -> Result<(), TransportError> {
        let unlinked = timeout(LOG_OUT_TIMEOUT, self.unlink()).await;
        self.close().await;
        unlinked.unwrap_or_else(|_| Err(errors::unknown("the server did not confirm the logout")))
    }

    async fn unlink(&self) -> Result<(), TransportError> {
        if !self.credentials.are_linked().await? {
            return Ok(());
        }
        let mut events = self.connect().await?.events;
        loop {
            match events.next().await.ok_or_else(not_connected)? {
                Ok(TransportEvent::Link(LinkState::Connected)) => {
                    self.ready()?.remove_device().await?;
                }
                Ok(_) => {}
                Err(end) if end.kind == TransportErrorKind::LoggedOut => return Ok(()),
                Err(end) => return Err(end),
            }
        }
    }

    fn run(&self) -> Result<Arc<Run>, TransportError> {
        self.run.lock().clone().ok_or_else(not_connected)
    }

    fn ready(&self) -> Result<Arc<Run>, TransportError> {
        let run = self.run()?;
        run.check_ready().map(|()| run)
    }

    /// The backlog starts turns before the link is ready, and the channel holds back only sends.
    async fn once_ready(&self) -> Result<Arc<Run>, TransportError> {
        let is_settled =
            |state: &LinkState| matches!(state, LinkState::Connected | LinkState::Stopped(_));
        self.run()?.link.until(is_settled).await;
        self.ready()
    }
}

#[async_trait]
impl WhatsAppTransport for LinkedDevice {
    async fn connect(&self) -> Result<Connection, TransportError> {
        self.close().await;
        let (run, connection) = Run::start(&self.linking, &self.credentials).await?;
        *self.run.lock() = Some(run);
        Ok(connection)
    }

    async fn send(&self, message: Outgoing) -> Result<MessageId, TransportError> {
        let id = message.id.clone().or_else(|| self.new_message_id());
        let id = id.ok_or_else(|| errors::permanent("no message id could be made"))?;
        outbound::send(&*self.ready()?, &id, &message).await?;
        Ok(id)
    }

    fn capabilities(&self) -> Capabilities {
        let can = Capabilities::builder().media(true).reactions(true).polls(true);
        can.typing(true).read_receipts(true).build()
    }

    fn new_message_id(&self) -> Option<MessageId> {
        RequestUtils::message_id_at(None, now_secs_u64()).parse().ok()
    }

    async fn signal(&self, signal: Signal) -> Result<(), TransportError> {
        outbound::signal(&self.once_ready().await?.client, signal).await
    }

    async fn download(&self, handle: &str) -> Result<ByteStream, TransportError> {
        media::download(&self.once_ready().await?.client, handle).await
    }

    async fn look_up(&self, number: &Address) -> Result<Option<Address>, TransportError> {
        names::look_up(&self.ready()?.client, number).await
    }

    async fn close(&self) {
        let run = self.run.lock().take();
        if let Some(run) = run {
            run.stop().await;
        }
    }
}

impl Drop for LinkedDevice {
    /// A connection must not outlive the socket lock.
    fn drop(&mut self) {
        if let Some(run) = self.run.get_mut() {
            run.link.set(LinkState::Stopped(None));
        }
    }
}

impl fmt::Debug for LinkedDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LinkedDevice").finish_non_exhaustive()
    }
}
