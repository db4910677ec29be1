//! The HTTP calls to the Graph API for one number. Nothing here retries or follows a redirect.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::RETRY_AFTER;
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, Response, multipart};
use serde_json::Value;

use super::{
    SetupError,
    content::filled,
    errors::{GraphError, describe, no_answer, safe_to_repeat},
    hosts::ApiUrl,
};
use crate::{
    TransportError,
    TransportErrorKind::{OutcomeUnknown, Permanent, Retryable},
    runtime::{SystemClock, within},
    whatsapp::transport::{ByteStream, OutgoingMedia},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(45);
/// With the call after it, an upload ends before the channel gives up on the send.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(240);
/// A send on a connection that the server has just closed is in doubt, so few are kept for long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub(super) struct Graph {
    client: Client,
    api: ApiUrl,
    pub(super) phone_number_id: String,
    token: String,
    throttled_until: Mutex<Instant>,
}

impl Graph {
    pub(super) fn new(api: &str, phone_number_id: &str, token: &str) -> Result<Self, SetupError> {
        if !is_made_of(phone_number_id, u8::is_ascii_digit) {
            return Err(SetupError::PhoneNumberId);
        }
        if !is_made_of(token, u8::is_ascii_graphic) {
            return Err(SetupError::AccessToken);
        }
        let api = ApiUrl::parse(api)?;
        Ok(Self {
            client: client(&api).map_err(|error| SetupError::Client(describe(error)))?,
            api,
            phone_number_id: phone_number_id.into(),
            token: token.into(),
            throttled_until: Mutex::new(Instant::now()),
        })
    }

    /// Fails while Meta has asked the whole number to wait, so that no chat prolongs the wait.
    pub(super) fn check_not_throttled(&self) -> Result<(), TransportError> {
        let wait = self.throttled_until.lock().saturating_duration_since(Instant::now());
        if wait.is_zero() {
            return Ok(());
        }
        Err(TransportError::new(Retryable, "Meta has asked the number to wait").retry_after(wait))
    }

    /// Posts a message or a read receipt.
    pub(super) async fn post_message(&self, body: &Value) -> Result<Value, TransportError> {
        let url = self.api.join(&[&self.phone_number_id, "messages"]);
        self.call(self.client.post(url).json(body).timeout(CALL_TIMEOUT)).await
    }

    /// Returns the file's id. Nobody sees a file until a message names it.
    pub(super) async fn upload(&self, media: &OutgoingMedia) -> Result<String, TransportError> {
        let file = multipart::Part::stream(Bytes::from_owner(Arc::clone(&media.bytes)))
            .file_name(media.file_name.clone().unwrap_or_else(|| "file".into()))
            .mime_str(&media.mime_type)
            .map_err(|_| TransportError::new(Permanent, "the attachment's type is no MIME type"))?;
        let form = multipart::Form::new()
            .text("messaging_product", "whatsapp")
            .text("type", media.mime_type.clone())
            .part("file", file);
        let url = self.api.join(&[&self.phone_number_id, "media"]);
        let request = self.client.post(url).multipart(form).timeout(UPLOAD_TIMEOUT);
        let answer = self.call(request).await.map_err(safe_to_repeat)?;
        filled(&answer["id"]).ok_or_else(|| TransportError::new(Retryable, "the upload got no id"))
    }

    pub(super) async fn download(&self, media_id: &str) -> Result<ByteStream, TransportError> {
        let refuse = |detail| TransportError::new(Permanent, detail);
        // Escaping would not do: `..` is not escaped, and the server may undo the rest.
        if !is_made_of(media_id, |byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)) {
            return Err(refuse("that is not a Cloud API media id"));
        }
        let mut url = self.api.join(&[media_id]);
        url.query_pairs_mut().append_pair("phone_number_id", &self.phone_number_id);
        let found = self.call(self.client.get(url).timeout(CALL_TIMEOUT)).await?;
        let url = found["url"].as_str().and_then(|url| self.api.media_url(url));
        let url = url.ok_or_else(|| refuse("the file is not on one of Meta's media hosts"))?;
        let file = unless_stalled(self.open(self.client.get(url))).await?;
        let chunks = stream::try_unfold(file, |mut file| async move {
            let next = async { file.chunk().await.map_err(no_answer).map_err(safe_to_repeat) };
            let chunk = unless_stalled(next).await?;
            Ok(chunk.map(|chunk| (chunk.into(), file)))
        });
        Ok(chunks.boxed())
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, TransportError> {
        let answer = read_json(self.open(request).await?).await;
        answer.ok_or_else(|| TransportError::new(OutcomeUnknown, "Meta's answer is unreadable"))
    }

    /// The one place where the token is added.
    async fn open(&self, request: RequestBuilder) -> Result<Response, TransportError> {
        let response = request.bearer_auth(&self.token).send().await.map_err(no_answer)?;
        if response.status().is_success() { Ok(response) } else { Err(self.error(response).await) }
    }

    async fn error(&self, response: Response) -> TransportError {
        let (status, asked) = (response.status(), retry_after(&response));
        let answer = read_json(response).await.unwrap_or_default();
        let reported = GraphError::read(&answer["error"]).without(&self.token);
        let is_throttled = reported.throttles_the_number(status);
        let mut error = reported.into_answer(status);
        error.retry_after = asked.or(error.retry_after);
        if let Some(wait) = error.retry_after.filter(|_| is_throttled) {
            let mut until = self.throttled_until.lock();
            *until = (Instant::now() + wait).max(*until);
        }
        tracing::debug!(status = status.as_u16(), kind = ?error.kind, "the Cloud API said no");
        error
    }
}

fn client(api: &ApiUrl) -> reqwest::Result<Client> {
    let client = Client::builder()
        .tls_backend_rustls()
        .user_agent(concat!("wa-channel/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT);
    // A proxy from the environment could read the token in a plain HTTP request.
    if api.is_loopback() { client.no_proxy() } else { client }.build()
}

async fn read_json(response: Response) -> Option<Value> {
    let body = Limited::new(reqwest::Body::from(response), MAX_ANSWER_BYTES).collect().await;
    serde_json::from_slice(&body.ok()?.to_bytes()).ok()
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_WAIT))
}

/// A download may take any time in all, as long as it moves.
async fn unless_stalled<T>(
    step: impl Future<Output = Result<T, TransportError>>,
) -> Result<T, TransportError> {
    let outcome = within(&SystemClock, CALL_TIMEOUT, step).await;
    outcome.unwrap_or_else(|| Err(TransportError::new(Retryable, "the download stalled")))
}

fn is_made_of(text: &str, allowed: impl Fn(&u8) -> bool) -> bool {
    !text.is_empty() && text.as_bytes().iter().all(allowed)
}
