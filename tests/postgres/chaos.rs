//! Three processes under load lose one to a kill, one to a freeze, and their database to a crash.

use std::{
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use crate::{
    node,
    server::{database, setting, until},
    whatsapp::{WhatsApp, is_webhook},
};

const ACCOUNTS: [&str; 6] = ["hook1", "hook2", "hook3", "phone1", "phone2", "phone3"];
const CHATS: usize = 3;
const TAKEOVER: Duration = Duration::from_secs(10);

/// The entry point of the processes that the test below starts.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "run by another test"]
async fn node() {
    let (url, server) = (setting("WA_NODE_DATABASE"), setting("WA_NODE_SERVER"));
    let _host = node::start(&url, &server, std::process::id(), &ACCOUNTS).await;
    // Until the parent has gone.
    tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin()))
        .await
        .unwrap()
        .unwrap();
}

struct Process(Child);

impl Process {
    fn start(url: &str, whatsapp: &WhatsApp) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--exact", "chaos::node", "--nocapture"]);
        command.env("WA_NODE_DATABASE", url).env("WA_NODE_SERVER", &whatsapp.address);
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
    }

    fn signal(&self, name: &str) {
        shell(&format!("kill -{name} {}", self.0.id()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

fn shell(script: &str) {
    assert!(Command::new("sh").args(["-c", script]).status().unwrap().success(), "{script}");
}

/// Waits until every account has sent from one of `nodes`, and each of those has its share.
async fn spread_over(whatsapp: &WhatsApp, nodes: &[&Process]) {
    let since = Instant::now();
    until("the accounts were spread", async || {
        let sends = &whatsapp.seen.lock().unwrap().last_send;
        let held = |node: &Process| {
            sends.values().filter(|(by, at)| *by == node.0.id() && *at > since).count()
        };
        nodes.iter().all(|node| held(node) == ACCOUNTS.len() / nodes.len())
    })
    .await;
}

/// How long it takes until every account sends again, from a node other than `lost`.
async fn recovery(whatsapp: &WhatsApp, lost: u32) -> Duration {
    let since = Instant::now();
    until("every account ran again", async || {
        whatsapp.seen.lock().unwrap().last_send.values().all(|(by, at)| *by != lost && *at > since)
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, and restarts it"]
async fn three_processes_lose_nothing() {
    let (url, whatsapp) = (database().await, WhatsApp::start().await);
    let [killed, frozen, steady] = [(); 3].map(|()| Process::start(&url, &whatsapp));
    let is_over = Arc::new(AtomicBool::new(false));
    let chats = ACCOUNTS.iter().flat_map(|account| (0..CHATS).map(move |chat| (*account, chat)));
    let writers: Vec<_> = chats
        .map(|(account, number)| {
            let (whatsapp, is_over) = (whatsapp.clone(), Arc::clone(&is_over));
            tokio::spawn(async move {
                let (chat, mut acked) = (format!("1555000010{number}@s.whatsapp.net"), Vec::new());
                while !is_over.load(SeqCst) {
                    let text = format!("{account}x{number}x{}", acked.len());
                    whatsapp.deliver(account, &chat, &text).await;
                    acked.push(text);
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..200))).await;
                }
                (account, chat, acked)
            })
        })
        .collect();

    spread_over(&whatsapp, &[&killed, &frozen, &steady]).await;
    killed.signal("KILL");
    let after_kill = recovery(&whatsapp, killed.0.id()).await;
    spread_over(&whatsapp, &[&frozen, &steady]).await;
    frozen.signal("STOP");
    let after_freeze = recovery(&whatsapp, frozen.0.id()).await;
    frozen.signal("CONT");
    spread_over(&whatsapp, &[&frozen, &steady]).await;
    tokio::task::spawn_blocking(|| shell(&setting("WA_POSTGRES_CRASH"))).await.unwrap();
    let after_crash = recovery(&whatsapp, 0).await;
    spread_over(&whatsapp, &[&frozen, &steady]).await;
    is_over.store(true, SeqCst);

    let mut total = 0;
    for writer in writers {
        let (account, chat, mut acked) = writer.await.unwrap();
        until("the last message was answered", async || {
            whatsapp.shown(account, &chat).last() == acked.last()
        })
        .await;
        total += acked.len();
        let (mut shown, doubts) =
            (whatsapp.shown(account, &chat), whatsapp.seen.lock().unwrap().doubts.clone());
        // Where the server picks the ids, a reply in doubt may be missing or late, but never doubled.
        for doubt in doubts.iter().filter(|_| is_webhook(account)) {
            assert!(shown.iter().filter(|text| *text == doubt).count() <= 1, "{doubt} was doubled");
            [&mut shown, &mut acked]
                .into_iter()
                .for_each(|texts| texts.retain(|text| text != doubt));
        }
        assert_eq!(shown, acked, "{account}, {chat}");
    }
    let doubts = whatsapp.seen.lock().unwrap().doubts.len();
    println!(
        "{total} messages, {doubts} replies in doubt; running again {after_kill:.1?} after the kill,"
    );
    println!(
        "{after_freeze:.1?} after the freeze and {after_crash:.1?} after the database's restart"
    );
    // At most one for each chat, each time that its account was cut off.
    assert!(doubts <= 3 * ACCOUNTS.len() * CHATS / 2);
    assert!(after_kill < TAKEOVER && after_freeze < TAKEOVER);
}
