//! The contract of [`StateStore`], as checks.

use chrono::{DateTime, Utc};
use futures::{FutureExt, future::join_all, join};

use super::stores::{MANY, RACERS, UNDER_A_MILLISECOND, at, ok, successes};
use crate::store::{Batch, Condition, Entry, StateStore, Write};

/// Checks a [`StateStore`] against its contract. The store must be empty, and is left empty.
///
/// It cannot check what survives a crash: test that by killing a process.
///
/// ```
/// use wa_channel::{store::MemoryStore, testing::check_state_store};
///
/// futures::executor::block_on(check_state_store(&MemoryStore::new()));
/// ```
///
/// # Panics
/// At the first breach, with a message that states the rule.
pub async fn check_state_store(store: &dyn StateStore) {
    assert!(keys(store, "", None, 1).await.is_empty(), "the suite needs an empty store");
    let checks = [
        values_round_trip(store).boxed(),
        writes_apply_in_order(store).boxed(),
        scans_are_in_byte_order(store).boxed(),
        long_scans_are_complete(store).boxed(),
        conditions_guard_the_batch(store).boxed(),
        entries_last_until_purged(store).boxed(),
        one_racer_wins(store).boxed(),
        batches_appear_whole(store).boxed(),
        purge_spares_new_writes(store).boxed(),
    ];
    for check in checks {
        check.await;
        write(store, keys(store, "", None, usize::MAX).await.iter().map(|key| delete(key))).await;
        assert!(keys(store, "", None, 1).await.is_empty(), "a scan must skip removed entries");
    }
}

async fn values_round_trip(store: &dyn StateStore) {
    assert_eq!(ok(store.read("k").await), None, "an unknown key must have no entry");
    for length in [0, 1, 256, 5000, 3 << 20, 2] {
        let bytes: Vec<u8> = (0..=255).cycle().take(length).collect();
        let stored = Entry { value: bytes.clone(), expires_at: None };
        write(store, [put("k", &bytes)]).await;
        let (read, scanned) = (ok(store.read("k").await), ok(store.scan("k", None, 2).await));
        assert!(read.as_ref() == Some(&stored), "read must return the {length} bytes written");
        assert!(scanned == [("k".into(), stored)], "scan must return the {length} bytes written");
        let holds = guarded(store, [has("k", Some(&bytes))], []).await;
        assert!(holds, "a condition must match an equal value of {length} bytes");
        let other = [bytes.split_last().map_or(&[][..], |(_, rest)| rest), b"?"].concat();
        let holds = guarded(store, [has("k", Some(&other))], []).await;
        assert!(!holds, "a condition must compare all {length} bytes of a value");
    }
    for key in ["", &"long/".repeat(300)] {
        write(store, [put(key, b"v")]).await;
        assert!(value(store, key).await.is_some(), "a key of {} bytes must work", key.len());
    }
}

async fn writes_apply_in_order(store: &dyn StateStore) {
    write(store, []).await;
    write(store, [put("a", b"1"), put("a", b"2"), put("b", b"1"), delete("b")]).await;
    write(store, [delete("c"), put("c", b"1"), delete("never written")]).await;
    assert_eq!(value(store, "a").await, Some(b"2".into()), "the last write to a key must win");
    assert_eq!(keys(store, "", None, 9).await, ["a", "c"], "writes must apply in order");

    let relaxed = Batch { writes: vec![put("r", b"1")], relaxed: true, ..Batch::default() };
    assert!(ok(store.commit(relaxed).await), "a relaxed batch must apply");
    assert!(value(store, "r").await.is_some(), "a relaxed batch must be visible once it returns");
}

async fn scans_are_in_byte_order(store: &dyn StateStore) {
    // Sorted. These catch a locale's collation, UTF-16 order, and SQL patterns used as prefixes.
    let all = "B a a\u{1} a% a/1 a/10 a/2 a0 a\\ a_ ab b é \u{ffff} \u{10ffff} \u{10ffff}z";
    let all: Vec<_> = all.split(' ').collect();
    write(store, all.iter().rev().map(|key| put(key, b""))).await;
    for prefix in ["", "a", "A", "a/", "a/1", "a%", "a_", "a\\", "c", "\u{10ffff}"] {
        for after in [None, Some(""), Some("a"), Some("a/1"), Some("a/11"), Some("z")] {
            for limit in [0, 2, usize::MAX] {
                let matching = all.iter().filter(|key| key.starts_with(prefix));
                let expected: Vec<_> =
                    matching.copied().filter(|key| Some(*key) > after).take(limit).collect();
                assert_eq!(
                    keys(store, prefix, after, limit).await,
                    expected,
                    "scan({prefix:?}, {after:?}, {limit}) must give these keys, in byte order"
                );
            }
        }
    }
}

async fn long_scans_are_complete(store: &dyn StateStore) {
    let all = numbered(MANY);
    write(store, all.iter().map(|key| put(key, &[7; 200]))).await;
    for limit in [MANY - 1, MANY, MANY + 1] {
        let found = keys(store, "", None, limit).await;
        assert!(found == all[..limit.min(MANY)], "a scan for {limit} must stop only at its limit");
    }
}

