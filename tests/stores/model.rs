//! Whatever the calls, sled answers as memory does.

use std::time::Duration;

use futures::executor::block_on;
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use wa_channel::{
    bindings::{ThreadBindingStore, ThreadLimits},
    store::{Batch, Condition, Entry, MemoryStore, SledStore, StateStore, Write},
};

use crate::support::{LARGE, at, batch, binding, contents, read_files, restore};

proptest! {
    #![proptest_config(Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn sled_matches_memory(runs in vec((vec(call(), 0..60), any::<bool>()), 1..4)) {
        let (memory, mut dir) = (MemoryStore::new(), tempfile::tempdir().unwrap());
        for (calls, crash) in runs {
            let sled = SledStore::open(&dir).unwrap();
            prop_assert_eq!(contents(&sled), contents(&memory));
            for call in calls {
                prop_assert_eq!(block_on(call.on(&sled)), block_on(call.on(&memory)), "{:?}", call);
            }
            prop_assert_eq!(contents(&sled), contents(&memory));
            if crash {
                // The second commit returns once the first has finished removing files.
                for _ in 0..2 {
                    block_on(sled.commit(Batch::default())).unwrap();
                }
                let left = restore(&read_files(dir.path()));
                drop(sled);
                dir = left;
            }
        }
    }
}

#[derive(Clone, Debug)]
enum Call {
    Read(String),
    Scan(String, Option<String>, usize),
    Commit(Batch),
    Purge(i64),
    Upsert(usize, i64, Option<ThreadLimits>),
    Get(usize),
    Touch(usize, i64),
    Remove(usize),
    List(Option<usize>, Option<usize>, usize),
    Prune(usize, ThreadLimits, i64),
}

impl Call {
    async fn on(&self, store: &(impl StateStore + ThreadBindingStore)) -> String {
        let key = |n| binding(n).key;
        match self.clone() {
            Self::Read(key) => format!("{:?}", store.read(&key).await),
            Self::Scan(prefix, after, limit) => {
                format!("{:?}", store.scan(&prefix, after.as_deref(), limit).await)
            }
            Self::Commit(batch) => format!("{:?}", store.commit(batch).await),
            Self::Purge(now) => format!("{:?}", store.purge(at(now)).await),
            Self::Upsert(n, bound_at, limits) => {
                let mut binding = binding(n);
                (binding.bound_at, binding.limits) = (at(bound_at), limits);
                format!("{:?}", store.upsert(binding).await)
            }
            Self::Get(n) => format!("{:?}", store.get(&key(n)).await),
            Self::Touch(n, to) => format!("{:?}", store.touch(&key(n), at(to)).await),
            Self::Remove(n) => format!("{:?}", store.remove(&key(n)).await),
            Self::List(account, after, limit) => {
                let (account, after) = (account.map(|n| key(n).account_id), after.map(key));
                format!("{:?}", store.list(account.as_ref(), after.as_ref(), limit).await)
            }
            Self::Prune(n, limits, now) => {
                format!("{:?}", store.prune(&key(n).account_id, limits, at(now)).await)
            }
        }
    }
}

fn call() -> impl Strategy<Value = Call> {
    let n = || 0..8_usize;
    prop_oneof![
        1 => key().prop_map(Call::Read),
        2 => (key(), option::of(key()), n()).prop_map(|(p, a, limit)| Call::Scan(p, a, limit)),
        6 => any_batch().prop_map(Call::Commit),
        1 => time().prop_map(Call::Purge),
        3 => (n(), time(), option::of(limits())).prop_map(|(n, t, own)| Call::Upsert(n, t, own)),
        1 => n().prop_map(Call::Get),
        2 => (n(), time()).prop_map(|(n, to)| Call::Touch(n, to)),
        1 => n().prop_map(Call::Remove),
        1 => (option::of(n()), option::of(n()), n()).prop_map(|(a, b, c)| Call::List(a, b, c)),
        1 => (n(), limits(), time()).prop_map(|(n, limits, now)| Call::Prune(n, limits, now)),
    ]
}

fn any_batch() -> impl Strategy<Value = Batch> {
    let value = || select(vec![vec![], vec![1], vec![1; LARGE], vec![2; LARGE]]);
    let entry = (value(), option::of(time()))
        .prop_map(|(value, expiry)| Entry { value, expires_at: expiry.map(at) });
    let write = (key(), option::weighted(0.7, entry)).prop_map(|(key, entry)| Write { key, entry });
    let condition = (key(), option::of(value())).prop_map(|(key, value)| Condition { key, value });
    (vec(write, 0..5), vec(condition, 0..2), any::<bool>()).prop_map(|(writes, ifs, relaxed)| {
        let mut batch = batch(writes);
        (batch.conditions, batch.relaxed) = (ifs, relaxed);
        batch
    })
}

fn key() -> impl Strategy<Value = String> {
    vec(select(&['a', 'b', 'é'][..]), 0..3).prop_map(String::from_iter)
}

fn time() -> impl Strategy<Value = i64> {
    -5..6_i64
}

fn limits() -> impl Strategy<Value = ThreadLimits> {
    let limit = || option::of((0..8_u64).prop_map(Duration::from_millis));
    (limit(), limit()).prop_map(|(idle, max_age)| ThreadLimits { idle, max_age })
}
