//! Opening, closing and sharing a `SledStore`.

use std::{fs, path::Path, thread};

use futures::{FutureExt, executor::block_on};
use tempfile::tempdir;
use wa_channel::{
    StoreErrorKind,
    bindings::ThreadBindingStore,
    store::{MemoryStore, SledStore, StateStore, Write},
};

use crate::support::{LARGE, at, batch, binding, commit, contents, put, read_files, restore, walk};

fn value_files(dir: &Path) -> usize {
    walk(&dir.join("store/values")).len()
}

#[test]
fn reopens_at_once_with_even_relaxed_writes() {
    let dir = tempdir().unwrap();
    let mut expected = Default::default();
    for n in 0..20 {
        let store = SledStore::open(&dir).unwrap();
        assert_eq!(contents(&store), expected);
        block_on(store.upsert(binding(n))).unwrap();
        block_on(store.touch(&binding(n).key, at(5))).unwrap();
        let mut relaxed = batch([put(n.to_string(), "v")]);
        relaxed.relaxed = true;
        block_on(store.commit(relaxed)).unwrap();
        expected = contents(&store);
    }
    assert_eq!((expected.0.len(), expected.1.len()), (20, 20));
}

#[test]
fn every_form_of_session_key_reads_back_as_it_was() {
    let dir = tempdir().unwrap();
    let (store, memory) = (SledStore::open(&dir).unwrap(), MemoryStore::new());
    let chats = ["+15550000002", "+5215550000002", "123@lid", "123@hosted.lid", "456@g.us"];
    let forms =
        ["main", "whatsapp:dm:#", "whatsapp:a:dm:#", "whatsapp:ab:dm:#", "whatsapp:group:#"];
    let mut sessions = Vec::new();
    for (agent, suffix) in [("main", ""), ("desk", ""), ("main", ":more")] {
        for chat in chats {
            sessions
                .extend(forms.map(|it| format!("agent:{agent}:{}{suffix}", it.replace('#', chat))));
        }
    }
    for (n, session) in sessions.iter().enumerate() {
        for chat in chats {
            let mut binding = binding(n);
            (binding.key.chat, binding.session_key) =
                (chat.parse().unwrap(), session.parse().unwrap());
            block_on(store.upsert(binding.clone())).unwrap();
            assert_eq!(block_on(store.get(&binding.key)).unwrap().as_ref(), Some(&binding));
            block_on(memory.upsert(binding)).unwrap();
        }
    }
    assert_eq!(contents(&store), contents(&memory));
}

#[test]
fn a_second_open_is_refused_until_the_last_clone_goes() {
    let dir = tempdir().unwrap();
    let store = SledStore::open(&dir).unwrap();
    let clone = store.clone();
    drop(store);
    let error = SledStore::open(&dir).unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Locked);
    assert!(error.to_string().contains("store.lock is locked"), "{error}");
    commit(&clone, [put("k", "v")]);
    drop(clone);
    assert_eq!(contents(&SledStore::open(&dir).unwrap()).0.len(), 1);
}

#[cfg(unix)]
#[test]
fn everything_is_private() {
    use std::os::unix::fs::PermissionsExt;

    let parent = tempdir().unwrap();
    // The second open writes a snapshot.
    for _ in 0..2 {
        let store = SledStore::open(parent.path().join("new/state")).unwrap();
        commit(&store, [put("large", [1; LARGE]), put("k".repeat(200_000), "makes a blob")]);
        commit(&store, []);
        for path in walk(parent.path()) {
            let mode = fs::metadata(&path).unwrap().permissions().mode() & 0o777;
            assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
        }
    }
}

#[test]
fn a_file_in_place_of_the_directory_is_an_io_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(SledStore::open(&file).unwrap_err().kind(), StoreErrorKind::Io);
}

#[test]
fn what_a_kill_leaves_behind_is_cleared() {
    let dir = tempdir().unwrap();
    let store = SledStore::open(&dir).unwrap();
    commit(&store, [put("k", [1; LARGE])]);
    let (expected, killed) = (contents(&store), read_files(dir.path()));
    drop(store);
    let leftovers =
        ["store/sled/snap.00000000FFFFFFFF.generating", "store/values/7", "store.tmp/sled/db"];
    for mut files in [killed, read_files(dir.path())] {
        files.extend(leftovers.map(|path| (path.into(), b"half".to_vec())));
        let dir = restore(&files);
        assert_eq!(contents(&SledStore::open(&dir).unwrap()), expected);
        assert_eq!(leftovers.map(|path| dir.path().join(path).exists()), [false; 3]);
    }
}

