//! A mock of the Graph API, on loopback.

use std::{collections::VecDeque, sync::Arc};

use axum::{
    Router,
    extract::{FromRequest, Multipart, Request},
    response::{IntoResponse, Response},
};
use futures::future::BoxFuture;
use http::StatusCode;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use wa_channel::cloud::{CloudTransport, CloudTransportBuilder, Webhook, WebhookBuilder};

use crate::bodies::{APP_SECRET, NUMBER_ID, wamid};

pub(crate) const TOKEN: &str = "EAAG-access-token";
pub(crate) const VERIFY_TOKEN: &str = "open sesame&more";
pub(crate) const FILE: &str = "the bytes of a photo";

#[derive(Clone)]
pub(crate) struct Meta {
    pub(crate) origin: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    calls: Vec<Call>,
    scripted: VecDeque<BoxFuture<'static, Response>>,
}

/// A request that the mock got. A form's fields are in `body`, as JSON's would be.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Call {
    pub(crate) method: String,
    pub(crate) uri: String,
    pub(crate) authorization: String,
    pub(crate) content_type: String,
    pub(crate) body: Value,
    /// An upload's name and type.
    pub(crate) file: Option<(String, String)>,
    /// The id that a message was given.
    pub(crate) id: Option<String>,
}

impl Meta {
    pub(crate) async fn start() -> Self {
        let (listener, origin) = listen().await;
        let meta = Self { origin, state: Arc::default() };
        let served = meta.clone();
        serve(listener, Router::new().fallback(async move |call: Request| served.take(call).await));
        meta
    }

    pub(crate) fn number(&self, webhook: &Webhook) -> CloudTransportBuilder {
        number_at(&self.origin, webhook)
    }

    /// A transport that only sends.
    pub(crate) fn transport(&self) -> CloudTransport {
        self.number(&webhook().build().unwrap()).build().unwrap()
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.state.lock().calls.clone()
    }

    pub(crate) fn last_body(&self) -> Value {
        self.calls().pop().unwrap().body
    }

    /// Replaces the answer to one coming request.
    pub(crate) fn answer(&self, response: impl IntoResponse) {
        let response = response.into_response();
        self.answer_after(async { response });
    }

    pub(crate) fn answer_after(&self, response: impl Future<Output = Response> + Send + 'static) {
        self.state.lock().scripted.push_back(Box::pin(response));
    }

    pub(crate) fn refuse(&self, status: u16, code: u32) {
        let error = json!({ "error": { "message": "No", "type": "OAuthException", "code": code } });
        self.answer((StatusCode::from_u16(status).unwrap(), error.to_string()));
    }

    async fn take(&self, request: Request) -> Response {
        let mut call = Call::read(request).await;
        let (usual, scripted) = {
            let mut state = self.state.lock();
            let usual = self.usual_answer(&mut call, state.calls.len());
            state.calls.push(call);
            (usual, state.scripted.pop_front())
        };
        match scripted {
            Some(answer) => answer.await,
            None => usual,
        }
    }

    fn usual_answer(&self, call: &mut Call, number: usize) -> Response {
        if call.authorization != format!("Bearer {TOKEN}") {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        let answer = match (call.method.as_str(), call.uri.as_str()) {
            ("POST", "/v23.0/7/messages") if call.body["status"] == "read" => {
                json!({ "success": true })
            }
            ("POST", "/v23.0/7/messages") => {
                let to = call.body["to"].as_str().or(call.body["recipient"].as_str()).unwrap();
                call.id = Some(wamid(to.trim_start_matches('+'), &token_of_call(number)));
                json!({ "messages": [{ "id": call.id }] })
            }
            ("POST", "/v23.0/7/media") => json!({ "id": "4001" }),
            ("GET", "/v23.0/4002?phone_number_id=7") => {
                json!({ "url": format!("{}/v23.0/attachment", self.origin) })
            }
            ("GET", "/v23.0/attachment") => return FILE.into_response(),
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        answer.to_string().into_response()
    }
}

impl Call {
    async fn read(request: Request) -> Self {
        let headers = request.headers().clone();
        let header = |name| headers.get(name).map_or("", |v| v.to_str().unwrap()).into();
        let mut call = Self {
            method: request.method().to_string(),
            uri: request.uri().to_string(),
            authorization: header("authorization"),
            content_type: header("content-type"),
            body: Value::Null,
            file: None,
            id: None,
        };
        if call.content_type.starts_with("multipart/") {
            let mut form = Multipart::from_request(request, &()).await.unwrap();
            while let Some(field) = form.next_field().await.unwrap() {
                if let (Some(name), Some(kind)) = (field.file_name(), field.content_type()) {
                    call.file = Some((name.into(), kind.into()));
                }
                let name = field.name().unwrap().to_owned();
                call.body[name] = field.text().await.unwrap().into();
            }
        } else {
            let text = String::from_request(request, &()).await.unwrap();
            call.body = serde_json::from_str(&text).unwrap_or_default();
        }
        call
    }
}

/// The token in the id that the mock gives to its `number`-th call, from 0.
pub(crate) fn token_of_call(number: usize) -> String {
    format!("3EB0{number:014X}")
}

pub(crate) fn webhook() -> WebhookBuilder {
    Webhook::builder(APP_SECRET, VERIFY_TOKEN)
}

pub(crate) fn number_at(origin: &str, webhook: &Webhook) -> CloudTransportBuilder {
    CloudTransport::builder(webhook, NUMBER_ID, TOKEN).api_url(format!("{origin}/v23.0"))
}

/// A free port on loopback, and its origin.
pub(crate) async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    (listener, origin)
}

pub(crate) fn serve(listener: TcpListener, app: Router) {
    tokio::spawn(async { axum::serve(listener, app).await });
}
