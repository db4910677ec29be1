//! Where the text of a message must not stay.

use std::{fs, sync::Mutex, time::Duration};

use wa_channel::web::Linking;
use web_mock::patiently;
use whatsapp_rust::prelude::{MessageBuilderExt, wa};

use crate::support::{Device, World, ana, text};

const SECRET: &str = "for your eyes only";

fn is_on_disk(world: &World) -> bool {
    ["keys.db", "keys.db-wal"].iter().any(|name| {
        let bytes = fs::read(world.dir.path().join("linked-device").join(name)).unwrap_or_default();
        bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes())
    })
}

/// Short ones share a page, and long ones spill over several.
async fn send_secrets(world: &World, prefix: &str, count: usize) {
    for number in 0..count {
        let message = wa::Message::text(SECRET.repeat(1 + number * number % 700));
        world.server.ana_says(&format!("{prefix}{number}"), message).await;
    }
}

async fn take(world: &World, device: &mut Device, mut count: usize) {
    while count > 0 {
        count -= device.messages().await.len();
        assert!(is_on_disk(world), "it is not kept until the channel has it");
        device.ack().await.fire();
    }
    world.server.until(|state| state.queued.is_empty()).await;
}

#[tokio::test]
async fn a_message_that_the_channel_has_taken_is_erased_from_the_key_files() {
    let world = World::linked().await;
    send_secrets(&world, "BACKLOG", 60).await;
    let mut device = world.connect(Linking::qr_code()).await;
    take(&world, &mut device, 60).await;
    patiently(async {
        while is_on_disk(&world) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    })
    .await;

    send_secrets(&world, "LIVE", 5).await;
    take(&world, &mut device, 5).await;
    device.close().await;
    assert!(!is_on_disk(&world));
}

struct Lines(Mutex<Vec<String>>);

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let line = format!("{} {}: {}", record.level(), record.target(), record.args());
        self.0.lock().unwrap().push(line);
    }

    fn flush(&self) {}
}

#[tokio::test]
async fn the_client_logs_no_message_text() {
    static LINES: Lines = Lines(Mutex::new(Vec::new()));
    log::set_logger(&LINES).unwrap();
    log::set_max_level(log::LevelFilter::Debug);
    let (world, mut device) = World::connected().await;
    send_secrets(&world, "M", 1).await;
    take(&world, &mut device, 1).await;
    device.send(text(ana(), SECRET)).await.unwrap();
    device.close().await;
    log::set_max_level(log::LevelFilter::Off);

    let lines = LINES.0.lock().unwrap().clone();
    assert!(lines.len() > 10);
    assert_eq!(lines.iter().find(|line| line.contains(SECRET)), None);
}
