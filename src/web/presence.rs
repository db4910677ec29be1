//! Keeps the account from showing as online, which would silence its phone.
//!
//! The client announces itself at each login and when it learns the account's name, and has no
//! setting against that. So each announcement is taken back.

use std::{sync::Arc, time::Duration};

use whatsapp_rust::{Client, NodeFilter};

/// We hear of an announcement just before it is written, and must not overtake it.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) async fn go_offline(client: &Client) {
    // It fails only with no name or no socket, and then the account is not online either.
    drop(client.presence().set_unavailable().await);
}

pub(super) async fn stay_offline(client: Arc<Client>) {
    let next = || client.wait_for_sent_node(NodeFilter::tag("presence").attr("type", "available"));
    let mut announcement = next();
    loop {
        // A disconnect cancels the wait.
        let was_made = announcement.await.is_ok();
        announcement = next();
        if was_made {
            tokio::time::sleep(HEAD_START).await;
            go_offline(&client).await;
        }
    }
}
