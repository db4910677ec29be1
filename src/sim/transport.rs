//! A transport whose far end is the test.

use std::{
    collections::VecDeque,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use foldhash::HashMap;
use futures::{StreamExt, channel::mpsc, stream};
use parking_lot::Mutex;

use crate::{
    Address, MessageId, Peer, TransportError, TransportErrorKind,
    whatsapp::transport::{
        Ack, ByteStream, Capabilities, Connection, InboundMessage, Outgoing, Pacing, Signal,
        TransportEvent, WhatsAppTransport,
    },
};

/// A transport that supports everything, needs no pacing, and numbers its sends `OUT1`, `OUT2`, ….
///
/// Like the real server, it delivers again on each connect whatever has not been acknowledged.
/// Clones are the same transport.
#[derive(Clone)]
pub struct SimulatedTransport {
    server: Arc<Mutex<Server>>,
    sends_numbered: Arc<AtomicU64>,
}

/// Something that the channel did on a [`SimulatedTransport`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WireEvent {
    /// It connected.
    Connected,
    /// The server took a message, whose `id` is set. A repeat under the same id shows again.
    Sent(Outgoing),
    /// It sent a signal.
    Signal(Signal),
    /// It acknowledged a message.
    Acked(MessageId),
}

/// What becomes of one send on a [`SimulatedTransport`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SendFault {
    /// It goes through, so that a later one can fail.
    None,
    /// The server does not take it.
    Refuse(TransportError),
    /// The server takes it, and the answer is lost.
    LoseAnswer,
    /// The server takes it, and the call never returns.
    Hang,
}

type Observer = Arc<dyn Fn(WireEvent) + Send + Sync>;

struct Server {
    me: Option<Peer>,
    capabilities: Capabilities,
    takes_our_ids: bool,
    link: Option<mpsc::UnboundedSender<Result<TransportEvent, TransportError>>>,
    bursts_made: u64,
    unacknowledged: std::collections::BTreeMap<u64, Vec<InboundMessage>>,
    connect_faults: VecDeque<TransportError>,
    send_faults: VecDeque<SendFault>,
    files: HashMap<String, Vec<u8>>,
    numbers: HashMap<Address, Option<Address>>,
    log: Vec<WireEvent>,
    observer: Option<Observer>,
}

impl SimulatedTransport {
    /// A transport with no number of its own.
    #[must_use]
    pub fn new() -> Self {
        Self::numbered_by(Arc::default())
    }

    pub(super) fn numbered_by(sends_numbered: Arc<AtomicU64>) -> Self {
        let capabilities =
            Capabilities::builder().media(true).reactions(true).polls(true).templates(true);
        let server = Server {
            me: None,
            capabilities: capabilities
                .typing(true)
                .read_receipts(true)
                .pacing(Pacing::NONE)
                .build(),
            takes_our_ids: true,
            link: None,
            bursts_made: 0,
            unacknowledged: Default::default(),
            connect_faults: VecDeque::new(),
            send_faults: VecDeque::new(),
            files: HashMap::default(),
            numbers: HashMap::default(),
            log: Vec::new(),
            observer: None,
        };
        Self { server: Arc::new(Mutex::new(server)), sends_numbered }
    }

    /// Sets the linked number.
    pub fn link_as(&self, me: impl Into<Peer>) {
        let me = me.into();
        self.server.lock().me = Some(me.clone());
        self.emit(TransportEvent::LinkedAs(me));
    }

    /// Replaces what it declares. The channel reads this when the account starts.
    pub fn set_capabilities(&self, capabilities: Capabilities) {
        self.server.lock().capabilities = capabilities;
    }

    /// Makes the server pick the ids, as the Cloud API does.
    pub fn assign_ids(&self) {
        self.server.lock().takes_our_ids = false;
    }

    /// Delivers messages as one burst, now or at the next connect.
    pub fn receive(&self, messages: impl IntoIterator<Item = InboundMessage>) {
        let messages: Vec<_> = messages.into_iter().collect();
        let mut server = self.server.lock();
        server.bursts_made += 1;
        let burst = server.bursts_made;
        self.deliver(&server, burst, messages.clone());
        server.unacknowledged.insert(burst, messages);
    }

    /// Gives the channel any other event, if it is connected.
    pub fn emit(&self, event: TransportEvent) {
        if let Some(link) = &self.server.lock().link {
            drop(link.unbounded_send(Ok(event)));
        }
    }

    /// Ends the connection with `cause`.
    pub fn disconnect(&self, cause: TransportError) {
        if let Some(link) = self.server.lock().link.take() {
            drop(link.unbounded_send(Err(cause)));
        }
    }

    /// Makes the coming connects fail, one for each error.
    pub fn fail_connects(&self, errors: impl IntoIterator<Item = TransportError>) {
        self.server.lock().connect_faults.extend(errors);
    }

    /// Sets what becomes of the coming sends, one for each fault.
    pub fn fail_sends(&self, faults: impl IntoIterator<Item = SendFault>) {
        self.server.lock().send_faults.extend(faults);
    }

    /// Puts a file on the server, for media that has this handle.
    pub fn host_file(&self, handle: impl Into<String>, bytes: impl Into<Vec<u8>>) {
        self.server.lock().files.insert(handle.into(), bytes.into());
    }

