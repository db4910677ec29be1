//! Several hosts on one database, in one process.

use wa_channel::{Address, Running, admin::Admin, hooks::LinkState, store::PostgresStore};

use crate::{
    node,
    server::{database, until},
    whatsapp::WhatsApp,
};

const ANA: &str = "15550000002@s.whatsapp.net";

fn held(host: &Running) -> Vec<String> {
    host.health().into_iter().filter(|it| it.runs_here).map(|it| it.account.to_string()).collect()
}

/// Node 1 holds the account, and node 2 does not.
async fn holder_and_standby(account: &str) -> (String, WhatsApp, Running, Running) {
    let (url, whatsapp) = (database().await, WhatsApp::start().await);
    let holder = node::start(&url, &whatsapp.address, 1, &[account]).await;
    let standby = node::start(&url, &whatsapp.address, 2, &[account]).await;
    assert_eq!((held(&holder).len(), held(&standby).len()), (1, 0));
    (url, whatsapp, holder, standby)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn accounts_spread_over_nodes_and_gather_when_one_stops() {
    let (url, whatsapp, accounts) =
        (database().await, WhatsApp::start().await, ["a", "b", "c", "d"]);
    let first = node::start(&url, &whatsapp.address, 1, &accounts).await;
    assert_eq!(held(&first), accounts);
    let second = node::start(&url, &whatsapp.address, 2, &accounts).await;
    until("each had two", async || held(&first).len() == 2 && held(&second).len() == 2).await;
    for account in held(&second) {
        until("only its holder had a socket", async || whatsapp.connected(&account) == [2]).await;
    }
    first.stop().await;
    until("the other had all", async || held(&second) == accounts).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_webhook_on_any_node_is_answered_by_the_holder() {
    let (_, whatsapp, _holder, _standby) = holder_and_standby("hook").await;
    until("both listened", async || whatsapp.connected("hook").len() == 2).await;
    for (node, text) in [(2, "M1"), (2, "M1"), (2, "M2")] {
        whatsapp.post("hook", node, ANA, text);
    }
    until("both were answered", async || whatsapp.shown("hook", ANA).len() >= 2).await;
    assert_eq!(whatsapp.shown("hook", ANA), ["M1", "M2"]);
    assert_eq!(whatsapp.seen.lock().unwrap().last_send["hook"].0, 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_send_on_any_node_leaves_from_the_holder_once() {
    let (_, whatsapp, holder, standby) = holder_and_standby("phone").await;
    let ana: Address = ANA.parse().unwrap();
    let job = |host: &Running| host.session("session:standup".parse().unwrap()).once("monday");
    let sent = job(&standby).send(&ana, "What did you ship?").await.unwrap();
    assert_eq!(job(&holder).send(&ana, "What did you ship?").await.unwrap().ids, sent.ids);
    until("it was shown", async || !whatsapp.shown("phone", ANA).is_empty()).await;
    assert_eq!(whatsapp.shown("phone", ANA), ["What did you ship?"]);
    assert_eq!(whatsapp.connected("phone"), [1]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn status_from_anywhere_names_the_holder() {
    let (url, _whatsapp, holder, standby) = holder_and_standby("phone").await;
    let outside = Admin::new(PostgresStore::connect(&url).await.unwrap());
    for admin in [holder.admin(), standby.admin(), outside] {
        until("it showed as connected", async || {
            let status = admin.status().await.unwrap().remove(0);
            status.link == LinkState::Connected && status.node.is_some()
        })
        .await;
    }
}
