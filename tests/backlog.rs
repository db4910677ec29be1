//! A stuck session's backlog lives in the store alone. This binary counts every allocation, so it
//! holds one test.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use peak_alloc::PeakAlloc;
use wa_channel::{
    AccountId, Running, Turn,
    sim::{Simulation, WireEvent},
    store::MemoryStore,
    whatsapp::transport::InboundMessage,
};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const CONFIG: &str = r#"{ channels: { whatsapp: {
    allowFrom: ["+15550000002", "+15550000003"],
    takeoverMinutes: 0,
    loopGuard: { perMinute: 0, perHour: 0 },
} } }"#;
const STUCK: &str = "+15550000002";
const OTHER: &str = "+15550000003";
const BURST: usize = 500;
/// Less than two bytes for each message of the default backlog.
const SLACK: usize = 16 << 10;

/// Bytes of heap, beyond what the store holds.
#[derive(Debug)]
struct Footprint {
    /// Held by the channel while the backlog waits.
    held: usize,
    /// The most that a start on that backlog, and a turn of another session, need.
    restart_peak: usize,
}

async fn start(sim: &Simulation, store: &MemoryStore) -> Running {
    let channel = sim.channel(store.clone()).config(CONFIG.parse().unwrap()).build().unwrap();
    let agent = async |turn: Turn| {
        if turn.body() == "stuck" {
            std::future::pending::<()>().await;
        }
        turn.reply("hello").await?;
        Ok(())
    };
    channel.start(agent).await.unwrap()
}

async fn footprint(backlog: usize) -> Footprint {
    let (sim, store) = (Simulation::new().unwrap(), MemoryStore::new());
    let (phone, counts) =
        (sim.transport(&AccountId::default()), Arc::<[AtomicUsize; 2]>::default());
    let ([acked, replies], observed) = (&*counts, Arc::clone(&counts));
    phone.observe(move |event| match event {
        WireEvent::Acked(_) => drop(observed[0].fetch_add(1, Relaxed)),
        WireEvent::Sent(_) => drop(observed[1].fetch_add(1, Relaxed)),
        _ => {}
    });
    let message = |id: usize, chat: &str, body: &str| {
        InboundMessage::new(format!("M{id}").parse().unwrap(), chat.parse().unwrap(), body)
    };
    // The clock never moves, so an answer that had to wait for anything would not come.
    let other_is_answered = async |nth: usize| {
        phone.receive([message(nth, OTHER, "hello")]);
        sim.settle().await;
        assert_eq!(replies.load(Relaxed), nth + 1, "the other session was held up");
    };

    let running = start(&sim, &store).await;
    let bursts = backlog.div_ceil(BURST);
    for burst in 0..bursts {
        phone.receive((0..BURST).map(|nth| message(burst * BURST + nth, STUCK, "stuck")));
        other_is_answered(burst).await;
    }
    assert_eq!(acked.load(Relaxed), bursts * (BURST + 1));
    let with_channel = HEAP.current_usage();
    drop(running);
    sim.settle().await;
    // What is left is the store's, whichever store it is: sled would keep a cache in its place.
    let store_alone = HEAP.current_usage();

    HEAP.reset_peak_usage();
    let running = start(&sim, &store).await;
    other_is_answered(bursts).await;
    assert_eq!(running.health()[0].busy_sessions, 1);
    let restart_peak = HEAP.peak_usage() - store_alone;
    drop(running);
    sim.settle().await;
    Footprint { held: with_channel - store_alone, restart_peak }
}

#[tokio::test]
async fn a_stuck_session_neither_delays_another_nor_holds_its_backlog_in_memory() {
    let backlog = std::env::var("WA_BACKLOG").map_or(10_000, |size| size.parse().unwrap());
    let (small, large) = (footprint(BURST).await, footprint(backlog).await);
    println!("{BURST} messages: {small:?}\n{backlog} messages: {large:?}");
    assert!(large.held <= small.held + SLACK);
    assert!(large.restart_peak <= small.restart_peak + SLACK);
}
