//! Enough writes to fill the journal many times, so that reads and kills meet checkpoints.

use std::{fs, path::Path};

use fastrand::Rng;
use futures::executor::block_on;
use wa_channel::store::{Batch, Entry, MemoryStore, SledStore, StateStore, Write};

use crate::support::{LARGE, at, batch, commit, contents, put, read_files};

const COUNT: &str = "count";
/// A checkpoint starts after about this many steps.
const STEPS_A_JOURNAL: u64 = 50;

fn key(rng: &mut Rng) -> String {
    format!("{:03}", rng.u32(..600))
}

/// The `n`th batch, which leaves `n` under [`COUNT`].
fn step(n: u64) -> Batch {
    let mut rng = Rng::with_seed(n);
    let writes = (0..40).map(|_| {
        let length = if rng.u8(..100) == 0 { LARGE } else { rng.usize(2000..4000) };
        let expires_at = rng.bool().then(|| at(rng.i64(0..100)));
        let entry = (rng.u8(..10) < 7).then(|| Entry { value: vec![n as u8; length], expires_at });
        Write { key: key(&mut rng), entry }
    });
    let mut batch = batch(writes.chain([put(COUNT, n.to_string())]));
    batch.relaxed = n % 3 == 1;
    batch
}

fn steps_in(store: &SledStore) -> u64 {
    let count = block_on(store.read(COUNT)).unwrap();
    count.map_or(0, |entry| String::from_utf8(entry.value).unwrap().parse().unwrap())
}

fn journal_bytes(dir: &Path) -> u64 {
    let length = |name| fs::metadata(dir.join("store").join(name)).unwrap().len();
    length("journal.0") + length("journal.1")
}

#[test]
fn reads_are_right_throughout_and_the_journal_stays_small() {
    let (dir, memory, mut rng) =
        (tempfile::tempdir().unwrap(), MemoryStore::new(), Rng::with_seed(0));
    let store = SledStore::open(&dir).unwrap();
    for n in 1..=8 * STEPS_A_JOURNAL {
        let (key, limit) = (key(&mut rng), rng.usize(1..40));
        let now = at(if n % 16 == 0 { rng.i64(0..20) } else { -1 });
        let answers = |store: &dyn StateStore| {
            block_on(async {
                store.commit(step(n)).await.unwrap();
                let page = store.scan(&key[..1], Some(&key), limit).await.unwrap();
                (page, store.read(&key).await.unwrap(), store.purge(now).await.unwrap())
            })
        };
        assert!(answers(&store) == answers(&memory), "step {n}");
    }
    assert!(journal_bytes(dir.path()) < 26 << 20);
    drop(store);
    assert!(contents(&SledStore::open(&dir).unwrap()) == contents(&memory));
}

#[test]
fn a_scan_goes_on_past_a_long_run_of_removed_entries() {
    let dir = tempfile::tempdir().unwrap();
    let keys = || (0..1000).map(|n| format!("{n:04}"));
    commit(&SledStore::open(&dir).unwrap(), keys().map(|key| put(key, "v")));
    let store = SledStore::open(&dir).unwrap();
    commit(&store, keys().take(999).map(|key| Write { key, entry: None }));
    assert_eq!(block_on(store.scan("", None, 1)).unwrap()[0].0, "0999");
}

#[test]
fn a_short_lived_value_is_gone_from_the_disk_after_a_close() {
    let (dir, secret) = (tempfile::tempdir().unwrap(), b"see you at noon");
    let is_on_disk = || {
        let files = read_files(dir.path());
        files.values().any(|bytes| bytes.windows(secret.len()).any(|part| part == secret))
    };
    let store = SledStore::open(&dir).unwrap();
    commit(&store, [put("row", *secret)]);
    assert!(is_on_disk());
    commit(&store, [Write { key: "row".into(), entry: None }]);
    drop(store);
    assert!(!is_on_disk());
}

#[cfg(unix)]
mod killed {
    use std::{
        io::{BufRead, BufReader},
        process::{Command, Stdio},
    };

    use super::*;

    const DIR: &str = "WA_CHURN_DIR";
    const DURABLE: &str = "durable: ";

    #[test]
    fn a_kill_leaves_every_durable_batch_and_no_part_of_another() {
        let rounds = std::env::var("WA_CRASH_ROUNDS").map_or(4, |rounds| rounds.parse().unwrap());
        let (dir, memory, mut done) = (tempfile::tempdir().unwrap(), MemoryStore::new(), 0);
        for seed in 0..rounds {
            let mut child = Command::new(std::env::current_exe().unwrap())
                .args(["--exact", "churn::killed::child", "--ignored", "--nocapture"])
                .env(DIR, dir.path())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            // Soon after the first, second or third checkpoint has begun.
            let goal = done + STEPS_A_JOURNAL * (1 + seed % 3) + Rng::with_seed(seed).u64(..20);
            let mut durable = done;
            for line in BufReader::new(child.stdout.take().unwrap()).lines() {
                let line = line.unwrap();
                durable = line.split_once(DURABLE).map_or(durable, |(_, n)| n.parse().unwrap());
                if durable >= goal {
                    child.kill().unwrap();
                }
            }
            child.wait().unwrap();
            assert!(durable >= goal, "the child ended by itself");

            let store = SledStore::open(&dir).unwrap();
            let found = steps_in(&store);
            assert!(found >= durable, "seed {seed}: {found} of {durable} steps");
            (done + 1..=found).for_each(|n| assert!(block_on(memory.commit(step(n))).unwrap()));
            assert!(contents(&store) == contents(&memory), "seed {seed}");
            done = found;
        }
    }

    #[test]
    #[ignore = "the test above runs it as its child process"]
    fn child() {
        let Ok(dir) = std::env::var(DIR) else { return };
        let store = SledStore::open(dir).unwrap();
        for n in steps_in(&store) + 1.. {
            let is_durable = !step(n).relaxed;
            block_on(store.commit(step(n))).unwrap();
            if is_durable {
                println!("{DURABLE}{n}");
            }
        }
    }
}
