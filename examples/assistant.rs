//! Links to your WhatsApp by QR code and answers you: `cargo run --example assistant --features web`.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `WA_OWNER` | your number, such as `+15550000001`; nobody else is answered |
//! | `WA_DIR` | where credentials and state are kept; `~/.wa-assistant` unless set |
//! | `OPENAI_BASE_URL` | an OpenAI-compatible API, up to its `/v1`; without one it echoes |
//! | `OPENAI_MODEL`, `OPENAI_API_KEY` | the model, and the key if that API wants one |
//!
//! If you link your own number, write in the chat with yourself. Linked-device clients are
//! unofficial, and WhatsApp may ban the number.

use std::{env, path::PathBuf, time::Duration};

use qrcode::{QrCode, render::unicode::Dense1x2};
use serde_json::{Value, json};
use wa_channel::{
    BoxError, Hooks, Turn, WhatsAppChannel,
    hooks::{LinkChanged, LinkState, Note},
    store::SledStore,
    web::Linking,
};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let owner = env::var("WA_OWNER").map_err(|_| "set WA_OWNER to your number, with `+`")?;
    let dir = env::var_os("WA_DIR").map(PathBuf::from);
    let dir = dir.or_else(|| Some(env::home_dir()?.join(".wa-assistant"))).ok_or("set WA_DIR")?;
    let model = Model::from_env()?;
    let whatsapp = json!({ "owners": [owner], "authDir": dir.join("auth") });

    let (stopped, mut has_stopped) = tokio::sync::watch::channel(None);
    let hooks = Hooks::new();
    hooks.watch(async move |link: &LinkChanged| {
        match &link.state {
            LinkState::QrCode(text) => show(text)?,
            LinkState::Connected => println!("Connected. Write to me."),
            LinkState::Reconnecting { cause, .. } => println!("Reconnecting: {cause}"),
            LinkState::Stopped(Some(cause)) => stopped.send(Some(cause.clone()))?,
            _ => {}
        }
        Ok(())
    });
    hooks.watch(async |note: &Note| {
        eprintln!("{}: {}", note.code, note.detail);
        Ok(())
    });

    let channel = WhatsAppChannel::builder()
        .config(json!({ "channels": { "whatsapp": whatsapp } }).to_string().parse()?)
        .linked_device(Linking::qr_code())
        .store(SledStore::open(dir.join("state"))?)
        .hooks(hooks)
        .build()?;
    let running = channel.start(async move |turn: Turn| {
        let answer = match model.clone() {
            Some(model) => {
                let prompt = turn.prompt();
                tokio::task::spawn_blocking(move || model.ask(&prompt)).await??
            }
            None => format!("You said: {}", turn.body()),
        };
        turn.reply(answer).await?;
        Ok(())
    });
    let running = running.await?;

    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => interrupted?,
        _ = has_stopped.changed() => {}
    }
    running.stop().await;
    let cause = has_stopped.borrow().clone();
    cause.map_or(Ok(()), |cause| Err(cause.detail.into()))
}

fn show(text: &str) -> Result<(), BoxError> {
    // Most terminals are dark, so the light squares are the ones to draw.
    let code = QrCode::new(text)?;
    let mut picture = code.render();
    let picture = picture.dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
    println!("{picture}\nScan this in WhatsApp, under Linked devices.");
    Ok(())
}

/// It sees one turn at a time: a real host would keep a transcript for each session key.
#[derive(Clone)]
struct Model {
    base_url: String,
    name: String,
    key: Option<String>,
}

impl Model {
    fn from_env() -> Result<Option<Self>, BoxError> {
        let Ok(base_url) = env::var("OPENAI_BASE_URL") else { return Ok(None) };
        let name = env::var("OPENAI_MODEL").map_err(|_| "OPENAI_BASE_URL needs OPENAI_MODEL")?;
        Ok(Some(Self { base_url, name, key: env::var("OPENAI_API_KEY").ok() }))
    }

    fn ask(&self, prompt: &str) -> Result<String, BoxError> {
        let url = format!("{}/chat/completions", self.base_url.trim_end_matches('/'));
        let request = ureq::post(url).config().timeout_global(Some(Duration::from_secs(120)));
        let mut request = request.build().content_type("application/json");
        if let Some(key) = &self.key {
            request = request.header("authorization", format!("Bearer {key}"));
        }
        let body =
            json!({ "model": self.name, "messages": [{ "role": "user", "content": prompt }] });
        let mut response = request.send(body.to_string())?;
        let completion: Value = serde_json::from_str(&response.body_mut().read_to_string()?)?;
        let answer = completion["choices"][0]["message"]["content"].as_str();
        Ok(answer.ok_or("the model gave no text")?.into())
    }
}