    /// Sets what a lookup of `number` finds. Any other number is found as it is.
    pub fn register_number(&self, number: Address, found: Option<Address>) {
        self.server.lock().numbers.insert(number, found);
    }

    /// Calls `observer` with each event as it happens, instead of keeping a [`log`](Self::log).
    pub fn observe(&self, observer: impl Fn(WireEvent) + Send + Sync + 'static) {
        self.server.lock().observer = Some(Arc::new(observer));
    }

    /// All that the channel has done, in order.
    #[must_use]
    pub fn log(&self) -> Vec<WireEvent> {
        self.server.lock().log.clone()
    }

    /// The messages that the server has taken, in order.
    #[must_use]
    pub fn sent(&self) -> Vec<Outgoing> {
        let server = self.server.lock();
        let sent = server.log.iter().filter_map(|event| match event {
            WireEvent::Sent(message) => Some(message.clone()),
            _ => None,
        });
        sent.collect()
    }

    fn deliver(&self, server: &Server, burst: u64, messages: Vec<InboundMessage>) {
        let Some(link) = &server.link else { return };
        let weak = Arc::downgrade(&self.server);
        let ack = Ack::new(move || {
            let Some(server) = weak.upgrade() else { return };
            let messages = server.lock().unacknowledged.remove(&burst).unwrap_or_default();
            messages.into_iter().for_each(|message| record(&server, WireEvent::Acked(message.id)));
        });
        for event in [TransportEvent::Messages(messages), TransportEvent::Ack(ack)] {
            drop(link.unbounded_send(Ok(event)));
        }
    }

    fn next_id(&self) -> Option<MessageId> {
        format!("OUT{}", self.sends_numbered.fetch_add(1, Relaxed) + 1).parse().ok()
    }

    fn check_connected(&self) -> Result<(), TransportError> {
        let connected = self.server.lock().link.as_ref().is_some_and(|link| !link.is_closed());
        let down = || TransportError::new(TransportErrorKind::Retryable, "not connected");
        connected.then_some(()).ok_or_else(down)
    }
}

fn record(server: &Mutex<Server>, event: WireEvent) {
    let mut server = server.lock();
    match server.observer.clone() {
        Some(observer) => {
            drop(server);
            observer(event);
        }
        None => server.log.push(event),
    }
}

#[async_trait]
impl WhatsAppTransport for SimulatedTransport {
    async fn connect(&self) -> Result<Connection, TransportError> {
        let (link, events) = mpsc::unbounded();
        let mut server = self.server.lock();
        server.connect_faults.pop_front().map_or(Ok(()), Err)?;
        server.link = Some(link);
        for (burst, messages) in &server.unacknowledged {
            self.deliver(&server, *burst, messages.clone());
        }
        let connection = Connection { me: server.me.clone(), ..Connection::new(events) };
        drop(server);
        record(&self.server, WireEvent::Connected);
        Ok(connection)
    }

    async fn send(&self, mut message: Outgoing) -> Result<MessageId, TransportError> {
        self.check_connected()?;
        if let Some(feature) = self.capabilities().lacks(&message.payload) {
            return Err(TransportError::unsupported(feature));
        }
        let fault = self.server.lock().send_faults.pop_front().unwrap_or(SendFault::None);
        if let SendFault::Refuse(error) = fault {
            return Err(error);
        }
        message.id = message.id.or_else(|| self.next_id());
        let id = message.id.clone();
        record(&self.server, WireEvent::Sent(message));
        if matches!(fault, SendFault::Hang) {
            std::future::pending::<()>().await;
        }
        let lost =
            || TransportError::new(TransportErrorKind::OutcomeUnknown, "the answer was lost");
        id.filter(|_| matches!(fault, SendFault::None)).ok_or_else(lost)
    }

    fn capabilities(&self) -> Capabilities {
        self.server.lock().capabilities
    }

    fn new_message_id(&self) -> Option<MessageId> {
        self.server.lock().takes_our_ids.then(|| self.next_id())?
    }

    async fn signal(&self, signal: Signal) -> Result<(), TransportError> {
        self.check_connected()?;
        let Capabilities { read_receipts, typing, .. } = self.capabilities();
        if !if matches!(signal, Signal::Read { .. }) { read_receipts } else { typing } {
            return Err(TransportError::unsupported("such signal"));
        }
        record(&self.server, WireEvent::Signal(signal));
        Ok(())
    }

    async fn download(&self, handle: &str) -> Result<ByteStream, TransportError> {
        let server = self.server.lock();
        let gone = || TransportError::new(TransportErrorKind::Permanent, "the file is gone");
        let file = server.files.get(handle).ok_or_else(gone)?;
        let chunks: Vec<_> = file.chunks(64 << 10).map(|chunk| Ok(chunk.to_vec())).collect();
        Ok(stream::iter(chunks).boxed())
    }

    async fn look_up(&self, number: &Address) -> Result<Option<Address>, TransportError> {
        self.check_connected()?;
        Ok(self.server.lock().numbers.get(number).cloned().unwrap_or_else(|| Some(number.clone())))
    }
}

impl Default for SimulatedTransport {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for SimulatedTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimulatedTransport").finish_non_exhaustive()
    }
}
