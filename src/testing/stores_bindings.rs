//! The contract of [`ThreadBindingStore`], as checks.

use std::{collections::HashSet, time::Duration};

use futures::{FutureExt, future::join_all, join};

use super::stores::{MANY, RACERS, UNDER_A_MILLISECOND, at, ok, successes};
use crate::{
    AccountId, Address, AgentId,
    bindings::{BindingKey, ThreadBinding, ThreadBindingStore, ThreadLimits},
};

const CHAT: &str = "+15550000002";

/// Checks a [`ThreadBindingStore`] against its contract. The store must be empty, and is left empty.
///
/// It cannot check what survives a crash: test that by killing a process.
///
/// ```
/// use wa_channel::{store::MemoryStore, testing::check_binding_store};
///
/// futures::executor::block_on(check_binding_store(&MemoryStore::new()));
/// ```
///
/// # Panics
/// At the first breach, with a message that states the rule.
pub async fn check_binding_store(store: &dyn ThreadBindingStore) {
    assert!(ok(store.list(None, None, 1).await).is_empty(), "the suite needs an empty store");
    let checks = [
        bindings_round_trip(store).boxed(),
        keys_stay_apart(store).boxed(),
        touch_moves_forward(store).boxed(),
        removal_is_final(store).boxed(),
        lists_come_in_pages(store).boxed(),
        prune_follows_the_limits(store).boxed(),
        prune_spares_renewals(store).boxed(),
    ];
    for check in checks {
        check.await;
        let left = list(store, None, MANY).await;
        let removed = successes(join_all(left.iter().map(|key| store.remove(key))).await);
        assert_eq!(removed, left.len(), "every listed binding must be removable");
        assert_eq!(list(store, None, MANY).await, [], "a list must skip removed bindings");
    }
}

async fn bindings_round_trip(store: &dyn ThreadBindingStore) {
    let key = numbered(0);
    assert_eq!(ok(store.get(&key).await), None, "an unknown key must have no binding");
    let own_limits = [(None, None), (Some(0), None), (None, Some(1500)), (Some(1 << 40), Some(7))];
    let own_limits = own_limits.map(|(idle, max_age)| Some(limits(idle, max_age)));
    for (n, limits) in (0..).zip(own_limits.into_iter().chain([None])) {
        let binding = ThreadBinding {
            key: key.clone(),
            session_key: format!("Session:é:{n}").parse().unwrap(),
            agent_id: format!("agent-{n}").parse().unwrap(),
            bound_at: at(-n),
            last_active_at: at(100 - n),
            limits,
        };
        let mut precise = binding.clone();
        precise.bound_at += UNDER_A_MILLISECOND;
        precise.last_active_at += UNDER_A_MILLISECOND;
        ok(store.upsert(precise).await);
        let rule = "upsert must replace every field, with times cut to the millisecond";
        assert_eq!(ok(store.get(&key).await).as_ref(), Some(&binding), "{rule}");
        assert_eq!(ok(store.list(None, None, 2).await), [binding], "{rule}");
    }
}

async fn keys_stay_apart(store: &dyn ThreadBindingStore) {
    let chats = [
        CHAT,
        "+155500000021",
        "15550000002@hosted",
        "15550000002@lid",
        "15550000002@hosted.lid",
        "15550000002@g.us",
        "15550000002@newsletter",
        "US.15550000002",
        "status@broadcast",
        "odd@s.whatsapp.net",
    ];
    let longest = "x".repeat(512);
    let mut all: Vec<_> = chats.iter().map(|chat| key("a", chat, "1")).collect();
    all.extend(["11", "id", "ID", "a:b/c%", "é", &longest].map(|id| key("a", CHAT, id)));
    all.push(key("a1", CHAT, "1"));
    bind(store, &all).await;
    for key in &all {
        let found = ok(store.get(key).await);
        assert_eq!(found, Some(binding(key)), "get must find a binding by its whole key");
    }
    assert_same(&list(store, None, 99).await, &all, "keys that differ at all must stay apart");
}