async fn conditions_guard_the_batch(store: &dyn StateStore) {
    write(store, [put("full", b"1"), put("empty", b"")]).await;
    let failing =
        [has("full", None), has("full", Some(b"2")), has("empty", None), has("none", Some(b""))];
    for condition in failing {
        let conditions = [has("full", Some(b"1")), condition.clone()];
        let applied = guarded(store, conditions, [put("new", b""), delete("full")]).await;
        assert!(!applied, "a batch must be refused if any condition fails: {condition:?}");
        let left = keys(store, "", None, 9).await;
        assert_eq!(left, ["empty", "full"], "a refused batch must write nothing");
    }
    let holding = [has("full", Some(b"1")), has("empty", Some(b"")), has("new", None)];
    let applied = guarded(store, holding, [put("new", b""), delete("full")]).await;
    assert!(applied, "conditions must be checked against the state before the batch");
    assert_eq!(keys(store, "", None, 9).await, ["empty", "new"], "an accepted batch must apply");
}

async fn entries_last_until_purged(store: &dyn StateStore) {
    let before_1970 = DateTime::from_timestamp_millis(-5).unwrap();
    let due = [expiring("due", at(10) + UNDER_A_MILLISECOND), expiring("old", before_1970)];
    write(store, due.into_iter().chain([expiring("later", at(11)), put("never", b"")])).await;
    write(store, ["cleared", "deleted", "extended", "same"].map(|key| expiring(key, at(1)))).await;
    write(store, [put("cleared", b""), delete("deleted"), expiring("extended", at(99))]).await;
    write(store, [expiring("same", at(1))]).await;

    let expiry = ok(store.read("due").await).map(|entry| entry.expires_at);
    assert_eq!(expiry, Some(Some(at(10))), "an expiry must be kept, cut to the millisecond");
    assert!(!guarded(store, [has("old", None)], []).await, "an expired entry must still count");

    let purged = ok(store.purge(at(10)).await);
    assert_eq!(
        keys(store, "", None, 9).await,
        ["cleared", "extended", "later", "never"],
        "purge must remove just the entries whose latest expiry is at or before `now`"
    );
    assert_eq!(purged, 3, "purge must count what it removes");
    assert_eq!(ok(store.purge(at(10)).await), 0, "a second purge must find nothing");
}

async fn one_racer_wins(store: &dyn StateStore) {
    let mut current: Option<Vec<u8>> = None;
    for round in 0..4 {
        let race = (0..RACERS).map(|racer| {
            let writes = vec![put("k", format!("{round} {racer}").as_bytes())];
            let conditions = vec![has("k", current.as_deref())];
            store.commit(Batch { conditions, writes, relaxed: racer % 2 == 1 })
        });
        let winners = successes(join_all(race).await);
        assert_eq!(winners, 1, "of concurrent batches that each undo one condition, one must win");
        current = value(store, "k").await;
    }
}

async fn batches_appear_whole(store: &dyn StateStore) {
    let all = &numbered(20);
    let writers = (0..RACERS).map(|writer| async move {
        write(store, all.iter().map(|key| put(key, writer.to_string().as_bytes()))).await;
        let seen = ok(store.scan("", None, all.len()).await);
        let whole = seen.len() == all.len() && seen.iter().all(|(_, entry)| *entry == seen[0].1);
        assert!(whole, "concurrent batches must each apply as a whole, but a scan saw {seen:?}");
    });
    join_all(writers).await;
}

async fn purge_spares_new_writes(store: &dyn StateStore) {
    let all = numbered(MANY);
    write(store, all.iter().map(|key| expiring(key, at(0)))).await;
    let renewed: Vec<_> = all.into_iter().step_by(MANY / RACERS).collect();
    let renew = |keys| join_all(<[String]>::iter(keys).map(|key| write(store, [put(key, b"new")])));
    let (early, late) = renewed.split_at(renewed.len() / 2);
    let (_, purged, _) = join!(renew(early), store.purge(at(0)), renew(late));
    let left = keys(store, "", None, MANY).await;
    assert_eq!(left, renewed, "purge must remove all that expired, but nothing written meanwhile");
    let possible = (MANY - renewed.len()) as u64..=MANY as u64;
    assert!(possible.contains(&ok(purged)), "a long purge must count what it removes");
}

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("n/{n:05}")).collect()
}

fn put(key: &str, value: &[u8]) -> Write {
    Write { key: key.into(), entry: Some(Entry { value: value.into(), expires_at: None }) }
}

fn expiring(key: &str, at: DateTime<Utc>) -> Write {
    Write { key: key.into(), entry: Some(Entry { value: Vec::new(), expires_at: Some(at) }) }
}

fn delete(key: &str) -> Write {
    Write { key: key.into(), entry: None }
}

fn has(key: &str, value: Option<&[u8]>) -> Condition {
    Condition { key: key.into(), value: value.map(Vec::from) }
}

async fn guarded(
    store: &dyn StateStore,
    conditions: impl Into<Vec<Condition>>,
    writes: impl Into<Vec<Write>>,
) -> bool {
    let batch = Batch { conditions: conditions.into(), writes: writes.into(), relaxed: false };
    ok(store.commit(batch).await)
}

fn write<W>(store: &dyn StateStore, writes: W) -> impl Future<Output = ()> + use<'_, W>
where
    W: IntoIterator<Item = Write>,
{
    let applied = guarded(store, [], Vec::from_iter(writes));
    async { assert!(applied.await, "a batch without conditions must apply") }
}

async fn value(store: &dyn StateStore, key: &str) -> Option<Vec<u8>> {
    ok(store.read(key).await).map(|entry| entry.value)
}

async fn keys(
    store: &dyn StateStore,
    prefix: &str,
    after: Option<&str>,
    limit: usize,
) -> Vec<String> {
    ok(store.scan(prefix, after, limit).await).into_iter().map(|(key, _)| key).collect()
}
