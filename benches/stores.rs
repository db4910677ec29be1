//! Lookups and durable writes on both stores. Set `TMPDIR` to the disk that you want to measure.

use std::{hint::black_box, ops::Range, time::Duration};

use chrono::DateTime;
use criterion::{BatchSize, Criterion, Throughput};
use futures::{executor::block_on, future::try_join_all};
use wa_channel::{
    AccountId, AgentId,
    bindings::{BindingKey, ThreadBinding, ThreadBindingStore},
    store::{Batch, Entry, MemoryStore, SledStore, StateStore, Write},
};

const RECORDS: u64 = 100_000;
const BURST: u64 = 50;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .configure_from_args();
    let dir = tempfile::tempdir().unwrap();
    measure(&mut criterion, "memory", &MemoryStore::new());
    measure(&mut criterion, "sled", &SledStore::open(&dir).unwrap());
    criterion.final_summary();
}

fn measure(criterion: &mut Criterion, name: &str, store: &(impl StateStore + ThreadBindingStore)) {
    let mut group = criterion.benchmark_group(name);
    let bind = |bindings: Vec<ThreadBinding>| {
        block_on(try_join_all(bindings.into_iter().map(|binding| store.upsert(binding)))).unwrap()
    };
    let mut used = 0;
    let mut fresh = |count| {
        used += count;
        used - count..used
    };

    let mut keys = Vec::new();
    group.bench_function("lookup in 100k bindings", |bencher| {
        if keys.is_empty() {
            let all = bindings(fresh(RECORDS));
            keys.extend(all.iter().map(|binding| binding.key.clone()));
            fastrand::Rng::with_seed(1).shuffle(&mut keys);
            bind(all);
        }
        let mut keys = keys.iter().cycle();
        bencher.iter(|| black_box(block_on(store.get(keys.next().unwrap())).unwrap().unwrap()));
    });

    for writers in [1, 64] {
        group.throughput(Throughput::Elements(writers));
        group.bench_function(format!("durable bind, {writers} at once"), |bencher| {
            bencher.iter_batched(|| bindings(fresh(writers)), bind, BatchSize::SmallInput);
        });
    }

    group.throughput(Throughput::Elements(BURST));
    group.bench_function("commit 50 messages, then delete each", |bencher| {
        let run = |(burst, deletes): (Batch, Vec<Batch>)| {
            block_on(store.commit(burst)).unwrap();
            block_on(try_join_all(deletes.into_iter().map(|batch| store.commit(batch)))).unwrap()
        };
        bencher.iter_batched(|| messages(fresh(BURST)), run, BatchSize::SmallInput);
    });
}

/// Scattered, as WhatsApp's ids are.
fn stanza_id(n: u64) -> String {
    format!("3EB0{:016X}", n.wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

fn bindings(numbers: Range<u64>) -> Vec<ThreadBinding> {
    let binding = |n| {
        let chat = format!("+1555{:07}", n % 1000);
        let key = BindingKey {
            account_id: AccountId::default(),
            chat: chat.parse().unwrap(),
            stanza_id: stanza_id(n).parse().unwrap(),
        };
        let session = format!("agent:main:whatsapp:dm:{chat}").parse().unwrap();
        ThreadBinding::new(key, session, AgentId::default(), DateTime::UNIX_EPOCH)
    };
    numbers.map(binding).collect()
}

/// One batch with an inbox row and a dedupe mark for each message, and a batch to delete each row.
fn messages(numbers: Range<u64>) -> (Batch, Vec<Batch>) {
    let (mut burst, mut deletes) = (Batch::default(), Vec::new());
    for n in numbers {
        let key = format!("inbox/default/{n:016x}");
        let row = Entry { value: vec![b'x'; 300], expires_at: None };
        let mark = Entry { value: Vec::new(), expires_at: Some(DateTime::UNIX_EPOCH) };
        burst.writes.push(Write { key: key.clone(), entry: Some(row) });
        burst.writes.push(Write { key: format!("seen/{}", stanza_id(n)), entry: Some(mark) });
        let mut delete = Batch::default();
        delete.writes.push(Write { key, entry: None });
        deletes.push(delete);
    }
    (burst, deletes)
}