async fn touch_moves_forward(store: &dyn ThreadBindingStore) {
    let key = &numbered(0);
    let active_at = |millis| Some(ThreadBinding { last_active_at: at(millis), ..binding(key) });
    ok(store.upsert(binding(key)).await);
    for (to, rule) in [
        (at(50) + UNDER_A_MILLISECOND, "touch must set only `last_active_at`, to the millisecond"),
        (at(20), "touch must never move `last_active_at` back"),
    ] {
        assert!(ok(store.touch(key, to).await), "touch must report a binding that exists");
        assert_eq!(ok(store.get(key).await), active_at(50), "{rule}");
    }
    let touches = (0..RACERS as i64).map(|n| store.touch(key, at(999 - n)));
    assert_eq!(successes(join_all(touches).await), RACERS, "concurrent touches must all succeed");
    assert_eq!(
        ok(store.get(key).await),
        active_at(999),
        "the latest of concurrent touches must win"
    );
}

async fn removal_is_final(store: &dyn ThreadBindingStore) {
    let all: Vec<_> = (0..RACERS).map(numbered).collect();
    let key = &all[0];
    assert!(!ok(store.remove(key).await), "remove must report an unknown key");
    assert!(!ok(store.touch(key, at(1)).await), "touch must report an unknown key");
    assert_eq!(ok(store.get(key).await), None, "touch must not create a binding");

    bind(store, &all).await;
    let removed = successes(join_all((0..RACERS).map(|_| store.remove(key))).await);
    assert_eq!(removed, 1, "of concurrent removals, exactly one must find the binding");
    let races = all[1..].iter().map(|key| async move {
        let (before, removed, after) =
            join!(store.touch(key, at(1)), store.remove(key), store.touch(key, at(2)));
        ok(before.and(after));
        assert!(ok(removed), "remove must report a binding that exists");
        assert_eq!(ok(store.get(key).await), None, "touch must never revive a removed binding");
    });
    join_all(races).await;
}

async fn lists_come_in_pages(store: &dyn ThreadBindingStore) {
    let in_account = |account| (0..7).map(move |n| key(account, CHAT, &n.to_string()));
    let all: Vec<_> = ["a", "a_", "ab"].into_iter().flat_map(in_account).collect();
    bind(store, &all).await;
    assert_eq!(ok(store.list(None, None, 0).await), [], "a page must keep to its limit");
    for account in [None, Some("a"), Some("a_"), Some("none")] {
        let account: Option<AccountId> = account.map(|name| name.parse().unwrap());
        let account = account.as_ref();
        let mut expected = all.clone();
        expected.retain(|key| account.is_none_or(|account| key.account_id == *account));
        let listed = list(store, account, usize::MAX).await;
        assert_same(&listed, &expected, "a list must hold the bindings of its account, or of all");
        for limit in [1, 3, 7] {
            assert_eq!(list(store, account, limit).await, listed, "the order must be stable");
        }
    }
    let listed = list(store, None, 99).await;
    ok(store.remove(&listed[3]).await);
    let next = ok(store.list(None, Some(&listed[3]), 1).await);
    assert_eq!(next, [binding(&listed[4])], "a list must go on after a key that was removed");
}

async fn prune_follows_the_limits(store: &dyn ThreadBindingStore) {
    // Judged at 1000, under an idle limit of 100 and a maximum age of 500.
    let cases = [
        ("idle", 600, 900, None, false),
        ("nearly idle", 600, 901, None, true),
        ("old", 500, 1000, None, false),
        ("nearly old", 501, 1000, None, true),
        ("from the future", 2000, 2000, None, true),
        ("unlimited", 0, 0, Some(limits(None, None)), true),
        ("own longer limit", 0, 0, Some(limits(Some(1001), None)), true),
        ("own idle limit", 990, 990, Some(limits(Some(10), None)), false),
        ("own age limit", 990, 1000, Some(limits(None, Some(10))), false),
    ];
    let mut kept = vec![key("ab", CHAT, "another account's")];
    bind(store, &kept).await;
    for (name, bound, active, limits, stays) in cases {
        let key = key("a", CHAT, name);
        let (bound_at, last_active_at) = (at(bound), at(active));
        ok(store.upsert(ThreadBinding { bound_at, last_active_at, limits, ..binding(&key) }).await);
        kept.extend(stays.then_some(key));
    }
    let account = numbered(0).account_id;
    let pruned = ok(store.prune(&account, ThreadLimits::default(), at(1000)).await);
    assert_eq!(pruned, 2, "a binding's own limits must apply when the account has none");
    let pruned = ok(store.prune(&account, limits(Some(100), Some(500)), at(1000)).await);
    let left = list(store, None, 99).await;
    assert_same(&left, &kept, "prune must remove just the account's expired bindings");
    assert_eq!(pruned, 2, "prune must count what it removes");
}

