//! Lists and sweeps a million bindings on sled. `WA_BINDINGS` sets another count.
//!
//! Peak memory is read from `/proc`, so it is shown only on Linux.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, Command, Stdio},
    time::Instant,
};

use chrono::{DateTime, TimeDelta, Utc};
use futures::{StreamExt, channel::mpsc, future::try_join_all};
use wa_channel::{
    BoxError, ThreadBindingStore, Turn, WhatsAppChannel,
    bindings::{BindingKey, ThreadBinding},
    sim::SimulatedTransport,
    store::SledStore,
    whatsapp::transport::InboundMessage,
};

const ANA: &str = "+15550000002";
const CONFIG: &str = r#"{ channels: { whatsapp: {
    allowFrom: ["+15550000002"], threadBindings: {}, loopGuard: { perMinute: 0, perHour: 0 },
} } }"#;

type Result<T> = std::result::Result<T, BoxError>;

#[tokio::main]
async fn main() -> Result<()> {
    let count = std::env::var("WA_BINDINGS").map_or(Ok(1_000_000), |count| count.parse())?;
    let dir = tempfile::tempdir()?;
    let (state, config) = (dir.path().join("state"), dir.path().join("config.json5"));
    let bound_at = Utc::now() - TimeDelta::days(2);
    std::fs::write(&config, CONFIG)?;
    fill(&state, count, bound_at).await?;

    list("stopped host", &state, count)?;
    let mut host = host(&state, &config, bound_at)?;
    let before = peak_memory(&host);
    list("running host", &state, count)?;
    println!("  the host's own peak: {} before, {} after", mib(before), mib(peak_memory(&host)));
    drop(host.stdin.take());
    host.wait()?;

    sweep(&state, count).await
}

/// Keys sort in the order of `index`, ten to a chat.
fn key(index: usize) -> Result<BindingKey> {
    Ok(BindingKey {
        account_id: Default::default(),
        chat: format!("+1555{}", 2_000_000 + index / 10).parse()?,
        stanza_id: format!("3EB0{index:018X}").parse()?,
    })
}

async fn fill(state: &Path, count: usize, at: DateTime<Utc>) -> Result<()> {
    const BATCH: usize = 4096;
    let (store, start) = (SledStore::open(state)?, Instant::now());
    let upsert = async |index| -> Result<()> {
        let session = format!("session:order:{index}").parse()?;
        Ok(store.upsert(ThreadBinding::new(key(index)?, session, "main".parse()?, at)).await?)
    };
    for first in (0..count).step_by(BATCH) {
        try_join_all((first..count.min(first + BATCH)).map(upsert)).await?;
    }
    println!("stored {count} bindings in {:.1?}", start.elapsed());
    Ok(())
}

fn command(words: &[&str], state: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wa-channel"));
    command.args(words).arg("--state").arg(state).stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

/// A host in a process of its own, on whose clock nothing has expired.
fn host(state: &Path, config: &Path, now: DateTime<Utc>) -> Result<Child> {
    let mut command = command(&["replay", "--start", &now.to_rfc3339()], state);
    let mut host = command.arg("--config").arg(config).spawn()?;
    // The refusal shows that it has started.
    let step = r#"{"do":"send","session":"session:a","to":"+15550000004","text":"ready?"}"#;
    writeln!(host.stdin.as_mut().ok_or("no pipe")?, "{step}")?;
    BufReader::new(host.stdout.as_mut().ok_or("no pipe")?).read_line(&mut String::new())?;
    Ok(host)
}

fn list(label: &str, state: &Path, count: usize) -> Result<()> {
    let start = Instant::now();
    let mut list = command(&["threadbindings", "list"], state).spawn()?;
    let (mut rows, mut early, mut peak) = (0, None, None);
    for line in BufReader::new(list.stdout.take().ok_or("no pipe")?).lines().skip(1) {
        line?;
        if rows % 1000 == 0 {
            peak = peak_memory(&list).or(peak);
            early = if rows <= count / 10 { peak } else { early };
        }
        rows += 1;
    }
    assert!(list.wait()?.success() && rows == count, "it listed {rows} of {count}");
    let (time, early, peak) = (start.elapsed(), mib(early), mib(peak));
    println!("list, {label}: {time:.1?}, peak {early} after a tenth and {peak} at the end");
    Ok(())
}

/// Every binding has expired, so the sweep at the start removes them all.
async fn sweep(state: &Path, count: usize) -> Result<()> {
    let (store, phone) = (SledStore::open(state)?, SimulatedTransport::new());
    let channel = WhatsAppChannel::builder().config(CONFIG.parse()?);
    let channel = channel.transport(phone.clone()).store(store.clone()).build()?;
    let (began, mut turns) = mpsc::unbounded();
    let start = Instant::now();
    let running = channel.start(async move |_: Turn| Ok(began.unbounded_send(())?)).await?;
    let mut ids = 0..;
    let mut time_to_turn = async || -> Result<_> {
        let (id, sent) = (format!("IN{}", ids.next().unwrap_or(0)), Instant::now());
        phone.receive([InboundMessage::new(id.parse()?, ANA.parse()?, "hello")]);
        turns.next().await.ok_or("the channel stopped")?;
        Ok(sent.elapsed())
    };
    let (mut during, mut after) = (Vec::new(), Vec::new());
    while store.get(&key(count.saturating_sub(1))?).await?.is_some() {
        during.push(time_to_turn().await?);
    }
    println!("sweep: {:.1?}", start.elapsed());
    for _ in 0..200 {
        after.push(time_to_turn().await?);
    }
    for (label, mut waits) in [("during", during), ("after", after)] {
        waits.sort();
        if let (Some(median), Some(worst)) = (waits.get(waits.len() / 2), waits.last()) {
            let count = waits.len();
            println!("  {count} messages {label} it: median {median:.1?}, worst {worst:.1?}");
        }
    }
    running.stop().await;
    Ok(())
}

/// In KiB.
fn peak_memory(process: &Child) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

fn mib(kib: Option<u64>) -> String {
    kib.map_or("unknown".into(), |kib| format!("{} MiB", kib / 1024))
}
