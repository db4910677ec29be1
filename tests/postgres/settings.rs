//! Servers and URLs that are not set up the usual way.

use std::time::Duration;

use tokio::{
    net::{TcpSocket, TcpStream},
    time::timeout,
};
use wa_channel::{
    AccountId,
    store::{PostgresStore, StateStore},
};

use crate::{
    server::{client, database, until},
    store::put,
};

async fn set_default(url: &str, setting: &str) {
    let name = url.rsplit('/').next().unwrap();
    client(url).await.batch_execute(&format!("ALTER DATABASE {name} SET {setting}")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn leases_are_synced_and_read_committed_whatever_the_default() {
    let url = database().await;
    set_default(&url, "default_transaction_isolation = 'repeatable read'").await;
    set_default(&url, "synchronous_commit = off").await;
    let (store, observer) = (PostgresStore::connect(&url).await.unwrap(), client(&url).await);
    let observe = "ALTER TABLE wa_leases ADD settings text DEFAULT
        current_setting('transaction_isolation') || ' ' || current_setting('synchronous_commit')";
    observer.batch_execute(observe).await.unwrap();
    store.cluster().unwrap().join().beat(&[AccountId::default()], &[]).await.unwrap();
    let row = observer.query_one("SELECT settings FROM wa_leases", &[]).await.unwrap();
    assert_eq!(row.get::<_, &str>(0), "read committed on");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_table_outlasts_a_crash() {
    let url = database().await;
    PostgresStore::connect(&url).await.unwrap();
    let unlogged = "SELECT FROM pg_class WHERE relpersistence = 'u'";
    assert!(client(&url).await.query(unlogged, &[]).await.unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_that_takes_no_writes_is_used_only_on_request() {
    let url = database().await;
    PostgresStore::connect(&url).await.unwrap().commit(put("a")).await.unwrap();
    set_default(&url, "default_transaction_read_only = on").await;
    let error = PostgresStore::connect(&url).await.unwrap_err().to_string();
    assert!(error.contains("does not allow writes"), "{error}");
    let standby = PostgresStore::connect(&format!("{url}?target_session_attrs=any")).await.unwrap();
    assert!(standby.read("a").await.unwrap().is_some());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_password_may_hold_a_question_mark() {
    let url = database().await.replace('@', ":why?not@");
    assert!(!PostgresStore::exists(&url).await.unwrap());
    assert!(!PostgresStore::exists(&format!("{url}?sslmode=disable")).await.unwrap());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_silent_host_is_passed_over_for_the_next() {
    // A listener whose backlog is full answers nothing.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (silent, _listener) = (socket.local_addr().unwrap(), socket.listen(1).unwrap());
    let mut backlog = Vec::new();
    while let Ok(queued) = timeout(Duration::from_millis(300), TcpStream::connect(silent)).await {
        backlog.push(queued.unwrap());
    }

    let url = database().await.replace('@', &format!("@{silent},"));
    let node = PostgresStore::connect(&url).await.unwrap().cluster().unwrap().join();
    until("an impatient heartbeat got through", async || {
        let beat = timeout(Duration::from_secs(2), node.beat(&[], &[])).await;
        beat.is_ok_and(|shares| shares.is_ok())
    })
    .await;
}
