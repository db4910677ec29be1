//! The HTTP endpoint that Meta calls.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::join_all;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use super::{
    Change, SetupError,
    queues::{NotStored, Queues},
    read_webhook,
    signature::{Secrets, Signature},
};
use crate::{
    BoxError,
    address::mask,
    runtime::{Clock, SystemClock, within},
    whatsapp::transport::TransportEvent,
};

/// The callback URL of one Meta app, for all of its numbers. Clones are the same webhook.
///
/// ```
/// use axum::{Router, extract::Request, routing::any};
/// use wa_channel::cloud::Webhook;
///
/// let webhook = Webhook::builder("the app secret", "a verify token").build()?;
/// let handler = async move |request: Request| webhook.handle(request).await;
/// let app: Router = Router::new().route("/whatsapp", any(handler));
/// # Ok::<(), wa_channel::cloud::SetupError>(())
/// ```
#[derive(Clone)]
pub struct Webhook {
    secrets: Arc<Secrets>,
    options: Arc<Options>,
    pub(super) queues: Arc<Queues>,
}

/// Builds a [`Webhook`].
#[must_use]
pub struct WebhookBuilder {
    secrets: Result<Secrets, SetupError>,
    options: Options,
}

struct Options {
    max_body_bytes: usize,
    deadline: Duration,
    ignored_numbers: Vec<String>,
    clock: Box<dyn Clock>,
}

impl Webhook {
    /// Takes the Meta app's secret, and the verify token that you chose for its callback URL.
    pub fn builder(app_secret: impl AsRef<str>, verify_token: impl AsRef<str>) -> WebhookBuilder {
        WebhookBuilder {
            secrets: Secrets::new(app_secret.as_ref(), verify_token.as_ref()),
            options: Options {
                max_body_bytes: 4 << 20,
                deadline: Duration::from_secs(10),
                ignored_numbers: Vec::new(),
                clock: Box::new(SystemClock),
            },
        }
    }

    /// Answers Meta's verification `GET`, or a signed `POST`, whose body must be as Meta sent it.
    ///
    /// A `POST` gets 200 once every item in it is stored, without waiting for the agent. If one
    /// cannot be stored it gets 503, and Meta delivers it again.
    pub async fn handle<B>(&self, request: Request<B>) -> Response<String>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let outcome = match *request.method() {
            Method::GET => self.challenge(request.uri().query().unwrap_or_default()),
            Method::POST => self.receive(request).await.map(|()| String::new()),
            _ => Err(StatusCode::METHOD_NOT_ALLOWED),
        };
        respond(outcome)
    }

    fn challenge(&self, query: &str) -> Result<String, StatusCode> {
        let parameter = |name: &str| {
            let mut pairs = form_urlencoded::parse(query.as_bytes());
            pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        let is_meta = parameter("hub.mode").is_some_and(|mode| mode == "subscribe")
            && parameter("hub.verify_token").is_some_and(|t| self.secrets.is_verify_token(&t));
        parameter("hub.challenge").filter(|_| is_meta).ok_or(StatusCode::FORBIDDEN)
    }

    async fn receive<B>(&self, request: Request<B>) -> Result<(), StatusCode>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let signature = Signature::claimed_by(request.headers()).ok_or(StatusCode::UNAUTHORIZED)?;
        let body = self.read_body(request.into_body()).await?;
        if !self.secrets.signed(&body, &signature) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let changes = read_webhook(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
        // Side by side, so that one number's trouble does not hold up another's messages.
        let storing =
            self.by_number(changes).into_iter().map(|(id, events)| self.store(id, events));
        join_all(storing).await.into_iter().collect()
    }

    async fn read_body<B>(&self, body: B) -> Result<Bytes, StatusCode>
    where
        B: Body<Error: Into<BoxError>>,
    {
        match self.in_time(Limited::new(body, self.options.max_body_bytes).collect()).await {
            Some(Ok(body)) => Ok(body.to_bytes()),
            Some(Err(error)) if error.is::<LengthLimitError>() => {
                Err(StatusCode::PAYLOAD_TOO_LARGE)
            }
            Some(Err(_)) => Err(StatusCode::BAD_REQUEST),
            None => Err(StatusCode::REQUEST_TIMEOUT),
        }
    }

    fn by_number(&self, changes: Vec<Change>) -> BTreeMap<String, Vec<TransportEvent>> {
        let mut numbers = BTreeMap::<_, Vec<_>>::new();
        for change in changes {
            match change {
                Change::Events { phone_number_id, events } => {
                    numbers.entry(phone_number_id).or_default().extend(events);
                }
                Change::Ignored { field } => tracing::debug!(field, "ignored a webhook change"),
                Change::Unreadable(problem) => tracing::warn!(problem, "skipped a webhook change"),
            }
        }
        numbers.retain(|id, _| !self.options.ignored_numbers.contains(id));
        numbers
    }

    async fn store(&self, number: String, events: Vec<TransportEvent>) -> Result<(), StatusCode> {
        // The channel holds an acknowledgement for as long as its store is failing.
        let stored = self.in_time(self.queues.store(&number, events)).await;
        stored.unwrap_or(Err(NotStored::Late)).map_err(|cause| {
            tracing::warn!(phone_number_id = mask(&number), %cause, "a webhook was not stored");
            StatusCode::SERVICE_UNAVAILABLE
        })
    }

    async fn in_time<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        within(&*self.options.clock, self.options.deadline, work).await
    }
}

impl WebhookBuilder {
    /// The largest body that is read. 4 MiB unless set.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.options.max_body_bytes = bytes;
        self
    }

    /// How long a body may take to arrive, and then to be stored. 10 seconds each unless set.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.options.deadline = deadline;
        self
    }

    /// Discards what arrives for a number of the app that this host does not serve.
    ///
    /// Any other number with no running account gets 503, since its account may be about to start.
    pub fn ignore_number(mut self, phone_number_id: impl Into<String>) -> Self {
        self.options.ignored_numbers.push(phone_number_id.into());
        self
    }

    /// The source of time for the deadline. The system's unless set.
    pub fn clock(mut self, clock: impl Clock + 'static) -> Self {
        self.options.clock = Box::new(clock);
        self
    }

    /// Makes the webhook.
    ///
    /// # Errors
    /// If the app secret or the verify token is empty. Signature checks cannot be turned off.
    pub fn build(self) -> Result<Webhook, SetupError> {
        let (secrets, options) = (Arc::new(self.secrets?), Arc::new(self.options));
        Ok(Webhook { secrets, options, queues: Arc::default() })
    }
}

fn respond(outcome: Result<String, StatusCode>) -> Response<String> {
    let status = outcome.as_ref().err().copied().unwrap_or(StatusCode::OK);
    tracing::debug!(status = status.as_u16(), "answered a webhook request");
    let mut response = Response::new(outcome.unwrap_or_default());
    *response.status_mut() = status;
    let headers = response.headers_mut();
    // The challenge is the caller's own text, which no browser may take for a page.
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if status == StatusCode::METHOD_NOT_ALLOWED {
        headers.insert(header::ALLOW, HeaderValue::from_static("GET, POST"));
    }
    response
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").finish_non_exhaustive()
    }
}

impl fmt::Debug for WebhookBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookBuilder").finish_non_exhaustive()
    }
}
