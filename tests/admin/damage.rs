//! Stored records that the channel cannot have written.

use std::pin::pin;

use futures::future::{Either, select};
use serde_json::{Value, json};
use wa_channel::{
    Turn,
    runtime::Clock,
    sim::Simulation,
    store::{Batch, Entry, MemoryStore, StateStore, Write},
    whatsapp::transport::InboundMessage,
};

use crate::{host::*, scene::assert_has};

/// Starts on a store with one record, and returns what it sends in answer to `messages`.
async fn answers_with(
    key: &str,
    value: Value,
    messages: &[InboundMessage],
) -> Result<Vec<String>, String> {
    let (sim, store, mut batch) =
        (Simulation::new().unwrap(), MemoryStore::new(), Batch::default());
    let entry = Some(Entry { value: value.to_string().into(), expires_at: None });
    batch.writes.push(Write { key: format!("{key} ").replace(' ', "\u{1f}"), entry });
    store.commit(batch).await.unwrap();

    let config = json!({ "channels": { "whatsapp": { "allowFrom": [ANA, BEN] } } });
    let channel = sim.channel(store).config(parse(&config.to_string())).build().unwrap();
    let starting = pin!(channel.start(async |turn: Turn| {
        turn.reply(turn.body()).await?;
        Ok(())
    }));
    let _running = match sim.run(select(starting, sim.clock().sleep(MINUTE))).await {
        Either::Left((started, _)) => started.map_err(|error| error.to_string())?,
        Either::Right(_) => panic!("the start hangs"),
    };
    let phone = sim.transport(&parse("default"));
    phone.receive(messages.iter().cloned());
    sim.settle().await;
    Ok(phone.sent().iter().map(|sent| sent.payload.text().into()).collect())
}

#[tokio::test]
async fn a_start_that_cannot_trust_its_records_fails_at_once() {
    for (key, value) in [
        ("boot default", json!("unreadable")),
        ("boot default", json!({ "count": u64::MAX, "last_unclean": 0 })),
        ("boot default", json!({ "count": 1 << 24, "last_unclean": 0 })),
    ] {
        assert_has(&answers_with(key, value, &[]).await.unwrap_err(), "damaged");
    }
}

#[tokio::test]
async fn an_impossible_range_of_kept_messages_costs_only_that_context() {
    let mut typed = message("TYPED", ANA, "I will take this", None);
    typed.from_me = true;
    // One takes what was kept, and the other adds to it.
    let (takes, keeps) = ([message("A", ANA, "hi", None)], [typed, message("B", BEN, "hi", None)]);
    for (start, end) in [(0, u64::MAX - 1), (9, 0), (u64::MAX, u64::MAX)] {
        for messages in [&takes[..], &keeps] {
            let rows = json!({ "start": start, "end": end });
            let answers = answers_with(&format!("kept default {ANA}"), rows, messages).await;
            assert_eq!(answers.unwrap(), ["hi"]);
        }
    }
}
