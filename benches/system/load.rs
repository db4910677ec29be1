//! From intake to turn, under a load that does not wait for the host.

use std::time::{Duration, Instant};

use futures::StreamExt;
use wa_channel::{Turn, WhatsAppChannel, store::SledStore, whatsapp::baileys};

use crate::{
    Result,
    host::{self, Feed},
    workload,
};

const SECONDS: usize = 4;

pub(crate) async fn latency() -> Result {
    for rate in [1000, 10_000] {
        let (dir, feed) = (tempfile::tempdir()?, Feed::default());
        let channel = WhatsAppChannel::builder().config(workload::config(100));
        let channel = channel.store(SledStore::open(&dir)?).transport(feed.clone());
        let began = |turn: &Turn| (Instant::now(), turn.message().map(|it| it.id.clone()));
        let (running, turns) = host::start(channel, false, began).await?;
        let lines: Vec<_> =
            (0..rate * SECONDS).map(|index| workload::message(index, 100)).collect();
        // A message's wait counts from when it was due, so a late feeder cannot hide a stall.
        let (start, gap) = (Instant::now(), Duration::from_secs(1) / rate as u32);
        let feeder = std::thread::spawn(move || {
            for (index, line) in (0..).zip(lines) {
                std::thread::sleep((start + gap * index).saturating_duration_since(Instant::now()));
                feed.receive(baileys::parse_message(&line));
            }
        });
        let mut waits = Vec::new();
        for (at, id) in turns.take(rate * SECONDS).collect::<Vec<_>>().await {
            let index = u32::from_str_radix(&id.ok_or("no message")?.as_str()[4..], 16)?;
            waits.push(at - (start + gap * index));
        }
        feeder.join().map_err(|_| "the feeder panicked")?;
        waits.sort();
        let [p50, p99] = [50, 99].map(|percent| waits[waits.len() * percent / 100]);
        println!("latency at {rate} messages/s: p50 {p50:.2?}, p99 {p99:.2?}");
        running.stop().await;
    }
    Ok(())
}