#[test]
fn a_half_made_store_is_finished() {
    let before_rename = restore(&[("store.tmp/sled/conf".into(), b"segment_si".to_vec())].into());
    let before_status = tempdir().unwrap();
    drop(SledStore::open(&before_status).unwrap());
    fs::remove_file(before_status.path().join("store.status")).unwrap();
    for dir in [before_rename, before_status] {
        commit(&SledStore::open(&dir).unwrap(), [put("k", "v")]);
        assert_eq!(contents(&SledStore::open(&dir).unwrap()).0.len(), 1);
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let dir = tempdir().unwrap();
    drop(SledStore::open(&dir).unwrap());
    let status = dir.path().join("store.status");
    assert!(fs::read_to_string(&status).unwrap().starts_with("format=1 "));
    let fields = "format=2 unknown=field";
    let check = crc32fast::hash(fields.as_bytes());
    fs::write(status, format!("{fields} check={check:08x}\n")).unwrap();
    let before = read_files(dir.path());
    assert_eq!(SledStore::open(&dir).unwrap_err().kind(), StoreErrorKind::NewerFormat);
    assert!(read_files(dir.path()) == before);
}

#[test]
fn large_values_give_their_space_back() {
    let dir = tempdir().unwrap();
    let store = SledStore::open(&dir).unwrap();
    commit(&store, ["kept", "replaced", "deleted"].map(|key| put(key, [1; LARGE])));
    commit(&store, [put("replaced", "small"), Write { key: "deleted".into(), entry: None }]);
    let mut refused = batch([put("refused", [1; LARGE])]);
    refused.conditions.push(wa_channel::store::Condition { key: "kept".into(), value: None });
    assert!(!block_on(store.commit(refused)).unwrap());
    drop(store);
    assert_eq!(value_files(dir.path()), 1);
}

#[test]
fn abandoned_writes_keep_their_order_and_harm_nothing() {
    let dir = tempdir().unwrap();
    let store = SledStore::open(&dir).unwrap();
    for n in 0..3000 {
        let _ =
            store.commit(batch([put("a", n.to_string()), put("b", n.to_string())])).now_or_never();
    }
    commit(&store, [put("a", "last")]);
    let _ = store.upsert(binding(0)).now_or_never();
    drop(store);
    let (entries, bindings) = contents(&SledStore::open(&dir).unwrap());
    assert_eq!((entries.len(), &entries[0].1.value[..]), (2, &b"last"[..]));
    assert_eq!(bindings, [binding(0)]);
}

#[test]
fn a_reader_on_another_thread_sees_whole_batches_and_replaced_files() {
    let dir = tempdir().unwrap();
    let store = SledStore::open(&dir).unwrap();
    let write = |n: u8| {
        commit(
            &store,
            (0..50).map(|k| put(format!("k{k}"), [n])).chain([put("large", [n; LARGE])]),
        );
    };
    write(0);
    thread::scope(|scope| {
        let writer = scope.spawn(|| (1..100).for_each(write));
        while !writer.is_finished() {
            let seen = block_on(store.scan("k", None, 99)).unwrap();
            assert!(seen.iter().all(|(_, entry)| *entry == seen[0].1), "{seen:?}");
            assert_eq!(block_on(store.read("large")).unwrap().unwrap().value.len(), LARGE);
        }
    });
}

#[test]
fn a_large_value_that_cannot_be_written_fails_only_its_own_batch() {
    let dir = tempdir().unwrap();
    let (store, values) = (SledStore::open(&dir).unwrap(), dir.path().join("store/values"));
    fs::remove_dir(&values).unwrap();
    block_on(store.commit(batch([put("k", "v"), put("large", [1; LARGE])]))).unwrap_err();
    assert_eq!(contents(&store), Default::default());
    fs::create_dir(&values).unwrap();
    commit(&store, [put("large", [1; LARGE])]);
}

#[test]
fn after_a_failed_checkpoint_only_reads_work_and_nothing_is_lost() {
    let dir = tempdir().unwrap();
    let (store, blobs) = (SledStore::open(&dir).unwrap(), dir.path().join("store/sled/blobs"));
    fs::remove_dir(&blobs).unwrap();
    fs::write(&blobs, "").unwrap();
    let write = |n: usize| {
        block_on(store.commit(batch((0..50).map(|k| put(format!("{n}/{k}"), [1; 4000])))))
    };
    let durable = (0..500).take_while(|n| write(*n).is_ok()).count();

    let error = block_on(store.upsert(binding(0))).unwrap_err();
    assert!(error.to_string().contains("no writes until it is reopened"), "{error}");
    assert!(contents(&store).0.len() >= durable * 50);
    drop(store);
    fs::remove_file(&blobs).unwrap();
    let store = SledStore::open(&dir).unwrap();
    assert!([durable * 50, durable * 50 + 50].contains(&contents(&store).0.len()));
    commit(&store, [put("k", "v")]);
}
