//! One socket for each credentials directory, and transports that wait for their account.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use wa_channel::sim::{SimulatedTransport, WireEvent};
use wa_channel::whatsapp::{AccountSetup, LockError, SocketLock};
use wa_channel::{WhatsAppChannel, store::MemoryStore};

use crate::harness::{Log, Puppet, assert_has, config, parse};

const DIR_TO_HOLD: &str = "WA_CHANNEL_TEST_HOLD_LOCK";

fn lock(dir: impl AsRef<Path>) -> Result<SocketLock, LockError> {
    SocketLock::acquire(dir, &parse("work"))
}

/// A channel whose factory logs the accounts that it builds a transport for.
fn with_factory(keys: Value) -> (WhatsAppChannel, Log<String>) {
    let built = Log::default();
    let log = built.clone();
    let builder = WhatsAppChannel::builder().config(config(keys)).store(MemoryStore::new());
    let builder = builder.transport_factory(async move |setup: AccountSetup| {
        log.push(setup.account.to_string());
        Ok(SimulatedTransport::new())
    });
    (builder.build().unwrap(), built)
}

#[test]
fn a_second_owner_is_told_who_holds_the_directory() {
    let dir = tempfile::tempdir().unwrap();
    let first = lock(&dir).unwrap();
    assert_has(lock(&dir).unwrap_err(), &format!("process {}, account work", std::process::id()));
    drop(first);
    assert!(lock(&dir).is_ok(), "the file still names a live pid, which must not matter");
}

/// The test runs itself again as the other process.
#[test]
fn a_killed_holder_frees_the_directory() {
    if let Some(dir) = std::env::var_os(DIR_TO_HOLD) {
        let _held = lock(dir).unwrap();
        eprintln!("holding");
        return drop(std::io::stdin().read(&mut [0]));
    }
    let dir = tempfile::tempdir().unwrap();
    let mut holder = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "lock::a_killed_holder_frees_the_directory", "--nocapture"])
        .env(DIR_TO_HOLD, dir.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let said = BufReader::new(holder.stderr.take().unwrap()).lines().next();
    assert_eq!(said.unwrap().unwrap(), "holding");
    assert_has(lock(&dir).unwrap_err(), &format!("process {}", holder.id()));
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert!(lock(&dir).is_ok());
}

#[cfg(unix)]
#[test]
fn the_directory_and_its_lock_are_private() {
    use std::os::unix::fs::PermissionsExt;
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("auth");
    let _held = lock(&dir).unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&dir), mode(&dir.join(".socket-owner.lock"))], [0o700, 0o600]);
}

#[tokio::test]
async fn no_transport_is_built_until_its_directory_is_ours() {
    let dir = tempfile::tempdir().unwrap();
    let (channel, built) = with_factory(json!({ "authDir": dir.path() }));
    let other = lock(&dir).unwrap();
    assert_has(channel.start(Puppet::default()).await.unwrap_err(), "in use");
    assert!(built.take().is_empty());
    drop(other);
    let running = channel.start(Puppet::default()).await.unwrap();
    assert_eq!(built.take(), ["default"]);
    assert!(lock(&dir).is_err());
    running.stop().await;
    assert!(lock(&dir).is_ok());
}

#[tokio::test]
async fn a_disabled_account_gets_no_transport_and_does_not_disable_the_others() {
    let (channel, built) =
        with_factory(json!({"accounts": {"default": {"enabled": false}, "work": {}}}));
    let _running = channel.start(Puppet::default()).await.unwrap();
    assert_eq!(built.take(), ["work"]);
}

#[tokio::test]
async fn a_given_transport_connects_only_at_the_start() {
    let phone = SimulatedTransport::new();
    let channel = WhatsAppChannel::builder().store(MemoryStore::new()).transport(phone.clone());
    let channel = channel.build().unwrap();
    assert_eq!(phone.log(), []);
    let _running = channel.start(Puppet::default()).await.unwrap();
    assert_eq!(phone.log(), [WireEvent::Connected]);
}
