//! `export` and `import`.

use std::{fs::File, io::Write};

use wa_channel::{
    ThreadBindingStore,
    admin::Admin,
    sim::{Simulation, StoreFault},
    store::{MemoryStore, SledStore, StateStore},
};

use crate::{fixture, host::*, scene::*};

const START: &str = r#"{"waChannelExport":{"version":1}}"#;

async fn assert_equal(one: &SledStore, other: &(impl StateStore + ThreadBindingStore)) {
    let all = usize::MAX;
    assert_eq!(one.scan("", None, all).await.unwrap(), other.scan("", None, all).await.unwrap());
    assert_eq!(
        one.list(None, None, all).await.unwrap(),
        other.list(None, None, all).await.unwrap()
    );
}

#[tokio::test]
async fn an_export_of_every_kind_of_record_imports_as_an_equal_store_on_any_back_end() {
    let (old, new, memory) = (Scene::empty(), Scene::empty(), MemoryStore::new());
    fixture::write_every_kind(&old.state).await;
    let export = old.text("export").await;
    let (file, records) = (new.file("backup", &export), export.lines().count() - 2);
    assert_eq!(new.text("import backup").await, format!("Records imported: {records}.\n"));
    Admin::new(memory.clone()).import(file).await.unwrap();
    let old = SledStore::open(&old.state).unwrap();
    assert_equal(&old, &SledStore::open(&new.state).unwrap()).await;
    assert_equal(&old, &memory).await;
}

#[tokio::test]
async fn a_backup_is_taken_and_restored_whoever_has_the_store_open() {
    for holder in HOLDERS {
        let (old, mut new) = (Scene::busy(holder).await, Scene::empty());
        let export = old.text("export").await;
        new.hold(holder).await;
        let input = File::open(new.file("backup", &export)).unwrap();
        let imported = Ran::of(new.command("import --json").stdin(input).spawn().unwrap()).await;
        assert_eq!(imported.ok(), format!("{{\"imported\":{}}}\n", export.lines().count() - 2));
        for list in ["deadletters list", "pairing list", "relay list"] {
            assert_eq!(new.rows(list).await, old.rows(list).await);
        }
        new.run("import backup").await.fails(1, "already holds data");
        let host = new.library_host().await;
        host.receive("default", message("Q", BEN, "done", Some("OUT3"))).await;
        assert_eq!(host.turns().await, [format!("{JOB}: done")]);
    }
}

#[tokio::test]
async fn a_bad_import_names_its_line_and_changes_nothing() {
    let binding = fixture::EXPORT.lines().nth(1).unwrap();
    let (end, good) = (r#"{"end":{"records":1}}"#, format!("{START}\n{binding}"));
    let unreadable = r#"{"state":{"key":"inbox\u001fdefault\u001f","value":7}}"#;
    let cases = [
        (String::new(), "line 1: the export is empty"),
        (format!("{binding}\n"), "line 1: this is not the first line"),
        (START.replace('1', "2"), "line 1: the export has version 2"),
        (format!("{good}\n"), "line 3: the export is cut short"),
        (format!("{good}\n{}", &binding[..40]), "line 3: "),
        (format!("{good}\n{unreadable}\n"), "line 3: the value: "),
        (format!("{good}\n{binding}\n{end}"), "line 4: the export says it has 1 records"),
        (format!("{good}\n{end}\n{good}"), "line 4: there is more after the last line"),
    ];
    for holder in HOLDERS {
        let mut scene = Scene::empty();
        scene.hold(holder).await;
        let before = scene.run("export").await.out;
        for (content, problem) in &cases {
            scene.file("backup", content);
            scene.run("import backup").await.fails(1, problem);
        }
        scene.run("import missing").await.fails(2, "missing: ");
        assert_eq!(scene.run("export").await.out, before);
        assert_eq!(scene.state.exists(), holder != Holder::Nobody);
    }
}

#[tokio::test]
async fn an_export_that_windows_has_saved_imports_unchanged() {
    let text = format!("\u{feff}{}\r\n", fixture::EXPORT.replace('\n', "\r\n"));
    for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        let scene = Scene::empty();
        let mut import = scene.command("import").spawn().unwrap();
        import.stdin.take().unwrap().write_all(&bytes).unwrap();
        Ran::of(import).await.ok();
        assert_eq!(scene.text("export").await, fixture::EXPORT);
    }
}

#[tokio::test]
async fn half_an_import_is_neither_exported_nor_run_until_it_is_repeated() {
    let scene = Scene::empty();
    let (file, host) =
        (scene.file("backup", fixture::EXPORT), Host::start(&scene.state, scene.epoch).await);
    let sim = host.sim.clone();
    let admin = host.running.admin().with_progress({
        let (sim, passes) = (sim.clone(), parking_lot::Mutex::new(0..));
        // The first report is of the check, and the second of the records that were stored.
        move |_| sim.fail_store((passes.lock().next() == Some(1)).then_some(StoreFault::Writes))
    });
    sim.run(admin.import(file)).await.unwrap_err();
    drop(admin);
    host.stop().await;
    scene.run("export").await.fails(1, "run the import again");
    let store = SledStore::open(&scene.state).unwrap();
    let channel = Simulation::new().unwrap().channel(store).build().unwrap();
    let refusal = channel.start(async |_: wa_channel::Turn| Ok(())).await.unwrap_err();
    assert_has(&refusal.to_string(), "run the import again");
    drop(channel);
    scene.text("import backup").await;
    assert_eq!(scene.text("export").await, fixture::EXPORT);
}
