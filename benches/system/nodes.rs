//! One and two nodes on PostgreSQL: `.ci/postgres cargo bench --bench system -- nodes`.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream::select_all};
use serde_json::{Map, json};
use wa_channel::{Running, Turn, WhatsAppChannel, store::PostgresStore};

use crate::{
    Result,
    host::{self, Feed, open_desk, question},
};

const ACCOUNTS: usize = 16;
/// How many messages of each account are under way at any time.
const WINDOW: usize = 50;
const MESSAGES: usize = 20_000;

pub(crate) async fn throughput() -> Result {
    let Ok(server) = std::env::var("WA_POSTGRES") else {
        println!("nodes: skipped, because WA_POSTGRES names no server");
        return Ok(());
    };
    for replies in [false, true] {
        for nodes in [1, 2] {
            let rate = measure(&database(&server).await?, nodes, replies).await?;
            let work = if replies { "answered" } else { "unanswered" };
            println!("nodes, {nodes}: {rate:.0} {work} messages/s");
        }
    }
    Ok(())
}

async fn database(server: &str) -> Result<String> {
    let (client, connection) = tokio_postgres::connect(server, tokio_postgres::NoTls).await?;
    let name = format!("wa_{:x}", fastrand::u64(..));
    tokio::spawn(connection);
    client.batch_execute(&format!("CREATE DATABASE {name}")).await?;
    Ok(format!("{server}/{name}"))
}

/// Each message reaches a node at random, as a webhook behind a load balancer does.
async fn measure(url: &str, nodes: usize, replies: bool) -> Result<f64> {
    let accounts: Map<_, _> = (0..ACCOUNTS).map(|index| (index.to_string(), json!({}))).collect();
    let config = open_desk(json!({ "accounts": accounts }))?;
    let (mut hosts, mut feeds, mut turns) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..nodes {
        let store = PostgresStore::connect(url).await?;
        let mut channel = WhatsAppChannel::builder().config(config.clone()).store(store);
        let own: Vec<_> = (0..ACCOUNTS).map(|_| Feed::webhook()).collect();
        for (index, feed) in own.iter().enumerate() {
            channel = channel.account_transport(index.to_string().parse()?, feed.clone());
        }
        let account = |turn: &Turn| turn.account().as_str().parse::<usize>();
        let (running, reports) = host::start(channel, replies, account).await?;
        hosts.push(running);
        feeds.push(own);
        turns.push(reports);
    }
    let held = |host: &Running| host.health().iter().filter(|it| it.runs_here).count();
    while hosts.iter().any(|host| held(host) != ACCOUNTS / nodes) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let post = |account: usize| {
        feeds[fastrand::usize(..nodes)][account].receive([question(fastrand::usize(..1000))]);
    };
    let (start, mut turns) = (Instant::now(), select_all(turns).take(MESSAGES));
    (0..ACCOUNTS * WINDOW).for_each(|index| post(index % ACCOUNTS));
    while let Some(account) = turns.next().await {
        post(account?);
    }
    Ok(MESSAGES as f64 / start.elapsed().as_secs_f64())
}
