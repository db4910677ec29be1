//! A state directory, whatever has it open, and the real binary.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use chrono::{DateTime, SubsecRound, Utc};
use serde_json::{Value, json};
use tempfile::TempDir;
use wa_channel::{Action, bindings::ThreadLimits, store::SledStore};

use crate::host::*;

/// What has the store open while the commands run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Holder {
    Nobody,
    Library,
    Replay,
    /// `replay` without `--start`, whose channel starts only with its first input.
    WaitingReplay,
}

pub(crate) const HOLDERS: [Holder; 4] =
    [Holder::Nobody, Holder::Library, Holder::Replay, Holder::WaitingReplay];

pub(crate) fn binary(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wa-channel"));
    command.args(words.split_whitespace());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    /// Waits on another thread, so that a host on this one can answer.
    pub(crate) async fn of(child: Child) -> Self {
        let output = tokio::task::spawn_blocking(|| child.wait_with_output());
        let output = output.await.unwrap().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Self { code: output.status.code(), out, err }
    }

    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!((self.code, self.err.as_str()), (Some(0), ""));
        self.out
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, problem: &str) {
        assert_eq!((self.code, self.out.as_str()), (Some(code), ""), "{}", self.err);
        assert_has(&self.err, problem);
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

pub(crate) struct Scene {
    pub(crate) state: PathBuf,
    pub(crate) host: Option<Host>,
    pub(crate) replay: Option<Child>,
    /// Without a host, commands go by the system's clock, so the scene is set 40 minutes ago.
    pub(crate) epoch: DateTime<Utc>,
    dir: TempDir,
}

impl Scene {
    /// The state directory does not exist yet.
    pub(crate) fn empty() -> Self {
        let (dir, epoch) = (TempDir::new().unwrap(), Utc::now().trunc_subsecs(0) - MINUTE * 40);
        Self { state: dir.path().join("state"), host: None, replay: None, epoch, dir }
    }

    /// Holds a dead letter, a pairing code, a relay card and these bindings:
    ///
    /// - `OUT1`, the job's to Ana, and `OUT4`, a turn's to Ana: idle for too long
    /// - `OUT2`, the job's to Ben on `shop`: too old
    /// - `OUT3`, the job's to Ben: without limits
    pub(crate) async fn busy(holder: Holder) -> Self {
        let mut scene = Self::empty();
        let host = Host::start(&scene.state, scene.epoch).await;
        let job = host.running.session(parse(JOB));
        job.send(ANA, "What did you ship?").await.unwrap();
        for (account, max_age) in [("shop", Some(MINUTE * 20)), ("default", None)] {
            let limits = ThreadLimits { idle: None, max_age };
            let action = Action::text("And you?").to(BEN).with_thread_limits(limits);
            job.on_account(parse(account)).perform(action).await.unwrap();
        }
        host.fail_a_turn("FAILS").await;
        host.receive("default", message("PAIR", STRANGER, "hello", None)).await;
        host.receive("shop", message("ASK", STRANGER, &format!("open{HOSTILE}?"), None)).await;
        host.stop().await;
        scene.hold(holder).await;
        scene
    }

    pub(crate) async fn bulky(holder: Holder, bindings: usize) -> Self {
        let mut scene = Self::empty();
        add_bulk(&SledStore::open(&scene.state).unwrap(), bindings, Utc::now()).await;
        scene.hold(holder).await;
        scene
    }

    /// A host starts 10 minutes into the scene, and has not swept again by the present.
    pub(crate) async fn hold(&mut self, holder: Holder) {
        println!("held by: {holder:?}");
        let (start, rest) = (self.epoch + MINUTE * 10, MINUTE * 30);
        match holder {
            Holder::Nobody => {}
            Holder::Library => {
                let host = self.host.insert(Host::start(&self.state, start).await);
                host.sim.advance(rest).await;
            }
            Holder::Replay => {
                let replay = self.start_replay(&format!("--start {}", start.to_rfc3339()));
                let wait = json!({ "do": "wait", "seconds": rest.as_secs() });
                let probe =
                    json!({ "do": "send", "session": JOB, "to": "+15550000008", "text": "?" });
                writeln!(replay.stdin.as_mut().unwrap(), "{wait}\n{probe}").unwrap();
                let mut lines = BufReader::new(replay.stdout.as_mut().unwrap()).lines();
                assert!(lines.any(|line| line.unwrap().contains("refused")));
            }
            Holder::WaitingReplay => {
                let socket = self.socket();
                let replay = self.start_replay("");
                while UnixStream::connect(&socket).is_err() {
                    assert_eq!(replay.try_wait().unwrap(), None);
                    std::thread::yield_now();
                }
            }
        }
    }

    fn start_replay(&mut self, options: &str) -> &mut Child {
        let config = self.file("config.json", config().to_string());
        let mut command = self.command(&format!("replay {options}"));
        self.replay.insert(command.arg("--config").arg(config).spawn().unwrap())
    }

    /// A library host: the one that is running, or else a new one after whatever was.
    pub(crate) async fn library_host(&mut self) -> &Host {
        if let Some(replay) = self.replay.take() {
            assert_eq!(Ran::of(replay).await.code, Some(0));
        }
        if self.host.is_none() {
            self.hold(Holder::Library).await;
        }
        self.host.as_ref().unwrap()
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.state.join("admin/socket")
    }

    pub(crate) fn root(&self) -> &Path {
        self.dir.path()
    }

    /// Writes a file that commands can name as `name`.
    pub(crate) fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = binary(words);
        command.arg("--state").arg(&self.state).current_dir(self.root());
        command
    }

    pub(crate) async fn run(&self, words: &str) -> Ran {
        Ran::of(self.command(words).spawn().unwrap()).await
    }

    pub(crate) async fn text(&self, words: &str) -> String {
        self.run(words).await.ok()
    }

    pub(crate) async fn rows(&self, words: &str) -> Vec<Value> {
        self.text(&format!("{words} --json")).await.lines().map(parse).collect()
    }

    /// One text field of each row.
    pub(crate) async fn column(&self, words: &str, field: &str) -> Vec<String> {
        self.rows(words).await.iter().map(|row| row[field].as_str().unwrap().into()).collect()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if let Some(replay) = &mut self.replay {
            drop((replay.kill(), replay.wait()));
        }
    }
}
