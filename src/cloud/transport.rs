//! One business number, as a transport.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use foldhash::HashMap;

use super::{
    SetupError, Webhook,
    content::message_id,
    errors::safe_to_repeat,
    graph::Graph,
    queues::Queues,
    requests::{self, Draft},
    wamid,
};
use crate::{
    Address, MessageId, TransportError,
    TransportErrorKind::{OutcomeUnknown, Permanent},
    whatsapp::transport::{
        ByteStream, Capabilities, Connection, Outgoing, Pacing, Payload, Rate, Signal,
        WhatsAppTransport,
    },
};

const API_URL: &str = "https://graph.facebook.com/v23.0";
/// One message in 6 seconds, and a burst of 45 that is borrowed from later.
const PER_CHAT: Rate = Rate { messages: 45, per: Duration::from_secs(45 * 6) };
/// What Meta allows a new business portfolio.
const FIRST_CONTACTS_PER_DAY: u32 = 250;

/// One business number on the Cloud API. It has no polls and no groups.
///
/// ```no_run
/// use wa_channel::cloud::{CloudTransport, Webhook};
/// use wa_channel::{WhatsAppChannel, store::MemoryStore};
///
/// let webhook = Webhook::builder("the app secret", "a verify token").build()?;
/// let number = |id| CloudTransport::builder(&webhook, id, "the-access-token").build();
/// let channel = WhatsAppChannel::builder()
///     .account_transport("sales".parse()?, number("106540352242922")?)
///     .account_transport("support".parse()?, number("106540352242923")?)
///     .store(MemoryStore::new())
///     .build()?;
/// # Ok::<(), wa_channel::BoxError>(())
/// ```
pub struct CloudTransport {
    graph: Graph,
    queues: Arc<Queues>,
    send_forms: HashMap<Address, Address>,
    messages_per_second: u32,
}

/// Builds a [`CloudTransport`].
#[must_use]
pub struct CloudTransportBuilder {
    queues: Arc<Queues>,
    phone_number_id: String,
    access_token: String,
    api_url: String,
    send_forms: HashMap<Address, Address>,
    messages_per_second: u32,
}

impl CloudTransport {
    /// A number that receives through `webhook`. `phone_number_id` is Meta's id for it.
    pub fn builder(
        webhook: &Webhook,
        phone_number_id: impl Into<String>,
        access_token: impl Into<String>,
    ) -> CloudTransportBuilder {
        CloudTransportBuilder {
            queues: Arc::clone(&webhook.queues),
            phone_number_id: phone_number_id.into(),
            access_token: access_token.into(),
            api_url: API_URL.into(),
            send_forms: HashMap::default(),
            messages_per_second: 80,
        }
    }
}

impl CloudTransportBuilder {
    /// The Graph API's root with its version. `https://graph.facebook.com/v23.0` unless set.
    pub fn api_url(self, url: impl Into<String>) -> Self {
        Self { api_url: url.into(), ..self }
    }

    /// Addresses what is meant for `chat`, in any national spelling, to `form`.
    ///
    /// Meta's test numbers write only to a number as it was registered with them, which in Brazil,
    /// Mexico and Argentina may not be the form in which its messages arrive.
    pub fn send_form(mut self, chat: &Address, form: Address) -> Self {
        self.send_forms.insert(chat.canonical(), form);
        self
    }

    /// The number's throughput. 80 unless set; a number that is also in the Business app has 20.
    pub fn messages_per_second(self, messages_per_second: u32) -> Self {
        Self { messages_per_second, ..self }
    }

    /// Makes the transport. It reads the system's root certificates, and connects to nobody.
    ///
    /// # Errors
    /// If the id or the token is malformed, or the API's URL would expose the token.
    pub fn build(self) -> Result<CloudTransport, SetupError> {
        Ok(CloudTransport {
            graph: Graph::new(
                &self.api_url,
                self.phone_number_id.trim(),
                self.access_token.trim(),
            )?,
            queues: self.queues,
            send_forms: self.send_forms,
            messages_per_second: self.messages_per_second,
        })
    }
}

#[async_trait]
impl WhatsAppTransport for CloudTransport {
    /// Calls nobody, so that messages are received even while the Graph API is down.
    async fn connect(&self) -> Result<Connection, TransportError> {
        tokio::runtime::Handle::try_current()
            .map_err(|_| TransportError::new(Permanent, "the Cloud API needs a tokio runtime"))?;
        self.queues.connect(&self.graph.phone_number_id)
    }

    async fn send(&self, message: Outgoing) -> Result<MessageId, TransportError> {
        let to = self.send_forms.get(&message.chat.canonical()).unwrap_or(&message.chat);
        let draft = Draft::new(to, message.quote.as_ref())?;
        self.graph.check_not_throttled()?;
        let body = match &message.payload {
            Payload::Text(text) => draft.text(text),
            Payload::Media(media) => draft.media(media, &self.graph.upload(media).await?),
            Payload::Reaction { target, emoji } => draft.reaction(&target.id, emoji),
            Payload::Template(template) => draft.template(template),
            Payload::Poll(_) => return Err(TransportError::unsupported("polls")),
        };
        let answer = self.graph.post_message(&body).await?;
        message_id(&answer["messages"][0]["id"])
            .ok_or_else(|| TransportError::new(OutcomeUnknown, "Meta's answer has no message id"))
    }

    fn capabilities(&self) -> Capabilities {
        let per_account = Rate { messages: self.messages_per_second, per: Duration::from_secs(1) };
        Capabilities::builder()
            .receives_anywhere(true)
            .media(true)
            .reactions(true)
            .templates(true)
            .typing(true)
            .typing_marks_read(true)
            .read_receipts(true)
            .max_text(4096)
            .pacing(Pacing {
                per_chat: Some(PER_CHAT),
                per_account: Some(per_account),
                first_contacts_per_day: Some(FIRST_CONTACTS_PER_DAY),
            })
            .build()
    }

    fn id_token(&self, id: &MessageId) -> Option<MessageId> {
        wamid::token(id)
    }

    async fn signal(&self, signal: Signal) -> Result<(), TransportError> {
        let body = match signal {
            Signal::Read { message, .. } => requests::read_receipt(&message.id),
            Signal::Typing { answering, .. } => requests::typing(&answering),
            // There is no call for it: the indicator ends with the reply, or after 25 seconds.
            Signal::StoppedTyping { .. } => return Ok(()),
        };
        self.graph.check_not_throttled()?;
        self.graph.post_message(&body).await.map(drop)
    }

    async fn download(&self, handle: &str) -> Result<ByteStream, TransportError> {
        self.graph.download(handle).await.map_err(safe_to_repeat)
    }
}

impl fmt::Debug for CloudTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CloudTransport").finish_non_exhaustive()
    }
}

impl fmt::Debug for CloudTransportBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CloudTransportBuilder").finish_non_exhaustive()
    }
}
