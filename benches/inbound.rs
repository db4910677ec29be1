//! The inbound path: without storage (`composed`), and durably through a channel (`inbox`).
#![allow(missing_docs)]

mod workload;

use std::{
    hint::black_box,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::Utc;
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use futures::{FutureExt, StreamExt, channel::mpsc};
use wa_channel::{
    Address, Hooks, Peer, SessionKeyResolver, Turn, WhatsAppChannel,
    hooks::{HookContext, MessageReceived, Watched},
    message::Message,
    routing::{ConfigResolver, Origin},
    sim::{SimulatedTransport, WireEvent},
    store::SledStore,
    whatsapp::{
        AccessPolicy, baileys,
        transport::{Inbound, Signal},
    },
};

fn one_hook() -> Hooks {
    let hooks = Hooks::new();
    hooks.watch(async |event: &MessageReceived| {
        black_box(event);
        Ok(())
    });
    hooks
}

fn me() -> Peer {
    "+15550100000".parse::<Address>().unwrap().into()
}

/// Parse, admit, route and one hook, by the size of the allowlist.
fn composed(criterion: &mut Criterion) {
    for peers in [1, 100, 10_000] {
        let config = workload::config(peers);
        let account = config.default_account();
        let policy = AccessPolicy::new(&config, account).linked_as(me());
        let (resolver, hooks) = (ConfigResolver::new(&config), one_hook());
        let lines: Vec<_> = (0..10_000).map(|index| workload::message(index, peers)).collect();
        let mut lines = lines.iter().cycle();
        criterion.bench_function(&format!("composed/{peers}"), |bencher| {
            bencher.iter(|| {
                let (inbound, now) =
                    (baileys::parse_message(lines.next().unwrap()).unwrap(), Utc::now());
                let sender = policy.admit(&inbound, now).unwrap();
                let mut origin = Origin::direct(account, &sender);
                origin.from_owner = policy.is_owner(&sender);
                let route = resolver.resolve(&origin);
                assert_eq!(route.agent_id, "desk");
                let Inbound::Content(content) = inbound.payload else { panic!("not content") };
                let message =
                    Arc::new(Message::new(inbound.id, inbound.chat, sender, now, content));
                let context = HookContext::new("whatsapp", account.clone());
                let context = context.with_message(&message).with_route(&route);
                hooks
                    .dispatch(MessageReceived::new(context, message).as_event())
                    .now_or_never()
                    .unwrap()
            });
        });
    }
}

/// From the socket to the read receipt of a started turn, on sled, from 100 people.
fn inbox(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut group = criterion.benchmark_group("inbox");
    for (name, burst) in [("one-at-a-time", 1), ("burst-50", 50)] {
        let (dir, transport) = (tempfile::tempdir().unwrap(), SimulatedTransport::new());
        let (read, mut reads) = mpsc::unbounded();
        transport.link_as(me());
        transport.observe(move |event| {
            if matches!(event, WireEvent::Signal(Signal::Read { .. })) {
                read.unbounded_send(()).unwrap();
            }
        });
        let channel = WhatsAppChannel::builder().config(workload::config(100)).hooks(one_hook());
        let channel =
            channel.store(SledStore::open(dir.path()).unwrap()).transport(transport.clone());
        let running =
            runtime.block_on(channel.build().unwrap().start(async |_: Turn| Ok(()))).unwrap();
        let mut numbers = 0..;
        group.throughput(Throughput::Elements(burst as u64));
        group.bench_function(BenchmarkId::new(name, 100), |bencher| {
            bencher.iter_custom(|rounds| {
                let count = rounds as usize * burst;
                let lines: Vec<_> =
                    numbers.by_ref().take(count).map(|n| workload::message(n, 100)).collect();
                let start = Instant::now();
                runtime.block_on(async {
                    for lines in lines.chunks(burst) {
                        transport.receive(
                            lines.iter().map(|line| baileys::parse_message(line).unwrap()),
                        );
                        assert_eq!(reads.by_ref().take(burst).count().await, burst);
                    }
                });
                start.elapsed()
            });
        });
        runtime.block_on(running.stop());
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(3));
    targets = composed, inbox
}
criterion_main!(benches);
