//! A real process on sled, killed or starved of disk. The parent plays the server and the host's
//! memory: the child tells it each fact through a pipe, which outlives the child.

use std::{
    io::{BufRead, BufReader, Write},
    ops::Range,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use fastrand::Rng;
use futures::executor::block_on;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use wa_channel::{AccountId, Turn, sim::Simulation, store::SledStore};

use crate::{
    doubles::{Ids, Line},
    ledger::{self, Fact, Ledger},
    rig::{config, job, setting},
};

const ORDERS: &str = "WA_CRASH_CHILD";
const FACT: &str = "fact: ";
const STARTED: &str = "the channel started";
const SIGKILL: i32 = 9;
/// The child's exit code when its health shows a store error.
const STORE_FAILED: i32 = 3;
/// Each store is killed this often and then audited, so that many kills meet a store's creation.
const KILLS_A_STORE: u64 = 8;
const MESSAGES_A_LIFE: usize = 9;

#[derive(Serialize, Deserialize)]
struct Orders {
    dir: PathBuf,
    seed: u64,
    messages: Range<usize>,
    jobs: Vec<usize>,
}

enum Kill {
    Never,
    /// This long after the process is spawned.
    AtStart(Duration),
    /// This long after it has told so many facts.
    AfterFacts(usize, Duration),
}

struct Life {
    status: ExitStatus,
    /// How long the channel took to start, if it did.
    start_up: Option<Duration>,
}

struct Server {
    dir: TempDir,
    seed: u64,
    ledger: Ledger,
    messages: usize,
    jobs: usize,
}

impl Server {
    fn new(seed: u64) -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { dir, seed, ledger: Ledger::default(), messages: 0, jobs: 0 }
    }

    /// Runs a child on all that is not acknowledged or reported yet. `limits` is shell code.
    fn run(&mut self, limits: &str, kill: Kill) -> Life {
        let orders = Orders {
            dir: self.dir.path().to_owned(),
            seed: self.seed,
            messages: self.ledger.acked.len()..self.messages,
            jobs: self.ledger.open_jobs(self.jobs),
        };
        let spawned = Instant::now();
        let mut child = Command::new("sh")
            .args(["-c", &format!(r#"{limits} exec "$0" "$@""#)])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", "crash::child", "--ignored", "--nocapture"])
            .env(ORDERS, serde_json::to_string(&orders).unwrap())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut kill_after = |delay| {
            std::thread::sleep(delay);
            child.kill().unwrap();
        };
        if let Kill::AtStart(delay) = kill {
            kill_after(delay);
        }
        let (mut facts, mut start_up) = (0, None);
        for line in output.lines().map(Result::unwrap) {
            if line.ends_with(STARTED) {
                start_up = Some(spawned.elapsed());
            }
            let Some((_, fact)) = line.split_once(FACT) else { continue };
            self.ledger.add(serde_json::from_str(fact).unwrap());
            facts += 1;
            match kill {
                Kill::AfterFacts(count, delay) if count == facts => kill_after(delay),
                _ => {}
            }
        }
        Life { status: child.wait().unwrap(), start_up }
    }

    /// Lets a last child finish, and checks the whole history.
    fn audit(mut self) -> (Ledger, Duration) {
        let life = self.run("", Kill::Never);
        assert!(life.status.success(), "the last child ended with {}", life.status);
        let (store, ids) = (SledStore::open(&self.dir).unwrap(), Ids::for_seed(self.seed));
        block_on(self.ledger.audit(ids, (self.messages, self.jobs), &store));
        let mut outcomes = self.ledger.told.values().flatten();
        assert!(ids == Ids::Servers || outcomes.all(Result::is_ok), "a send was given up");
        (self.ledger, life.start_up.unwrap())
    }
}

#[test]
fn a_killed_process_loses_and_doubles_nothing() {
    let rounds = setting("WA_CRASH_ROUNDS").unwrap_or(2 * KILLS_A_STORE);
    let mut seed = setting("WA_CRASH_FIRST_SEED").unwrap_or(0);
    let (_, mut start_up) = Server::new(seed).audit();
    let (mut kills, mut in_start_up, mut messages, mut sends, mut unknown) = (0, 0, 0, 0, 0);
    while kills < rounds {
        println!("seed {seed}");
        let (mut server, mut rng) = (Server::new(seed), Rng::with_seed(seed));
        let goal = rounds.min(kills + KILLS_A_STORE);
        while kills < goal {
            server.messages = server.ledger.acked.len() + MESSAGES_A_LIFE;
            server.jobs += 1;
            let kill = match rng.u8(..3) {
                0 => Kill::AtStart(start_up.mul_f64(rng.f64())),
                _ => Kill::AfterFacts(rng.usize(1..48), Duration::from_micros(rng.u64(..2000))),
            };
            let life = server.run("", kill);
            let was_killed = life.status.signal() == Some(SIGKILL);
            assert!(was_killed || life.status.success(), "the child ended with {}", life.status);
            kills += u64::from(was_killed);
            in_start_up += u64::from(life.start_up.is_none());
        }
        let ledger;
        (ledger, start_up) = server.audit();
        messages += ledger.acked.len();
        sends += ledger.told.len();
        unknown += ledger.told.values().filter(|told| told.iter().any(Result::is_err)).count();
        seed += 1;
    }
    println!("{kills} kills, {in_start_up} of them during start-up");
    println!("{messages} messages, {sends} sends, {unknown} of them with an unknown outcome");
}

#[test]
fn a_full_disk_loses_nothing_that_was_acknowledged() {
    for seed in 0..2 {
        let mut server = Server::new(seed);
        (server.messages, server.jobs) = (5000, 10);
        // With the signal ignored, a write past the limit fails as it does on a full disk.
        let life = server.run(r#"trap "" XFSZ; ulimit -f 2200;"#, Kill::Never);
        assert_eq!(life.status.code(), Some(STORE_FAILED), "the host never saw the disk fill");
        let acked = server.ledger.acked.len();
        assert!((1..server.messages).contains(&acked), "{acked} messages were acknowledged");
        // Enough to take in any message that was stored and not acknowledged.
        server.messages = acked + MESSAGES_A_LIFE;
        server.audit();
    }
}

/// One write, so that a kill cannot tear the line.
fn say(line: &str) {
    std::io::stdout().write_all(format!("{line}\n").as_bytes()).unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "the other tests in this module run it as their child process"]
async fn child() {
    let Ok(orders) = std::env::var(ORDERS) else { return };
    let Orders { dir, seed, messages, mut jobs } = serde_json::from_str(&orders).unwrap();
    let witness = |fact: Fact| say(&format!("{FACT}{}", serde_json::to_string(&fact).unwrap()));
    let sim = Simulation::new().unwrap();
    let phone = sim.transport(&AccountId::default());
    ledger::watch(&phone, witness);
    let channel = sim
        .channel(SledStore::open(dir).expect("the store must always open"))
        .transport(Line::new(&sim, Ids::for_seed(seed)))
        .config(config(&ledger::settings(0)))
        .turn_attempts(u32::MAX)
        .build()
        .unwrap();
    let agent = async move |turn: Turn| ledger::answer(&turn, &witness).await;
    let running = channel.start(agent).await.unwrap();
    say(STARTED);

    let mut messages = messages.map(ledger::inbound);
    while messages.len() > 0 || !jobs.is_empty() {
        (0..5).for_each(|_| phone.receive(messages.next()));
        if let Some(nth) = jobs.pop() {
            let session = job(&running);
            sim.spawn(async move { ledger::run_job(&session, nth, &witness).await });
        }
        sim.settle().await;
        if running.health()[0].store_error.is_some() {
            // This one meets a store that has failed already.
            phone.receive(messages.next());
            sim.settle().await;
            std::process::exit(STORE_FAILED);
        }
    }
    sim.settle().await;
    sim.run(running.stop()).await;
}
