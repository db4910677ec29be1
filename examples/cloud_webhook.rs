//! An echo bot on the Cloud API, with its webhook on axum at `/whatsapp`.
//!
//! Set `WHATSAPP_APP_SECRET`, `WHATSAPP_VERIFY_TOKEN`, `WHATSAPP_PHONE_NUMBER_ID` and
//! `WHATSAPP_ACCESS_TOKEN`, then run
//! `cargo run --features cloud --example cloud_webhook -- openclaw.json state`.
//! It listens on `WHATSAPP_LISTEN`, or 127.0.0.1:8080. Meta calls only HTTPS, so put a proxy or a
//! tunnel in front. `WHATSAPP_API_URL` points it at another version of the API, or at a mock.

use std::env;

use axum::{Router, extract::Request, routing::any};
use tokio::net::TcpListener;
use wa_channel::{
    BoxError, Config, Hooks, Turn, WhatsAppChannel,
    cloud::{CloudTransport, Webhook},
    hooks::{Dropped, Note, StatusChanged},
    store::SledStore,
};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (Some(config), Some(state)) = (env::args().nth(1), env::args().nth(2)) else {
        return Err("usage: cloud_webhook CONFIG_FILE STATE_DIR".into());
    };
    let webhook = Webhook::builder(setting("APP_SECRET")?, setting("VERIFY_TOKEN")?).build()?;
    let mut number =
        CloudTransport::builder(&webhook, setting("PHONE_NUMBER_ID")?, setting("ACCESS_TOKEN")?);
    if let Ok(url) = setting("API_URL") {
        number = number.api_url(url);
    }
    let channel = WhatsAppChannel::builder()
        .config(Config::from_path(config)?)
        .transport(number.build()?)
        .store(SledStore::open(state)?)
        .hooks(print_trouble())
        .build()?;
    let echo = async |turn: Turn| {
        turn.reply(format!("You said: {}", turn.body())).await?;
        Ok(())
    };
    let running = channel.start(echo).await?;

    let handler = async move |request: Request| webhook.handle(request).await;
    let listener = TcpListener::bind(setting("LISTEN").unwrap_or("127.0.0.1:8080".into())).await?;
    println!("listening on http://{}/whatsapp", listener.local_addr()?);
    axum::serve(listener, Router::new().route("/whatsapp", any(handler)))
        .with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) })
        .await?;
    running.stop().await;
    Ok(())
}

fn setting(name: &str) -> Result<String, String> {
    env::var(format!("WHATSAPP_{name}")).map_err(|_| format!("WHATSAPP_{name} is not set"))
}

fn print_trouble() -> Hooks {
    let hooks = Hooks::new();
    hooks.watch(async |dropped: &Dropped| {
        eprintln!("dropped a message: {}", dropped.reason);
        Ok(())
    });
    hooks.watch(async |note: &Note| {
        eprintln!("{}: {}", note.code, note.detail);
        Ok(())
    });
    // Meta may accept a message, and only later say that it cannot be delivered.
    hooks.watch(async |status: &StatusChanged| {
        if let Some(error) = &status.error {
            eprintln!("a reply was not delivered: {error}");
        }
        Ok(())
    });
    hooks
}
