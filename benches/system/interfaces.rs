//! Durable intake through the command line and through the Cloud API's webhook.

use std::{process::Command, time::Instant};

use crate::{Result, workload};

/// The whole run of the program, its start and its output included.
pub(crate) fn replay() -> Result {
    for (burst, count) in [(1, 5000), (50, 50_000)] {
        let dir = tempfile::tempdir()?;
        let lines: Vec<_> = (0..count).map(|index| workload::message(index, 100)).collect();
        let bursts = lines.chunks(burst).map(|burst| format!("[{}]\n", burst.join(",")));
        std::fs::write(dir.path().join("input"), bursts.collect::<String>())?;
        std::fs::write(dir.path().join("config"), workload::config_text(100))?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_wa-channel"));
        command
            .current_dir(&dir)
            .args("replay --json --config config --state state input".split(' '));
        let start = Instant::now();
        let output = command.output()?;
        let each = start.elapsed() / count as u32;
        assert_eq!(String::from_utf8(output.stdout)?.matches(r#""turn""#).count(), count);
        println!("replay, bursts of {burst}: {each:.1?} a message");
    }
    Ok(())
}

#[cfg(not(feature = "cloud"))]
pub(crate) async fn webhook() -> Result {
    println!("webhook: skipped, because it needs `--features cloud`");
    Ok(())
}

/// Signed requests of one message each, handed to the handler with no HTTP server between.
#[cfg(feature = "cloud")]
pub(crate) async fn webhook() -> Result {
    use futures::{StreamExt, stream};
    use hmac::{Hmac, Mac};
    use serde_json::json;
    use wa_channel::{
        WhatsAppChannel,
        cloud::{CloudTransport, Webhook},
        store::SledStore,
    };

    use crate::host::{self, open_desk};

    let request = |index: usize| -> Result<http::Request<String>> {
        let value = json!({
            "metadata": { "display_phone_number": "15550100000", "phone_number_id": "1" },
            "messages": [{
                "from": workload::phone(index, 100), "id": host::random_id(), "type": "text",
                "text": { "body": "Could you check my order and tell me when it will arrive?" },
            }],
        });
        let entry = json!({ "changes": [{ "field": "messages", "value": value }] });
        let body = json!({ "object": "whatsapp_business_account", "entry": [entry] }).to_string();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(b"secret")?.chain_update(&body).finalize();
        let signature = format!("sha256={}", hex::encode(mac.into_bytes()));
        Ok(http::Request::post("/").header("X-Hub-Signature-256", signature).body(body)?)
    };
    for (at_once, count) in [(1, 5000), (50, 50_000)] {
        let (dir, webhook) = (tempfile::tempdir()?, Webhook::builder("secret", "token").build()?);
        // Nothing is sent, and this listener is where it would go.
        let api = std::net::TcpListener::bind("127.0.0.1:0")?;
        let number = CloudTransport::builder(&webhook, "1", "token");
        let number = number.api_url(format!("http://{}/v23.0", api.local_addr()?)).build()?;
        let config = open_desk(json!({ "sendReadReceipts": false }))?;
        let channel = WhatsAppChannel::builder().config(config).transport(number);
        let (running, turns) =
            host::start(channel.store(SledStore::open(&dir)?), false, |_| ()).await?;
        let requests = (0..count).map(request).collect::<Result<Vec<_>>>()?;
        let start = Instant::now();
        let answers = stream::iter(requests).map(|it| webhook.handle(it)).buffer_unordered(at_once);
        assert!(answers.all(async |answer| answer.status().is_success()).await);
        turns.take(count).count().await;
        println!("webhook, {at_once} at once: {:.1?} a message", start.elapsed() / count as u32);
        running.stop().await;
    }
    Ok(())
}
