//! The command line, with a URL for `--state`.

use std::process::{Command, Output};

use wa_channel::{Address, sim::Simulation, store::SledStore};

use crate::{node, server::database, whatsapp::WhatsApp};

const CONFIG: &str = "{ channels: { whatsapp: { allowFrom: ['+15550000002'], threadBindings: { enabled: true } } } }";

fn shell(script: &str) -> Output {
    let mut command = Command::new("sh");
    command.args(["-c", script]).env("WA", env!("CARGO_BIN_EXE_wa-channel")).output().unwrap()
}

#[track_caller]
fn printed(script: &str) -> String {
    let output = shell(script);
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_fails(script: &str, problem: &str) {
    let output = shell(script);
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && said.contains(problem), "{script}: {said}");
}

async fn sled_with_a_binding() -> tempfile::TempDir {
    let (dir, sim) =
        (tempfile::tempdir().unwrap(), Simulation::starting_at(chrono::Utc::now()).unwrap());
    let channel = sim.channel(SledStore::open(&dir).unwrap()).config(CONFIG.parse().unwrap());
    let host = channel.build().unwrap().start(async |_| Ok(())).await.unwrap();
    let ana: Address = "+15550000002".parse().unwrap();
    host.session("session:standup".parse().unwrap()).send(&ana, "hello").await.unwrap();
    host.stop().await;
    dir
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn export_into_import_moves_a_deployment_and_commands_follow_it() {
    let (dir, url) = (sled_with_a_binding().await, database().await);
    let dir = dir.path().display();
    assert_fails(&format!("$WA status --state {url}"), "holds no wa-channel store");
    printed(&format!("$WA export --state {dir} | $WA import --state {url} -"));
    for command in
        ["export", "threadbindings list --json", "status --json", "pairing list", "relay list"]
    {
        let on = |state: &dyn std::fmt::Display| printed(&format!("$WA {command} --state {state}"));
        assert_eq!(on(&url), on(&dir), "{command}");
    }
    assert!(printed(&format!("$WA threadbindings list --state {url}")).contains("session:standup"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn an_import_is_refused_while_nodes_run() {
    let (dir, url, whatsapp) =
        (sled_with_a_binding().await, database().await, WhatsApp::start().await);
    let _host = node::start(&url, &whatsapp.address, 1, &["phone"]).await;
    let script =
        format!("$WA export --state {} | $WA import --state {url} -", dir.path().display());
    assert_fails(&script, "nodes are running");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn replay_remembers_a_message_from_its_last_run() {
    let (dir, url) = (tempfile::tempdir().unwrap(), database().await);
    let (config, log) = (dir.path().join("config.json"), dir.path().join("log"));
    std::fs::write(&config, r#"{ channels: { whatsapp: { allowFrom: ["+15550000002"] } } }"#)
        .unwrap();
    std::fs::write(&log, REPLAY_LINE).unwrap();
    let script = format!(
        "$WA replay --json --config {} --state {url} < {}",
        config.display(),
        log.display()
    );
    assert!(printed(&script).contains(r#""turn""#));
    assert!(printed(&script).contains("duplicate"));
}

const REPLAY_LINE: &str = r#"{"key":{"remoteJid":"15550000002@s.whatsapp.net","id":"M1"},"message":{"conversation":"hi"}}"#;
