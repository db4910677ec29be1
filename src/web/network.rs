//! The client's WebSocket and HTTP.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use whatsapp_rust::{
    ClientBuilder, anyhow,
    async_channel::Receiver,
    bytes::Bytes,
    http::UreqHttpClient,
    transport::{Transport, TransportEvent, TransportFactory},
    wacore::net::WHATSAPP_WEB_WS_URL,
};

use super::{errors::retryable, link::Link, socket};

/// The client sets no limit, and a stalled transfer would keep its thread for ever.
const HTTP_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug)]
pub(super) enum Network {
    WhatsApp,
    #[cfg(feature = "testing")]
    Loopback(u16),
}

impl Network {
    pub(super) fn attach(self, client: ClientBuilder, link: Arc<Link>) -> ClientBuilder {
        let http = ureq::Agent::config_builder().timeout_global(Some(HTTP_TIMEOUT));
        let (url, http) = match self {
            Self::WhatsApp => (WHATSAPP_WEB_WS_URL.into(), http),
            #[cfg(feature = "testing")]
            Self::Loopback(port) => (
                format!("ws://127.0.0.1:{port}/ws/chat"),
                http.proxy(None).max_redirects(0).middleware(ToLoopback(port)),
            ),
        };
        client
            .with_transport_factory(WatchedSockets { url, link })
            .with_http_client(UreqHttpClient::with_agent(http.build().into()))
    }
}

#[cfg(feature = "testing")]
struct ToLoopback(u16);

#[cfg(feature = "testing")]
impl ureq::middleware::Middleware for ToLoopback {
    fn handle(
        &self,
        mut request: ureq::http::Request<ureq::SendBody<'_>>,
        next: ureq::middleware::MiddlewareNext<'_>,
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let uri = format!("http://127.0.0.1:{}{path}", self.0).parse();
        *request.uri_mut() = uri.map_err(ureq::http::Error::from)?;
        next.handle(request)
    }
}

/// The client has no event for a failed attempt, or for a socket that it closes itself.
struct WatchedSockets {
    url: String,
    link: Arc<Link>,
}

#[async_trait]
impl TransportFactory for WatchedSockets {
    async fn create_transport(
        &self,
    ) -> anyhow::Result<(Arc<dyn Transport>, Receiver<TransportEvent>)> {
        let failed = |error: &_| self.link.note_lost(retryable(format!("cannot connect: {error}")));
        let (socket, events) = socket::open(&self.url).await.inspect_err(failed)?;
        let link = Mutex::new(Some(Arc::clone(&self.link)));
        Ok((Arc::new(WatchedSocket { socket, link }), events))
    }
}

struct WatchedSocket {
    socket: Arc<dyn Transport>,
    /// Taken by the first report, so that an old socket says nothing about its successor.
    link: Mutex<Option<Arc<Link>>>,
}

impl WatchedSocket {
    fn report(&self, detail: &str) {
        if let Some(link) = self.link.lock().take() {
            link.note_lost(retryable(detail));
        }
    }
}

#[async_trait]
impl Transport for WatchedSocket {
    async fn send(&self, data: Bytes) -> anyhow::Result<()> {
        self.socket.send(data).await
    }

    async fn disconnect(&self) {
        self.report("the connection closed");
        self.socket.disconnect().await;
    }
}

impl Drop for WatchedSocket {
    /// The client drops a socket unused when its other request at connect fails.
    fn drop(&mut self) {
        self.report("cannot fetch WhatsApp Web's version");
    }
}
