//! The WhatsApp channel, whether or not it is running.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::RwLock;

use super::running::{Running, Slot};
use crate::{
    AccountId, Agent, BoxError, Channel, Config, MessageAction, SendError, Sent,
    channel::{ActionRequest, Download, MediaError},
    message::Media,
    runtime::{Spawner, ambient_spawner},
    whatsapp::{
        CHANNEL_ID, ChannelError,
        engine::{self, Engine, Parts, Shared, Transports},
    },
};

/// Connects agents to one or more WhatsApp accounts. Clones are the same channel.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), wa_channel::BoxError> {
/// use wa_channel::{Turn, WhatsAppChannel, store::MemoryStore};
/// # let my_socket = wa_channel::sim::SimulatedTransport::new();
///
/// let channel = WhatsAppChannel::builder()
///     .config(r#"{ channels: { whatsapp: { allowFrom: ["+15550000002"] } } }"#.parse()?)
///     .transport(my_socket)
///     .store(MemoryStore::new())
///     .build()?;
///
/// let running = channel.start(async |turn: Turn| {
///     turn.reply(format!("You said: {}", turn.body())).await?;
///     Ok(())
/// }).await?;
///
/// running.session("session:standup".parse()?).send("+15550000002", "What did you ship?").await?;
/// running.stop().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct WhatsAppChannel {
    blueprint: Arc<Blueprint>,
    slot: Arc<RwLock<Slot>>,
}

pub(super) struct Blueprint {
    pub(super) parts: Parts,
    pub(super) transports: Transports,
    pub(super) spawner: Option<Arc<dyn Spawner>>,
    pub(super) actions: Vec<Arc<dyn MessageAction>>,
}

impl WhatsAppChannel {
    pub(super) fn new(blueprint: Blueprint, config: Config) -> Self {
        Self {
            blueprint: Arc::new(blueprint),
            slot: Arc::new(RwLock::new(Slot::Idle(config.into()))),
        }
    }

    /// Starts the accounts, runs what an earlier process left unfinished, and gives turns to `agent`.
    ///
    /// It returns once each account has tried to connect. One that could not keeps trying.
    ///
    /// # Errors
    /// If no account could start. If only some could not, each gives an `account.failed` note.
    pub async fn start(&self, agent: impl Agent + 'static) -> Result<Running, ChannelError> {
        self.start_with(Arc::new(agent)).await
    }

    async fn start_with(&self, agent: Arc<dyn Agent>) -> Result<Running, ChannelError> {
        let Blueprint { parts, transports, spawner, .. } = &*self.blueprint;
        let spawner = spawner.clone().or_else(ambient_spawner).ok_or_else(|| {
            ChannelError::Setup(
                "start the channel on a tokio runtime, or give it a `spawner`".into(),
            )
        })?;
        let channel: Arc<dyn Channel> = Arc::new(self.clone());
        let engine = {
            let mut slot = self.slot.write();
            let Slot::Idle(config) = &*slot else { return Err(ChannelError::AlreadyRunning) };
            let shared = Shared::new(
                parts.clone(),
                Arc::clone(config),
                spawner,
                agent,
                Arc::downgrade(&channel),
            );
            let engine = Arc::new(Engine::new(shared, transports.clone()));
            *slot = Slot::Running(Arc::clone(&engine));
            engine
        };
        let running = Running::new(channel, Arc::clone(&engine), Arc::clone(&self.slot));
        engine.start().await?;
        #[cfg(unix)]
        serve_admin(&engine, running.admin()).await;
        Ok(running)
    }

    fn engine(&self) -> Option<Arc<Engine>> {
        match &*self.slot.read() {
            Slot::Running(engine) => Some(Arc::clone(engine)),
            Slot::Idle(_) => None,
        }
    }
}

/// A channel that cannot serve its socket still serves its users, so a failure is only a note.
#[cfg(unix)]
async fn serve_admin(engine: &Engine, admin: crate::admin::Admin) {
    use crate::{admin::AdminSocket, hooks::NoteCode};

    let Some(dir) = engine.shared.parts.state.directory().map(std::path::PathBuf::from) else {
        return;
    };
    match crate::runtime::unblock(&*engine.shared.spawner, || AdminSocket::bind(dir))
        .await
        .flatten()
    {
        Ok(socket) => engine.spawn(socket.serve(admin, std::future::pending::<()>())),
        Err(error) => engine.note(NoteCode::AdminFailed, &error).await,
    }
}

#[async_trait]
impl Channel for WhatsAppChannel {
    fn id(&self) -> &str {
        CHANNEL_ID
    }

    fn actions(&self, account: &AccountId) -> Vec<Arc<dyn MessageAction>> {
        let settings = self.slot.read().config().settings(account);
        let open =
            self.blueprint.actions.iter().filter(|action| action.is_enabled(&settings.actions));
        open.cloned().collect()
    }

    async fn run(
        &self,
        agent: Arc<dyn Agent>,
        stop: BoxFuture<'static, ()>,
    ) -> Result<(), BoxError> {
        let running = self.start_with(agent).await?;
        stop.await;
        running.stop().await;
        Ok(())
    }

    async fn perform(&self, request: ActionRequest) -> Result<Sent, SendError> {
        self.engine().ok_or(SendError::NotRunning)?.perform(request).await
    }

    async fn download(&self, account: &AccountId, media: &Media) -> Result<Download, MediaError> {
        let account = self.engine().and_then(|engine| engine.account(account));
        engine::download(&*account.ok_or(MediaError::NotRunning)?, media).await
    }
}

impl fmt::Debug for WhatsAppChannel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WhatsAppChannel").finish_non_exhaustive()
    }
}
