//! How a command finds the state, and how it treats its output.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::PermissionsExt,
    process::ExitCode,
};

use clap::Parser;
use wa_channel::store::SledStore;

use crate::{host::*, scene::*};

#[tokio::test]
async fn the_socket_is_private_and_goes_with_its_host() {
    let mut scene = Scene::empty();
    let dir = scene.state.join("admin");
    fs::create_dir_all(&dir).unwrap();
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o777)).unwrap();
    scene.hold(Holder::Library).await;
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([dir, scene.socket()].map(mode), [0o700, 0o600]);
    scene.host.take().unwrap().stop().await;
    assert!(!scene.socket().exists());
    assert_eq!(scene.column("status", "link").await, ["stopped"; 2]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_state_path_too_long_for_a_socket_still_reaches_the_host() {
    let mut scene = Scene::empty();
    scene.state = scene.state.join("long".repeat(50)).join("longer".repeat(40));
    scene.hold(Holder::Replay).await;
    assert_eq!(scene.column("status", "link").await, ["connected"; 2]);
}

#[tokio::test]
async fn the_socket_of_a_killed_host_stops_neither_a_command_nor_the_next_host() {
    let mut scene = Scene::busy(Holder::Replay).await;
    let mut replay = scene.replay.take().unwrap();
    replay.kill().and_then(|()| replay.wait()).unwrap();
    assert!(scene.socket().exists());
    assert_eq!(scene.column("status", "link").await, ["stopped"; 2]);
    scene.hold(Holder::Library).await;
    assert_eq!(scene.column("status", "link").await, ["connected"; 2]);
}

#[tokio::test]
async fn a_command_under_way_outlasts_the_first_input_of_a_replay() {
    // More rows than the pipe and the socket hold, so the command waits for this test to read.
    let mut scene = Scene::bulky(Holder::WaitingReplay, 5000).await;
    let mut listing = scene.command("threadbindings list --json").spawn().unwrap();
    let mut rows = BufReader::new(listing.stdout.take().unwrap()).lines();
    rows.next().unwrap().unwrap();

    let mut replay = scene.replay.take().unwrap();
    writeln!(replay.stdin.take().unwrap(), r#"{{"do":"wait","seconds":1}}"#).unwrap();
    while scene.socket().exists() {
        std::thread::yield_now();
    }
    assert_eq!(rows.count(), 4999);
    Ran::of(listing).await.ok();
    Ran::of(replay).await.ok();
}

#[tokio::test]
async fn a_mistyped_directory_is_an_error_and_gets_no_store() {
    let mut scene = Scene::empty();
    for state in [scene.state.clone(), scene.root().into()] {
        scene.state = state;
        for command in ["status", "export", "threadbindings expire", "pause +15550000002"] {
            scene.run(command).await.fails(2, "holds no wa-channel store");
        }
        assert_eq!(fs::read_dir(scene.root()).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_quietly_and_the_host_goes_on() {
    for holder in [Holder::Nobody, Holder::Library] {
        let scene = Scene::bulky(holder, 3000).await;
        for command in ["threadbindings list", "threadbindings list --json", "export", "status"] {
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            Ran::of(scene.command(command).stdout(writer).spawn().unwrap()).await.ok();
        }
        assert_eq!(scene.rows("threadbindings list").await.len(), 3000);
    }
}

#[tokio::test]
async fn a_host_that_dies_mid_answer_does_not_pass_for_one_that_is_done() {
    let mut scene = Scene::bulky(Holder::Replay, 10_000).await;
    let mut export = scene.command("export").spawn().unwrap();
    BufReader::new(export.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    scene.replay.as_mut().unwrap().kill().unwrap();
    let ran = Ran::of(export).await;
    assert_eq!((ran.code, ran.out.contains(r#"{"end""#)), (Some(1), false));
    assert_has(&ran.err, "the host stopped before it had answered");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn long_work_shows_progress_on_a_terminal_and_wipes_it() {
    let scene = Scene::bulky(Holder::Nobody, 5000).await;
    let line = r#""$BINARY" threadbindings expire --state state"#;
    let mut script = std::process::Command::new("script");
    script.args(["-qec", line, "/dev/null"]).env("BINARY", binary("").get_program());
    let screen = String::from_utf8(script.current_dir(scene.root()).output().unwrap().stdout);
    assert_has(&screen.unwrap(), "\r4096 records…\x1b[K\r\x1b[KBindings removed: 0.");
}

#[tokio::test]
async fn a_host_mounts_the_commands_beside_its_own() {
    #[derive(Debug, Parser)]
    enum MyHost {
        Serve,
        #[command(flatten)]
        WhatsApp(wa_channel::cli::Command),
    }
    assert!(matches!(MyHost::parse_from(["host", "serve"]), MyHost::Serve));
    let scene = Scene::busy(Holder::Library).await;
    let state = scene.state.to_str().unwrap();
    let words = ["host", "pause", ANA, "--account", "shop", "--state", state];
    let MyHost::WhatsApp(command) = MyHost::parse_from(words) else { panic!("the wrong command") };
    assert!(SledStore::open(state).is_err(), "the host has the store");
    assert_eq!(command.run().await, ExitCode::SUCCESS);
    assert_eq!(scene.rows("status").await[1]["paused"][0]["cause"], "command");
}