async fn prune_spares_renewals(store: &dyn ThreadBindingStore) {
    let all: Vec<_> = (0..MANY).map(numbered).collect();
    bind(store, &all).await;
    assert_same(&list(store, None, MANY - 1).await, &all, "a long list must be complete");

    let renew = async |(n, key): &(usize, BindingKey)| {
        if n % 2 == 0 {
            return ok(store.touch(key, at(1000)).await).then(|| key.clone());
        }
        ok(store.upsert(ThreadBinding { last_active_at: at(1000), ..binding(key) }).await);
        Some(key.clone())
    };
    let chosen: Vec<_> = all.iter().step_by(MANY / RACERS).cloned().enumerate().collect();
    let (early, late) = chosen.split_at(chosen.len() / 2);
    let (early, late) =
        (Vec::from_iter(early.iter().map(&renew)), Vec::from_iter(late.iter().map(&renew)));
    let prune = store.prune(&all[0].account_id, limits(Some(10), None), at(1000));
    let (early, pruned, late) = join!(join_all(early), prune, join_all(late));
    let renewed: Vec<_> = early.into_iter().chain(late).flatten().collect();
    let rule = "prune must remove all that expired, but nothing renewed meanwhile";
    assert_same(&list(store, None, MANY).await, &renewed, rule);
    let possible = (MANY - renewed.len()) as u64..=MANY as u64;
    assert!(possible.contains(&ok(pruned)), "a long prune must count what it removes");
}

fn key(account: &str, chat: &str, stanza_id: &str) -> BindingKey {
    BindingKey {
        account_id: account.parse().unwrap(),
        chat: Address::from_wire(chat).unwrap(),
        stanza_id: stanza_id.parse().unwrap(),
    }
}

fn numbered(n: usize) -> BindingKey {
    key("a", CHAT, &format!("{n:05}"))
}

fn binding(key: &BindingKey) -> ThreadBinding {
    ThreadBinding::new(key.clone(), "session:test".parse().unwrap(), AgentId::default(), at(0))
}

fn limits(idle: Option<u64>, max_age: Option<u64>) -> ThreadLimits {
    let [idle, max_age] = [idle, max_age].map(|millis| millis.map(Duration::from_millis));
    ThreadLimits { idle, max_age }
}

async fn bind(store: &dyn ThreadBindingStore, keys: &[BindingKey]) {
    for keys in keys.chunks(RACERS) {
        join_all(keys.iter().map(|key| store.upsert(binding(key)))).await.into_iter().for_each(ok);
    }
}

/// Follows the pages to the end.
async fn list(
    store: &dyn ThreadBindingStore,
    account: Option<&AccountId>,
    limit: usize,
) -> Vec<BindingKey> {
    let (mut keys, mut seen) = (Vec::new(), HashSet::new());
    loop {
        let page = ok(store.list(account, keys.last(), limit).await);
        assert!(page.len() <= limit, "a page must keep to its limit");
        if page.is_empty() {
            return keys;
        }
        for ThreadBinding { key, .. } in page {
            assert!(seen.insert(key.clone()), "pages must not repeat a binding: {key:?}");
            keys.push(key);
        }
    }
}

#[track_caller]
fn assert_same(found: &[BindingKey], expected: &[BindingKey], rule: &str) {
    let [found, expected] = [found, expected].map(HashSet::<_>::from_iter);
    let missing: Vec<_> = expected.difference(&found).take(3).collect();
    let extra: Vec<_> = found.difference(&expected).take(3).collect();
    assert!(found == expected, "{rule}: missing {missing:?}, unexpected {extra:?}");
}
