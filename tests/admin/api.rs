//! Dead letters through the typed API.

use futures::TryStreamExt;
use wa_channel::{
    AccountId,
    admin::{Admin, AdminError, DeadLetter},
    store::SledStore,
};

use crate::{host::*, scene::Scene};

const RETRIED: &str = "agent:main:whatsapp:dm:+15550000002: fail";

async fn letters(admin: &Admin) -> Vec<DeadLetter> {
    admin.dead_letters(&AccountId::default()).try_collect().await.unwrap()
}

async fn with_two_dead_letters(scene: &Scene) -> Host {
    let host = Host::start(&scene.state, scene.epoch).await;
    host.fail_a_turn("FIRST").await;
    host.fail_a_turn("SECOND").await;
    assert_eq!(host.turns().await, [RETRIED; 6]);
    assert_eq!(host.sent("default", ANA).await, ["re fail"; 2]);
    host
}

async fn retry_one_and_discard_the_other(admin: Admin) {
    let account = AccountId::default();
    let [first, second] = letters(&admin).await.try_into().unwrap();
    assert_eq!([&first, &second].map(|it| it.messages[0].id.as_str()), ["FIRST", "SECOND"]);
    assert_eq!(first.attempts, 3);
    assert!(first.error.contains("the model is down"));
    admin.retry_dead_letter(&account, &first.id).await.unwrap();
    admin.discard_dead_letter(&account, &second.id).await.unwrap();
    for id in [&first.id, &second.id, "not an id"] {
        let again = admin.retry_dead_letter(&account, id).await;
        assert!(matches!(again, Err(AdminError::NotFound(_))), "{again:?}");
    }
    assert!(letters(&admin).await.is_empty());
}

#[tokio::test]
async fn a_running_host_retries_a_dead_letter_at_once_and_repeats_no_reply() {
    let scene = Scene::empty();
    let host = with_two_dead_letters(&scene).await;
    retry_one_and_discard_the_other(host.running.admin()).await;
    assert_eq!(host.turns().await, [RETRIED]);
    assert_eq!(host.sent("default", ANA).await.len(), 2);
}

#[tokio::test]
async fn a_stopped_host_retries_a_dead_letter_at_its_next_start_and_repeats_no_reply() {
    let mut scene = Scene::empty();
    with_two_dead_letters(&scene).await.stop().await;
    retry_one_and_discard_the_other(Admin::new(SledStore::open(&scene.state).unwrap())).await;
    let host = scene.library_host().await;
    assert_eq!(host.turns().await, [RETRIED]);
    assert!(host.sent("default", ANA).await.is_empty());
}

#[tokio::test]
async fn a_stopped_account_of_a_running_host_retries_when_it_starts() {
    let (scene, account) = (Scene::empty(), AccountId::default());
    let host = with_two_dead_letters(&scene).await;
    host.sim.run(host.running.stop_account(&account)).await;
    retry_one_and_discard_the_other(host.running.admin()).await;
    assert_eq!(host.running.admin().status().await.unwrap()[0].inbox, 1);
    host.running.start_account(&account).await.unwrap();
    assert_eq!(host.turns().await, [RETRIED]);
}
