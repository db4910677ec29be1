//! Time to start, and memory and disk as a host grows large or old.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use chrono::Utc;
use futures::{StreamExt, future::try_join_all};
use serde_json::json;
use wa_channel::{
    MessageId, ThreadBindingStore, WhatsAppChannel,
    bindings::{BindingKey, ThreadBinding},
    message::{Content, Quote},
    sim::ManualClock,
    store::SledStore,
    whatsapp::transport::InboundMessage,
};

use crate::{
    Result, child, finish,
    host::{self, Feed, chat, memory, open_desk, question, random_id},
    workload,
};

const BINDINGS_PER_CHAT: usize = 10;

/// From `exec` to a running account, on a store that exists.
pub(crate) fn start() -> Result {
    let (dir, mut runs) = (tempfile::tempdir()?, Vec::new());
    for _ in 0..21 {
        let (start, mut memory) = (Instant::now(), String::new());
        let mut host = child(&["ready"])?.arg(dir.path()).stdout(Stdio::piped()).spawn()?;
        BufReader::new(host.stdout.take().ok_or("no pipe")?).read_line(&mut memory)?;
        runs.push((start.elapsed(), memory.trim().parse::<f64>()?));
        host.wait()?;
    }
    let first = runs[0].0;
    runs.sort_by_key(|(time, _)| *time);
    let (time, memory) = runs[runs.len() / 2];
    println!("start: {time:.1?} to ready ({first:.1?} on a new store), {memory:.1} MB");
    Ok(())
}

pub(crate) async fn ready(dir: &str) -> Result {
    let channel = WhatsAppChannel::builder().config(workload::config(100));
    let channel = channel.store(SledStore::open(dir)?).transport(Feed::default());
    let (running, _turns) = host::start(channel, false, |_| ()).await?;
    println!("{}", memory("VmRSS")?);
    running.stop().await;
    Ok(())
}

pub(crate) fn scale() -> Result {
    for chats in ["10000", "100000"] {
        let dir = tempfile::tempdir()?;
        let dir = dir.path().to_str().ok_or("TMPDIR is not UTF-8")?;
        finish(child(&["fill", dir, chats])?)?;
        finish(child(&["serve", dir, chats])?)?;
    }
    Ok(())
}

fn bound_id(index: usize) -> Result<MessageId> {
    Ok(format!("3EB0{:018X}", (index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)).parse()?)
}

pub(crate) async fn fill(dir: &str, chats: usize) -> Result {
    let (store, count) = (SledStore::open(dir)?, chats * BINDINGS_PER_CHAT);
    let bind = async |index| -> Result {
        let (chat, stanza_id) = (chat(index / BINDINGS_PER_CHAT), bound_id(index)?);
        let key = BindingKey { account_id: Default::default(), chat, stanza_id };
        let session = format!("session:order:{index}").parse()?;
        Ok(store.upsert(ThreadBinding::new(key, session, Default::default(), Utc::now())).await?)
    };
    for first in (0..count).step_by(4096) {
        try_join_all((first..count.min(first + 4096)).map(bind)).await?;
    }
    Ok(())
}

/// Bursts of 50 from random chats, two messages for each chat. Three in ten quote a binding.
pub(crate) async fn serve(dir: &str, chats: usize) -> Result {
    let (feed, mut random) = (Feed::default(), fastrand::Rng::with_seed(1));
    let channel = WhatsAppChannel::builder().config(open_desk(json!({}))?);
    let channel = channel.store(SledStore::open(dir)?).transport(feed.clone());
    let is_bound = |turn: &wa_channel::Turn| turn.session_key().as_str().starts_with("session:");
    let (running, mut turns) = host::start(channel, false, is_bound).await?;
    let (start, count, mut bound) = (Instant::now(), chats * 2, 0);
    for _ in 0..count / 50 {
        feed.receive((0..50).map(|place| {
            let index = random.usize(..chats * BINDINGS_PER_CHAT);
            let mut content = Content::from("When will this arrive?");
            content.quote = bound_id(index).ok().filter(|_| place < 15).map(Quote::new);
            InboundMessage::new(random_id(), chat(index / BINDINGS_PER_CHAT), content)
        }));
        bound += turns.by_ref().take(50).filter(|it| std::future::ready(*it)).count().await;
    }
    assert_eq!(bound, count * 3 / 10);
    let (rate, peak) = (count as f64 / start.elapsed().as_secs_f64(), memory("VmHWM")?);
    println!("scale, {chats} chats: {rate:.0} messages/s, peak {peak:.0} MB");
    running.stop().await;
    Ok(())
}

/// 100 answered messages an hour from 1,000 people. The longest-lived record lasts 30 days.
pub(crate) async fn months() -> Result {
    let (dir, feed, clock) = (tempfile::tempdir()?, Feed::default(), ManualClock::at(Utc::now()));
    let channel = WhatsAppChannel::builder().config(open_desk(json!({}))?).clock(clock.clone());
    let channel = channel.store(SledStore::open(&dir)?).transport(feed.clone());
    let (running, mut turns) = host::start(channel, true, |_| ()).await?;
    for hour in 1..=90 * 24 {
        feed.receive((0..100).map(|_| question(fastrand::usize(..1000))));
        turns.by_ref().take(100).count().await;
        clock.advance(Duration::from_secs(3600));
        if hour % 240 == 0 {
            let (memory, disk) = (memory("VmRSS")?, size(dir.path())? as f64 / 1e6);
            println!("months, day {}: {memory:.0} MB of memory, {disk:.0} MB of disk", hour / 24);
        }
    }
    running.stop().await;
    Ok(())
}

fn size(path: &Path) -> std::io::Result<u64> {
    if !path.is_dir() {
        return Ok(path.metadata().map_or(0, |file| file.len()));
    }
    std::fs::read_dir(path)?.map(|entry| size(&entry?.path())).sum()
}
