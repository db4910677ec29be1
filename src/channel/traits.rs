//! The two sides: a channel that makes turns, and an agent that takes them.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::{ActionRequest, Download, MediaError, Turn};
use crate::{
    AccountId, BoxError,
    actions::{MessageAction, SendError, Sent},
    message::Media,
};

/// A place where people talk to agents. `WhatsAppChannel` is the one that ships.
///
/// ```no_run
/// use std::sync::Arc;
/// use wa_channel::{BoxError, Channel, Turn};
///
/// async fn serve(channel: Arc<dyn Channel>) -> Result<(), BoxError> {
///     let echo = async |turn: Turn| {
///         turn.reply(turn.body()).await?;
///         Ok(())
///     };
///     let until_ctrl_c = async { drop(tokio::signal::ctrl_c().await) };
///     channel.run(Arc::new(echo), Box::pin(until_ctrl_c)).await
/// }
/// ```
#[async_trait]
pub trait Channel: Send + Sync {
    /// Its name in hook contexts, such as `whatsapp`.
    fn id(&self) -> &str;

    /// The actions that are open on an account, for a model's tool list.
    fn actions(&self, account: &AccountId) -> Vec<Arc<dyn MessageAction>>;

    /// Gives turns to `agent` until `stop` completes, then finishes the work in hand.
    async fn run(
        &self,
        agent: Arc<dyn Agent>,
        stop: BoxFuture<'static, ()>,
    ) -> Result<(), BoxError>;

    /// Performs an action while the channel runs.
    async fn perform(&self, request: ActionRequest) -> Result<Sent, SendError>;

    /// Starts fetching an attachment that arrived on `account`.
    async fn download(&self, account: &AccountId, media: &Media) -> Result<Download, MediaError> {
        let _ = (account, media);
        Err(MediaError::Unavailable)
    }
}

/// Takes turns. Any async closure from [`Turn`] to `Result<(), BoxError>` is one.
///
/// Each turn runs a clone of the closure, so keep state that must last in an `Arc`.
///
/// ```
/// use wa_channel::{Agent, BoxError, Turn, async_trait};
///
/// struct Greeter {
///     greeting: String,
/// }
///
/// #[async_trait]
/// impl Agent for Greeter {
///     async fn take_turn(&self, turn: Turn) -> Result<(), BoxError> {
///         turn.reply(&self.greeting).await?;
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
pub trait Agent: Send + Sync {
    /// Takes one turn. An error or a panic goes to the host, never into the chat.
    async fn take_turn(&self, turn: Turn) -> Result<(), BoxError>;
}

#[async_trait]
impl<F, T> Agent for F
where
    F: AsyncFn(Turn) -> Result<(), BoxError> + FnOnce(Turn) -> T + Clone + Send + Sync,
    T: Future<Output = Result<(), BoxError>> + Send,
{
    async fn take_turn(&self, turn: Turn) -> Result<(), BoxError> {
        call_once(self.clone(), turn).await
    }
}

/// Picks `FnOnce`, whose future is known to be `Send`, over `AsyncFn`, whose future is not.
pub(crate) fn call_once<A, T>(function: impl FnOnce(A) -> T, argument: A) -> T {
    function(argument)
}
