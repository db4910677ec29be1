//! A damaged store opens with every record, or is refused with every byte left as it was.

use std::{fs, path::Path};

use fastrand::Rng;
use futures::{executor::block_on, future::try_join_all};
use wa_channel::{
    StoreErrorKind,
    bindings::ThreadBindingStore,
    store::{SledStore, StateStore, Write},
};

use crate::support::{Contents, Files, LARGE, binding, commit, contents, put, read_files, restore};

const LOG: &str = "store/sled/db";
const JOURNAL: &str = "store/journal.0";
const STATUS: &str = "store.status";

/// A store's contents, and its files both after a kill and after a clean close.
fn sample() -> (Contents, [Files; 2]) {
    let dir = tempfile::tempdir().unwrap();
    let mut store = SledStore::open(&dir).unwrap();
    block_on(try_join_all((0..200).map(|n| store.upsert(binding(n))))).unwrap();
    commit(&store, [put("large", [1; LARGE])]);
    for round in 0..40 {
        // Each reopening moves the journal into sled, whose log grows to several segments. The last
        // rounds stay in the journal.
        if round % 10 == 0 {
            drop(store);
            store = SledStore::open(&dir).unwrap();
        }
        let key = |round: u8, n| format!("{round:02}/{n}");
        let puts = (0..60).map(|n| put(key(round, n), [round; 700]));
        let deletes = (0..56).map(|n| Write { key: key(round.wrapping_sub(3), n), entry: None });
        commit(&store, puts.chain(deletes));
    }
    let (expected, killed) = (contents(&store), read_files(dir.path()));
    drop(store);
    (expected, [killed, read_files(dir.path())])
}

fn is_refused(files: &Files, expected: &Contents, what: &str) -> bool {
    let dir = restore(files);
    match SledStore::open(&dir) {
        Ok(store) => {
            assert!(contents(&store) == *expected, "{what}: opened with other contents");
            false
        }
        Err(error) => {
            assert_eq!(error.kind(), StoreErrorKind::Damaged, "{what}: {error}");
            assert!(read_files(dir.path()) == *files, "{what}: the files were changed");
            true
        }
    }
}

#[test]
fn random_damage_is_harmless_or_refused() {
    let (expected, states) = sample();
    for (state, sound) in states.iter().enumerate() {
        assert!(!is_refused(sound, &expected, "no damage"));
        let targets: Vec<_> = sound.keys().filter(|path| !sound[*path].is_empty()).collect();
        let refusals = (0..45).filter(|&seed| {
            let (mut rng, mut files) = (Rng::with_seed(seed), sound.clone());
            let path = if rng.bool() { Path::new(LOG) } else { rng.choice(&targets).unwrap() };
            let bytes = files.get_mut(path).unwrap();
            let offset = rng.usize(..bytes.len());
            match seed % 3 {
                0 => bytes.truncate(offset),
                1 => bytes[offset] ^= 1 << rng.u8(..8),
                _ => bytes[offset..].iter_mut().take(4096).for_each(|byte| *byte = 0),
            }
            is_refused(&files, &expected, &format!("state {state}, seed {seed}, {path:?}"))
        });
        assert!(refusals.count() > 20, "the damage is too light to show anything");
    }
}

#[test]
fn a_deleted_or_emptied_file_is_harmless_or_refused() {
    let (expected, states) = sample();
    for sound in &states {
        for path in sound.keys().filter(|path| !sound[*path].is_empty()) {
            let vital =
                [LOG, JOURNAL, STATUS, "store/values"].iter().any(|vital| path.starts_with(vital));
            let mut files = sound.clone();
            files.insert(path.clone(), Vec::new());
            assert!(is_refused(&files, &expected, &format!("emptied {path:?}")) || !vital);
            files.remove(path);
            assert!(is_refused(&files, &expected, &format!("deleted {path:?}")) || !vital);
        }
        let mut files = sound.clone();
        files.retain(|path, _| !path.starts_with("store"));
        assert!(is_refused(&files, &expected, "deleted the data directory"));
    }
}

#[test]
fn a_log_that_went_back_one_commit_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let store = SledStore::open(&dir).unwrap();
    commit(&store, [put("first", "v")]);
    let mut files = read_files(dir.path());
    commit(&store, [put("second", "v")]);
    files.insert(STATUS.into(), fs::read(dir.path().join(STATUS)).unwrap());
    let error = SledStore::open(restore(&files)).unwrap_err();
    assert_eq!(error.to_string(), "the store is damaged: it holds 1 of its 2 commits");
}

#[test]
fn a_commit_torn_by_a_crash_is_whole_or_absent() {
    let dir = tempfile::tempdir().unwrap();
    let store = SledStore::open(&dir).unwrap();
    commit(&store, [put("first", "v")]);
    let (before, mut files) = (contents(&store), read_files(dir.path()));
    commit(&store, (0..40).map(|n| put(n.to_string(), [1; 100])));
    let (after, log) = (contents(&store), fs::read(dir.path().join(JOURNAL)).unwrap());

    let start =
        files[Path::new(JOURNAL)].iter().zip(&log).take_while(|(old, new)| old == new).count();
    let end = log.iter().rposition(|byte| *byte == 1).unwrap();
    let mut outcomes = Vec::new();
    for cut in (start..=end).step_by((end - start) / 12).chain([end + 1]) {
        files.insert(JOURNAL.into(), log[..cut].to_vec());
        let torn = restore(&files);
        outcomes.push(contents(&SledStore::open(&torn).unwrap()));
    }
    outcomes.dedup();
    assert!(outcomes == [before, after]);
}

#[test]
fn damage_to_any_commit_in_the_journal_is_refused() {
    let (expected, [killed, _]) = sample();
    let end = killed[Path::new(JOURNAL)].iter().rposition(|byte| *byte != 0).unwrap();
    for offset in [0, 8, 12, 20, end / 2, end] {
        let mut files = killed.clone();
        files.get_mut(Path::new(JOURNAL)).unwrap()[offset] ^= 0x40;
        assert!(is_refused(&files, &expected, &format!("byte {offset}")));
    }
}

#[test]
fn a_value_damaged_while_open_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let store = SledStore::open(&dir).unwrap();
    commit(&store, [put("large", [1; LARGE])]);
    let file = fs::read_dir(dir.path().join("store/values")).unwrap().next().unwrap().unwrap();
    fs::write(file.path(), [2; LARGE]).unwrap();
    assert_eq!(block_on(store.read("large")).unwrap_err().kind(), StoreErrorKind::Damaged);
}

#[test]
fn damage_done_while_the_store_was_open_is_not_sealed_in() {
    let (expected, [killed, _]) = sample();
    let refusals = (0..12).filter(|&seed| {
        let dir = restore(&killed);
        let store = SledStore::open(&dir).unwrap();
        let mut log = fs::read(dir.path().join(LOG)).unwrap();
        // In a record that this run's recovery has just moved out of the journal.
        let offset = log.windows(700).rposition(|value| value == [37 + seed % 3; 700]).unwrap();
        log[offset + usize::from(seed)] ^= 1;
        fs::write(dir.path().join(LOG), log).unwrap();
        drop(store);
        let reopened = SledStore::open(&dir).map(|store| assert!(contents(&store) == expected));
        reopened.inspect_err(|error| assert_eq!(error.kind(), StoreErrorKind::Damaged)).is_err()
    });
    assert!(refusals.count() > 0, "the damage is too light to show anything");
}
