//! Lookups and durable writes on both stores, beside SQLite and a bare sync.
//!
//! Set `TMPDIR` to the disk that you want to measure.

use std::{hint::black_box, io::Write as _, ops::Range, path::Path, time::Duration};

use chrono::{DateTime, Utc};
use criterion::{BatchSize, Criterion, Throughput};
use futures::{executor::block_on, future::try_join_all};
use rusqlite::Connection;
use wa_channel::{
    AccountId, AgentId,
    bindings::{BindingKey, ThreadBinding, ThreadBindingStore},
    store::{Batch, Entry, MemoryStore, SledStore, StateStore, Write},
};

const SIZES: [u64; 2] = [100_000, 1_000_000];
/// As much as sled is given.
const CACHE_KIB: i64 = 12 << 10;
const BURST: u64 = 50;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        // Long enough to pay for many of the checkpoints that the writes cause.
        .measurement_time(Duration::from_secs(3))
        .sample_size(20)
        .configure_from_args();
    let dir = tempfile::tempdir().unwrap();
    measure(&mut criterion, "memory", &MemoryStore::new());
    measure(&mut criterion, "sled", &SledStore::open(&dir).unwrap());
    sqlite(&mut criterion, &dir.path().join("sqlite"));
    let file = std::fs::File::create(dir.path().join("bare")).unwrap();
    criterion.bench_function("bare append and fdatasync", |bencher| {
        bencher.iter(|| (&file).write_all(&[0; 300]).and_then(|()| file.sync_data()).unwrap());
    });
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
    for size in SIZES {
        group.bench_function(format!("lookup in {size} bindings"), |bencher| {
            while (keys.len() as u64) < size {
                let some = bindings(fresh(10_000));
                keys.extend(some.iter().map(|binding| binding.key.clone()));
                bind(some);
            }
            let lookup = || block_on(store.get(&keys[fastrand::usize(..keys.len())]));
            bencher.iter(|| black_box(lookup().unwrap().unwrap()));
        });
    }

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

/// The same records and typed results, with WAL, cached statements and a sync for each group.
fn sqlite(criterion: &mut Criterion, path: &Path) {
    let (mut group, db) = (criterion.benchmark_group("sqlite"), Connection::open(path).unwrap());
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -{CACHE_KIB};
         CREATE TABLE bindings (account, chat, id, session, agent, bound_at, active_at,
             PRIMARY KEY (account, chat, id)) WITHOUT ROWID"
    ))
    .unwrap();
    let bind = |bindings: Vec<ThreadBinding>| {
        let transaction = db.unchecked_transaction().unwrap();
        let sql = "INSERT OR REPLACE INTO bindings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6)";
        let mut insert = db.prepare_cached(sql).unwrap();
        for ThreadBinding { key, session_key, agent_id, bound_at, .. } in bindings {
            let (account, chat, id) = columns(&key);
            let at = bound_at.timestamp_millis();
            insert
                .execute((account, chat, id, session_key.as_str(), agent_id.as_str(), at))
                .unwrap();
        }
        transaction.commit().unwrap();
    };
    let lookup = |key: &BindingKey| {
        let sql =
            "SELECT session, agent, bound_at FROM bindings WHERE (account, chat, id) = (?, ?, ?)";
        db.prepare_cached(sql)?.query_row(columns(key), |row| {
            let session = row.get_ref(0)?.as_str()?.parse().unwrap();
            let agent = row.get_ref(1)?.as_str()?.parse().unwrap();
            let at = DateTime::from_timestamp_millis(row.get(2)?).unwrap();
            Ok(ThreadBinding::new(key.clone(), session, agent, at))
        })
    };
    let mut keys = Vec::new();
    for size in SIZES {
        group.bench_function(format!("lookup in {size} bindings"), |bencher| {
            while (keys.len() as u64) < size {
                let some = bindings(keys.len() as u64..keys.len() as u64 + 10_000);
                keys.extend(some.iter().map(|binding| binding.key.clone()));
                bind(some);
            }
            bencher.iter(|| black_box(lookup(&keys[fastrand::usize(..keys.len())]).unwrap()));
        });
    }
    let mut firsts = (keys.len() as u64..).step_by(64);
    group.throughput(Throughput::Elements(64)).bench_function(
        "durable bind, 64 at once",
        |bencher| {
            let fresh = || firsts.next().map(|first| bindings(first..first + 64)).unwrap();
            bencher.iter_batched(fresh, bind, BatchSize::SmallInput);
        },
    );
}

fn columns(key: &BindingKey) -> (&str, String, &str) {
    (key.account_id.as_str(), key.chat.to_string(), key.stanza_id.as_str())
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
        ThreadBinding::new(key, session, AgentId::default(), Utc::now())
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
