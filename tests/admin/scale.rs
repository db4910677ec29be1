//! What keeps a large store usable. `benches/million.rs` times it.

use std::{
    io::{BufRead, BufReader},
    pin::pin,
};

use futures::{StreamExt, TryStreamExt, channel::mpsc};
use wa_channel::{
    Hooks, ThreadBindingStore,
    admin::{Admin, BindingFilter},
    hooks::SessionStart,
    sim::Simulation,
    store::SledStore,
};

use crate::{host::*, scene::*};

/// More than all the pages, pipes and buffers on the way can hold.
const MANY: usize = 10_000;

#[tokio::test]
async fn a_list_reads_the_store_only_as_it_is_read_itself() {
    let scene = Scene::bulky(Holder::Nobody, MANY).await;
    let store = SledStore::open(&scene.state).unwrap();
    let mut list = pin!(Admin::new(store.clone()).bindings(BindingFilter::default()));
    assert_eq!(list.try_next().await.unwrap().unwrap().key, bulk_key(0));
    store.remove(&bulk_key(MANY - 1)).await.unwrap();
    assert_eq!(list.count().await, MANY - 2);
}

#[tokio::test]
async fn a_list_that_nobody_reads_waits_and_holds_up_no_other_command() {
    for form in ["", "--json"] {
        let scene = Scene::bulky(Holder::Replay, MANY).await;
        let mut list = scene.command(&format!("threadbindings list {form}")).spawn().unwrap();
        let mut lines = BufReader::new(list.stdout.take().unwrap()).lines().map(Result::unwrap);
        lines.next().unwrap();
        scene
            .text(&format!("threadbindings clear --stanza-id {}", bulk_key(MANY - 1).stanza_id))
            .await;
        assert_has(&lines.last().unwrap(), bulk_key(MANY - 2).stanza_id.as_str());
        Ran::of(list).await.ok();
    }
}

#[tokio::test]
async fn a_message_gets_its_turn_in_the_middle_of_a_sweep() {
    let (scene, hooks) = (Scene::empty(), Hooks::new());
    let sim = Simulation::starting_at(scene.epoch).unwrap();
    let host = Host::with(&scene.state, sim, |builder| builder.hooks(hooks.clone())).await;
    add_bulk(&host.store, MANY, scene.epoch).await;
    let (store, (report, mut reports)) = (host.store.clone(), mpsc::unbounded());
    hooks.watch(async move |_: &SessionStart| {
        let (first, last) = (store.get(&bulk_key(0)).await?, store.get(&bulk_key(MANY - 1)).await?);
        Ok(report.unbounded_send((first.is_some(), last.is_some()))?)
    });
    host.sim.clock().advance(MINUTE * 60);
    while host.store.get(&bulk_key(0)).await.unwrap().is_some() {
        tokio::task::yield_now().await;
    }
    host.receive("default", message("A", ANA, "hello", None)).await;
    assert_eq!(reports.next().await, Some((false, true)));
    assert_eq!(host.store.get(&bulk_key(MANY - 1)).await.unwrap(), None);
}
