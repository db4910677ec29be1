//! Opens the client's WebSocket as the client would, but with Nagle's algorithm off. With it on, a
//! reply waits until the server has acknowledged the receipt that was written just before.

use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_websockets::{ClientBuilder, Connector};
use ureq::http::{HeaderValue, Uri, header::ORIGIN};
use whatsapp_rust::{
    anyhow::{Context, Result},
    async_channel::Receiver,
    transport::{Transport, TransportEvent, default_tls_connector, from_websocket},
    wacore::net::WHATSAPP_WEB_ORIGIN,
};

pub(super) async fn open(url: &str) -> Result<(Arc<dyn Transport>, Receiver<TransportEvent>)> {
    let uri: Uri = url.parse()?;
    let host = uri.host().context("the socket's URL has no host")?;
    let (security, usual_port) = match uri.scheme_str() {
        Some("ws") => (Connector::Plain, 80),
        _ => (default_tls_connector(), 443),
    };
    let stream = TcpStream::connect((host, uri.port_u16().unwrap_or(usual_port))).await?;
    stream.set_nodelay(true)?;
    let stream = security.wrap(host, stream).await?;
    let origin = HeaderValue::from_static(WHATSAPP_WEB_ORIGIN);
    let request = ClientBuilder::from_uri(uri).add_header(ORIGIN, origin)?;
    Ok(from_websocket(request.connect_on(stream).await?.0))
}
