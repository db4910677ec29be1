//! The store by itself: its contracts, its tables, TLS and the fence.

use std::{slice, sync::Mutex, time::Duration};

use futures::future::try_join_all;
use tokio::time::{sleep, timeout};
use wa_channel::{
    AccountId, StoreErrorKind,
    store::{Batch, Condition, Entry, PostgresStore, StateStore, Write},
    testing::{check_binding_store, check_state_store},
};

use crate::server::{client, database, setting, until};

/// Long enough for a statement to reach the server.
const PAUSE: Duration = Duration::from_millis(300);

pub(crate) fn put(key: &str) -> Batch {
    let entry = Some(Entry { value: b"1".into(), expires_at: None });
    let mut batch = Batch::default();
    batch.writes.push(Write { key: key.into(), entry });
    batch
}

fn put_unless(key: &str, absent: impl IntoIterator<Item = String>) -> Batch {
    let mut batch = put(key);
    batch.conditions.extend(absent.into_iter().map(|key| Condition { key, value: None }));
    batch
}

async fn after_a_pause(client: &tokio_postgres::Client, sql: &str) {
    sleep(PAUSE).await;
    client.batch_execute(sql).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn it_keeps_the_state_contract() {
    check_state_store(&PostgresStore::connect(&database().await).await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn it_keeps_the_binding_contract() {
    check_binding_store(&PostgresStore::connect(&database().await).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_that_start_together_make_the_tables_once() {
    let url = database().await;
    assert!(!PostgresStore::exists(&url).await.unwrap());
    let stores = try_join_all((0..12).map(|_| PostgresStore::connect(&url))).await.unwrap();
    stores[0].commit(put("a")).await.unwrap();
    assert!(stores[11].read("a").await.unwrap().is_some());
    assert!(PostgresStore::exists(&url).await.unwrap());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tables_of_a_later_release_are_refused() {
    let url = database().await;
    PostgresStore::connect(&url).await.unwrap();
    client(&url).await.batch_execute("INSERT INTO wa_version VALUES (99)").await.unwrap();
    assert_eq!(PostgresStore::connect(&url).await.unwrap_err().kind(), StoreErrorKind::NewerFormat);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_needs_a_certificate_from_the_named_root_for_the_named_host() {
    let (url, dir) = (database().await, setting("WA_POSTGRES_CERTIFICATES"));
    let trusting = |root: &str| format!("{url}?sslrootcert={dir}/{root}.crt");
    let _store = PostgresStore::connect(&trusting("root")).await.unwrap();
    let sql = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
               WHERE datname = current_database() AND application_name = 'wa-channel'";
    assert!(client(&url).await.query_one(sql, &[]).await.unwrap().get::<_, bool>(0));

    let other_name = trusting("root").replace("127.0.0.1", "localhost");
    for refused in [trusting("other-root"), other_name, format!("{url}?sslmode=require")] {
        let error = PostgresStore::connect(&refused).await.unwrap_err().to_string();
        assert!(error.contains("certificate"), "{refused}: {error}");
    }
}

#[tokio::test]
async fn a_bad_url_is_refused_without_repeating_its_password() {
    for url in [
        "postgres://me:hunter2@127.0.0.1:x/db",
        " postgres://me:hunter2@127.0.0.1/db?connect_timeout=5",
        "postgres://me:hunter2@127.0.0.1/db?sslmode=prefer",
    ] {
        let error = PostgresStore::connect(url).await.unwrap_err().to_string();
        assert!(error.contains("the database URL") && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_was_replaced_can_write_nothing() {
    let store = PostgresStore::connect(&database().await).await.unwrap();
    let (cluster, account) = (store.cluster().unwrap(), AccountId::default());
    let (silent, other, wanted) = (cluster.join(), cluster.join(), slice::from_ref(&account));
    let old = silent.beat(wanted, &[]).await.unwrap().remove(0).lease;
    assert!(old.commit(put("before")).await.unwrap() && old.try_lock("session", 1).await.unwrap());

    until("the lease moved", async || {
        let has_moved = !other.beat(wanted, &[]).await.unwrap().is_empty();
        assert!(!(has_moved && old.is_held()), "two nodes held it at once");
        has_moved
    })
    .await;
    assert_eq!(old.commit(put("after")).await.unwrap_err().kind(), StoreErrorKind::Locked);
    assert!(store.read("after").await.unwrap().is_none());
    assert!(silent.beat(wanted, &[]).await.unwrap().is_empty());
    let new = other.beat(wanted, &[]).await.unwrap().remove(0).lease;
    assert!(new.try_lock("session", 2).await.unwrap());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lease_that_a_failover_undid_can_write_nothing_and_ends() {
    let url = database().await;
    let cluster = PostgresStore::connect(&url).await.unwrap().cluster().unwrap();
    let (first, second, wanted) = (cluster.join(), cluster.join(), [AccountId::default()]);
    let old = first.beat(&wanted, &[]).await.unwrap().remove(0).lease;
    client(&url).await.batch_execute("DELETE FROM wa_leases").await.unwrap();
    let new = second.beat(&wanted, &[]).await.unwrap().remove(0).lease;

    assert_eq!(old.commit(put("a")).await.unwrap_err().kind(), StoreErrorKind::Locked);
    assert!(first.beat(&wanted, &[]).await.unwrap().is_empty() && !old.is_held());
    assert!(new.commit(put("a")).await.unwrap());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_unlock_waits_for_a_try_that_was_given_up_on() {
    let url = database().await;
    let (store, other) = (PostgresStore::connect(&url).await.unwrap(), client(&url).await);
    let node = store.cluster().unwrap().join();
    let lease = node.beat(&[AccountId::default()], &[]).await.unwrap().remove(0).lease;
    // Several connections, so that the two statements do not queue on one.
    try_join_all((0..4).map(|_| store.read("a"))).await.unwrap();
    other.batch_execute("BEGIN; INSERT INTO wa_locks VALUES ('session', '', 0, 0)").await.unwrap();
    timeout(PAUSE, lease.try_lock("session", 1)).await.unwrap_err();

    let (unlocked, ()) =
        tokio::join!(lease.unlock("session", 1), after_a_pause(&other, "ROLLBACK"));
    unlocked.unwrap();
    sleep(PAUSE).await;
    assert!(other.query("SELECT FROM wa_locks", &[]).await.unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_condition_on_an_absent_key_sees_a_plain_write_that_is_under_way() {
    let url = database().await;
    let (store, other) = (PostgresStore::connect(&url).await.unwrap(), client(&url).await);
    other.batch_execute("BEGIN; INSERT INTO wa_state VALUES ('a', 'theirs')").await.unwrap();
    let (was_applied, ()) =
        tokio::join!(store.commit(put_unless("a", ["a".into()])), after_a_pause(&other, "COMMIT"));
    assert!(!was_applied.unwrap());
    assert_eq!(store.read("a").await.unwrap().unwrap().value, b"theirs");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_batch_may_have_more_conditions_than_the_server_has_locks() {
    let store = PostgresStore::connect(&database().await).await.unwrap();
    assert!(store.commit(put_unless("a", (0..50_000).map(|key| key.to_string()))).await.unwrap());
    assert_eq!(store.scan("", None, 10).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_drivers_log_holds_no_keys_or_values() {
    struct Lines(Mutex<String>);
    static LINES: Lines = Lines(Mutex::new(String::new()));
    impl log::Log for Lines {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            LINES.0.lock().unwrap().push_str(&record.args().to_string());
        }

        fn flush(&self) {}
    }

    let store = PostgresStore::connect(&database().await).await.unwrap();
    log::set_logger(&LINES).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    store.commit(put("15550000002")).await.unwrap();
    let value = store.read("15550000002").await.unwrap().unwrap().value;
    log::set_max_level(log::LevelFilter::Off);
    let lines = LINES.0.lock().unwrap().clone();
    assert!(lines.contains("with parameters"));
    assert!(!lines.contains("15550000002") && !lines.contains(&format!("{value:?}")), "{lines}");
}
