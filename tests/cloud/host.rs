//! A host on the Cloud API, which reports in one line each what its agent and hooks see.

use std::time::Duration;

use http::StatusCode;
use tokio::sync::mpsc;
use wa_channel::{
    ChannelBuilder, Hooks, Running, Session, Turn, WhatsAppChannel,
    cloud::Webhook,
    hooks::{Dropped, Note, Reacted, StatusChanged},
    runtime::{Clock, SystemClock},
    store::MemoryStore,
};

use crate::{
    bodies::signed,
    meta::{self, Meta},
};

/// No read receipts, so that the mock sees only what a test sends.
pub(crate) const FRIENDS: &str = r#"allowFrom: ["+15550000002", "+15550000003"],
    sendReadReceipts: false, threadBindings: { enabled: true }"#;

pub(crate) struct Host {
    pub(crate) webhook: Webhook,
    pub(crate) running: Running,
    reports: mpsc::UnboundedReceiver<String>,
}

impl Host {
    pub(crate) async fn start(meta: &Meta, config: &str) -> Self {
        let channel = WhatsAppChannel::builder().store(MemoryStore::new());
        Self::start_on(meta, config, channel, meta::webhook().build().unwrap()).await
    }

    /// Its agent answers `ping`, never finishes `hang`, and is otherwise silent.
    pub(crate) async fn start_on(
        meta: &Meta,
        config: &str,
        channel: ChannelBuilder,
        webhook: Webhook,
    ) -> Self {
        let (report, reports) = mpsc::unbounded_channel();
        let channel = channel
            .config(format!("{{ channels: {{ whatsapp: {{ {config} }} }} }}").parse().unwrap())
            .transport(meta.number(&webhook).build().unwrap())
            .hooks(hooks(&report));
        let agent = async move |turn: Turn| {
            let mut said = turn.body();
            if let Some(media) = turn.message().and_then(|message| message.content.media.clone()) {
                said = String::from_utf8(turn.download(&media).await?.bytes().await?)?;
            }
            if said == "ping" {
                turn.reply("pong").await?;
            }
            report.send(format!("{said} in {}", turn.session_key()))?;
            if said == "hang" {
                std::future::pending::<()>().await;
            }
            Ok(())
        };
        Self { webhook, running: channel.build().unwrap().start(agent).await.unwrap(), reports }
    }

    pub(crate) fn job(&self) -> Session {
        self.running.session("session:standup".parse().unwrap())
    }

    pub(crate) async fn post(&self, body: String) -> StatusCode {
        self.webhook.handle(signed(body)).await.status()
    }

    pub(crate) async fn deliver(&self, body: String) {
        assert_eq!(self.post(body).await, StatusCode::OK);
    }

    pub(crate) async fn expect(&mut self, reports: &[&str]) {
        for expected in reports {
            assert_eq!(patiently(self.reports.recv()).await.unwrap(), *expected);
        }
    }

    pub(crate) fn expect_no_more(&mut self) {
        assert_eq!(self.reports.try_recv().ok(), None);
    }
}

fn hooks(report: &mpsc::UnboundedSender<String>) -> Hooks {
    let hooks = Hooks::new();
    macro_rules! report {
        ($event:ident, $line:expr) => {
            let report = report.clone();
            let line: fn(&$event) -> String = $line;
            hooks.watch(async move |event: &$event| Ok(report.send(line(event))?));
        };
    }
    report!(Dropped, |event| format!("{} dropped: {}", event.id, event.reason));
    report!(Note, |event| event.code.to_string());
    report!(Reacted, |event| format!("{} on {}", event.emoji, event.target));
    report!(StatusChanged, |event| {
        let why = event.error.iter().map(|error| format!(" ({:?})", error.kind));
        let session = event.context.session.as_ref().unwrap();
        format!("{}{} for {session}", event.status, why.collect::<String>())
    });
    hooks
}

/// Turns a hang into a failure.
pub(crate) async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::select! {
        output = work => output,
        () = SystemClock.sleep(Duration::from_secs(30)) => panic!("it took too long"),
    }
}
