//! What the channel tells `metrics` and `tracing`.

use std::{collections::BTreeMap, sync::Arc};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tracing_subscriber::fmt::format::FmtSpan;
use wa_channel::{
    Turn,
    message::{Content, Quote},
    sim::Simulation,
    store::SledStore,
    whatsapp::transport::InboundMessage,
};

const CONFIG: &str = r#"{ channels: { whatsapp: {
    dmPolicy: "allowlist", allowFrom: ["+15550000002"], threadBindings: { enabled: true },
} } }"#;

/// A job's message, a reply that quotes it and is answered, and a stranger's message.
async fn story() {
    let (sim, dir) = (Simulation::new().unwrap(), tempfile::tempdir().unwrap());
    let channel = sim.channel(SledStore::open(&dir).unwrap()).config(CONFIG.parse().unwrap());
    let agent = async |turn: Turn| Ok(turn.reply("secret answer").await.map(drop)?);
    let host = channel.build().unwrap().start(agent).await.unwrap();
    let (ana, job) = ("+15550000002".parse().unwrap(), "session:secret".parse().unwrap());
    let mut quoting = Content::from("secret reply");
    quoting.quote =
        Some(Quote::new(host.session(job).send(&ana, "secret").await.unwrap().ids.remove(0)));
    sim.transport(&Default::default()).receive([
        InboundMessage::new("M1".parse().unwrap(), ana, quoting),
        InboundMessage::new(
            "M2".parse().unwrap(),
            "+15550000009".parse().unwrap(),
            Content::from("secret"),
        ),
    ]);
    sim.settle().await;
    host.stop().await;
}

#[tokio::test]
async fn metrics_count_the_story_and_name_nobody() {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    story().await;
    let rows =
        recorder.snapshotter().snapshot().into_vec().into_iter().map(|(key, _, _, value)| {
            let labels: String =
                key.key().labels().map(|it| format!(" {}={}", it.key(), it.value())).collect();
            let value = match value {
                DebugValue::Counter(count) => count as f64,
                DebugValue::Gauge(level) => level.0,
                DebugValue::Histogram(times) => times.len().min(1) as f64,
            };
            (format!("{}{labels}", key.key().name()), value)
        });
    let expected = [
        ("wa_channel_binding_hits_total", 1.0),
        ("wa_channel_commit_seconds", 1.0),
        ("wa_channel_drops_total reason=not-allowed", 1.0),
        ("wa_channel_messages_total", 1.0),
        ("wa_channel_queue_depth queue=inbox", 0.0),
        ("wa_channel_queue_depth queue=outbox", 0.0),
        ("wa_channel_sends_total outcome=accepted", 2.0),
        ("wa_channel_turn_seconds", 1.0),
        ("wa_channel_turn_wait_seconds", 1.0),
    ];
    assert_eq!(
        rows.collect::<BTreeMap<_, _>>(),
        expected.map(|(name, value)| (name.into(), value)).into()
    );
}

#[tokio::test]
async fn a_reply_is_traced_from_the_message_that_caused_it() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let subscriber =
        subscriber.with_span_events(FmtSpan::CLOSE).with_writer(Arc::new(log.reopen().unwrap()));
    tracing::subscriber::set_global_default(subscriber.finish()).unwrap();
    story().await;
    let log = std::fs::read_to_string(log.path()).unwrap();
    let chain = regex::Regex::new(r"message\{account=default\}:turn\{id=\w+\}:send:").unwrap();
    assert!(chain.is_match(&log), "{log}");
    assert!(!log.contains("secret") && !log.contains("555000"), "{log}");
}
