use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use chrono::{DateTime, Utc};
use futures::executor::block_on;
use wa_channel::{
    AgentId,
    bindings::{BindingKey, ThreadBinding, ThreadBindingStore},
    store::{Batch, Entry, StateStore, Write},
};

/// Long enough for a value to get a file of its own.
pub(crate) const LARGE: usize = 10_000;

pub(crate) type Contents = (Vec<(String, Entry)>, Vec<ThreadBinding>);
pub(crate) type Files = BTreeMap<PathBuf, Vec<u8>>;

pub(crate) fn at(millis: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(millis).unwrap()
}

pub(crate) fn put(key: impl Into<String>, value: impl Into<Vec<u8>>) -> Write {
    Write { key: key.into(), entry: Some(Entry { value: value.into(), expires_at: None }) }
}

pub(crate) fn batch(writes: impl IntoIterator<Item = Write>) -> Batch {
    let mut batch = Batch::default();
    batch.writes.extend(writes);
    batch
}

pub(crate) fn commit(store: &impl StateStore, writes: impl IntoIterator<Item = Write>) {
    assert!(block_on(store.commit(batch(writes))).unwrap());
}

pub(crate) fn binding(n: usize) -> ThreadBinding {
    let key = BindingKey {
        account_id: ["a", "ab"][n % 2].parse().unwrap(),
        chat: ["+15550000002", "123@lid", "456@g.us"][n % 3].parse().unwrap(),
        stanza_id: format!("ID{n}").parse().unwrap(),
    };
    ThreadBinding::new(key, format!("session:{n}").parse().unwrap(), AgentId::default(), at(0))
}

pub(crate) fn contents(store: &(impl StateStore + ThreadBindingStore)) -> Contents {
    let entries = block_on(store.scan("", None, usize::MAX)).unwrap();
    (entries, block_on(store.list(None, None, usize::MAX)).unwrap())
}

/// Every file and directory below `dir`.
pub(crate) fn walk(dir: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let with_descendants = |path: PathBuf| {
        let descendants = if path.is_dir() { walk(&path) } else { Vec::new() };
        descendants.into_iter().chain([path])
    };
    children.flat_map(with_descendants).collect()
}

/// Read while the store is open and idle, these are what a kill would leave.
pub(crate) fn read_files(dir: &Path) -> Files {
    let files = walk(dir).into_iter().filter(|path| path.is_file());
    files.map(|path| (path.strip_prefix(dir).unwrap().into(), fs::read(&path).unwrap())).collect()
}

pub(crate) fn restore(files: &Files) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (path, bytes) in files {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    dir
}
