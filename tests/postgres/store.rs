//! The store by itself: its contracts, its tables, TLS and the fence.

use std::slice;

use futures::future::try_join_all;
use wa_channel::{
    AccountId, StoreErrorKind,
    store::{Batch, Entry, PostgresStore, StateStore, Write},
    testing::{check_binding_store, check_state_store},
};

use crate::server::{client, database, setting, until};

fn put(key: &str) -> Batch {
    let entry = Some(Entry { value: b"1".into(), expires_at: None });
    let mut batch = Batch::default();
    batch.writes.push(Write { key: key.into(), entry });
    batch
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
