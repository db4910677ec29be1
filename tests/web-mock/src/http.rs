//! The WebSocket's door, the version file and the media host.

use axum::{
    Router,
    body::Bytes,
    extract::{State, WebSocketUpgrade},
    http::{StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::{any, get},
};

use crate::Server;

pub(crate) fn routes(server: Server) -> Router {
    Router::new()
        .route("/ws/chat", any(open_socket))
        .route("/sw.js", get("client_revision: 1000"))
        .route("/mms/{*file}", get(download).post(upload))
        .with_state(server)
}

async fn open_socket(State(server): State<Server>, upgrade: WebSocketUpgrade) -> Response {
    let is_down = server.change(|state| {
        state.attempts.push(tokio::time::Instant::now());
        state.is_down
    });
    if is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    upgrade.on_upgrade(move |socket| server.serve(socket))
}

async fn upload(State(server): State<Server>, uri: Uri, file: Bytes) -> String {
    let path = uri.path();
    server.change(|state| state.files.insert(path.into(), file.into()));
    serde_json::json!({ "url": format!("https://media.invalid{path}"), "direct_path": path })
        .to_string()
}

async fn download(State(server): State<Server>, uri: Uri) -> Result<Vec<u8>, StatusCode> {
    server.read(|state| state.files.get(uri.path()).cloned()).ok_or(StatusCode::NOT_FOUND)
}
