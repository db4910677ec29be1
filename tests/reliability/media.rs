//! Attachments are fetched on demand and within bounds, and no name or path is trusted.

use futures::TryStreamExt;
use serde_json::json;
use wa_channel::{
    Action,
    actions::{Attachment, RefusalReason},
    channel::{Download, MediaError},
    message::{Content, Media, MediaKind},
    whatsapp::transport::Payload,
};

use crate::rig::{ANA, Rig, job, message};

const LIMIT: usize = 1 << 20;

/// Delivers a document that claims `size`, and starts to fetch it from the turn that it begins.
async fn download(size: Option<u64>, file: Option<Vec<u8>>) -> Result<Download, MediaError> {
    let rig = Rig::with(json!({ "mediaMaxMb": 1 }));
    let _running = rig.start().await;
    file.into_iter().for_each(|bytes| rig.phone.host_file("handle", bytes));
    let mut media = Media::new(MediaKind::Document).with_handle("handle".into());
    (media.size, media.claimed_name) = (size, Some("../../x".into()));
    media.mime_type = Some("text/../../x".into());
    let mut content = Content::default();
    content.media = Some(media);
    rig.receive([message("M1", ANA, content)]).await;
    assert_eq!(rig.attempts(), ["<media:document>#1"]);
    let turn = rig.turns.all().remove(0);
    turn.download(turn.message().unwrap().content.media.as_ref().unwrap()).await
}

#[tokio::test]
async fn a_download_is_streamed_under_a_name_of_our_own() {
    let download = download(None, Some(vec![7; LIMIT])).await.unwrap();
    let name = download.file_name();
    assert!(!name.contains(['/', 'x']) && !name.contains(".."), "{name}");
    let chunks: Vec<_> = download.try_collect().await.unwrap();
    assert!(chunks.len() > 1 && chunks.concat() == vec![7; LIMIT]);
}

#[tokio::test]
async fn a_file_over_the_limit_fails_whatever_size_it_claims() {
    let too_large = MediaError::TooLarge { limit: LIMIT as u64 };
    assert_eq!(download(Some(LIMIT as u64 + 1), None).await.unwrap_err(), too_large);
    let understated = download(Some(10), Some(vec![0; LIMIT + 1])).await.unwrap();
    assert_eq!(understated.bytes().await.err(), Some(too_large));
}

#[tokio::test]
async fn a_failed_download_is_typed_and_keeps_its_message() {
    assert!(matches!(download(None, None).await, Err(MediaError::Transport(_))));
}

#[tokio::test]
async fn only_files_under_the_media_root_and_the_limit_are_sent() {
    let (rig, dir) = (Rig::with(json!({ "mediaMaxMb": 1 })), tempfile::tempdir().unwrap());
    let (root, outside) = (dir.path().join("root"), dir.path().join("outside.txt"));
    std::fs::create_dir(&root).unwrap();
    std::fs::write(&outside, "private").unwrap();
    std::fs::write(root.join("report.txt"), "public").unwrap();
    std::fs::write(root.join("large.txt"), vec![0; LIMIT + 1]).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(&outside, root.join("link.txt")).unwrap();
    let attach = |path: &str| {
        let mut attachment = Attachment::file("text/plain", path);
        attachment.file_name = Some("../../name.txt".into());
        Action::media(attachment, "").to(ANA)
    };

    let running = rig.start().await;
    let without_root = job(&running).perform(attach(outside.to_str().unwrap())).await;
    assert_eq!(without_root.unwrap_err().refusal(), Some(RefusalReason::InvalidAction));
    rig.crash(running).await;
    let running = rig.launch(rig.builder().media_root(root)).await;
    for path in [outside.to_str().unwrap(), "../outside.txt", "link.txt", "large.txt"] {
        let refusal = job(&running).perform(attach(path)).await.unwrap_err().refusal();
        assert_eq!(refusal, Some(RefusalReason::InvalidAction), "{path}");
    }
    job(&running).perform(attach("report.txt")).await.unwrap();
    let sent = rig.phone.sent();
    let Payload::Media(media) = &sent[0].payload else { panic!("{sent:?}") };
    assert_eq!((&*media.bytes, media.file_name.as_deref()), (&b"public"[..], Some("name.txt")));
}
