//! The host's handle on a channel that is running.

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::RwLock;

use crate::{
    AccountId, Channel, Config, Session, SessionKey,
    admin::Admin,
    whatsapp::{
        AccountHealth, ChannelError,
        engine::{Engine, STOP_DEADLINE},
    },
};

/// A channel runs at most once at a time.
pub(super) enum Slot {
    Idle(Arc<Config>),
    Running(Arc<Engine>),
}

impl Slot {
    pub(super) fn config(&self) -> Arc<Config> {
        match self {
            Self::Idle(config) => Arc::clone(config),
            Self::Running(engine) => engine.shared.config(),
        }
    }
}

/// A running channel. Call [`stop`](Self::stop) to let it finish the work in hand.
///
/// Dropping it cuts that work short, as a crash would. Nothing stored is lost either way.
///
/// ```
/// use wa_channel::{BoxError, Config, Running};
///
/// async fn serve(running: Running) -> Result<(), BoxError> {
///     running.session("session:standup".parse()?).send("+15550000002", "Any news?").await?;
///     running.reload(Config::from_path("openclaw.json")?).await?;
///     tokio::signal::ctrl_c().await?;
///     running.stop().await;
///     Ok(())
/// }
/// ```
#[must_use = "dropping it stops the channel"]
pub struct Running {
    /// Sessions and turns hold this weakly, so they stop working when it goes.
    channel: Arc<dyn Channel>,
    engine: Arc<Engine>,
    slot: Arc<RwLock<Slot>>,
}

impl Running {
    pub(super) fn new(
        channel: Arc<dyn Channel>,
        engine: Arc<Engine>,
        slot: Arc<RwLock<Slot>>,
    ) -> Self {
        Self { channel, engine, slot }
    }

    /// A handle for host code to send as `key`.
    #[must_use]
    pub fn session(&self, key: SessionKey) -> Session {
        Session::new(&self.channel, key)
    }

    /// The operator's view of this channel's state.
    #[must_use]
    pub fn admin(&self) -> Admin {
        Admin::of_running(&self.engine)
    }

    /// How each account is doing, including those that have stopped or could not start.
    #[must_use]
    pub fn health(&self) -> Vec<AccountHealth> {
        self.engine.health()
    }

    /// Starts an account that is not running: a new one, or one that has been linked again.
    ///
    /// # Errors
    /// If it is disabled, locked or has no transport, or its first connect fails for good.
    pub async fn start_account(&self, account: &AccountId) -> Result<(), ChannelError> {
        self.engine.start_account(account).await
    }

    /// Stops one account as [`stop`](Self::stop) does all of them.
    pub async fn stop_account(&self, account: &AccountId) {
        self.engine.stop_account(account, STOP_DEADLINE).await;
    }

    /// Puts a new config in force for all that arrives or is sent from now on.
    ///
    /// Connections and queued work are kept. An account that the config adds starts, one that it
    /// removes or disables stops, and one whose `authDir` changed does both.
    ///
    /// # Errors
    /// If the config is not valid for a running account. The old one then stays in force.
    pub async fn reload(&self, config: Config) -> Result<(), ChannelError> {
        self.engine.reload(config).await
    }

    /// As [`stop_within`](Self::stop_within) 30 seconds.
    pub async fn stop(self) {
        self.stop_within(STOP_DEADLINE).await;
    }

    /// Starts no more turns, lets running turns and queued sends finish for up to `deadline`, and
    /// disconnects. What did not finish is taken up at the next start.
    pub async fn stop_within(self, deadline: Duration) {
        self.engine.stop(deadline).await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.engine.abort();
        *self.slot.write() = Slot::Idle(self.engine.shared.config());
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Running").finish_non_exhaustive()
    }
}
