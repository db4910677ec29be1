//! Attachments in both directions, under `mediaMaxMb`, with no name or path taken on trust.

use std::{fs::File, io::Read, path::Path, sync::Arc, time::Duration};

use super::{account::Account, shared::Shared};
use crate::{
    TransportErrorKind,
    actions::{Attachment, AttachmentSource, Refusal},
    channel::{Download, MediaError},
    message::{Media, clip},
    runtime::unblock,
    whatsapp::rules::Rules,
    whatsapp::transport::OutgoingMedia,
};

const DOWNLOAD_START_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_NAME_CHARS: usize = 200;

pub(crate) async fn download(account: &Account, media: &Media) -> Result<Download, MediaError> {
    let limit = account.rules().policy.settings.media_max_bytes;
    if media.size.is_some_and(|size| size > limit) {
        return Err(MediaError::TooLarge { limit });
    }
    let starting = account.transport.download(media.handle().ok_or(MediaError::Unavailable)?);
    let kind = TransportErrorKind::Retryable;
    let chunks = account.call_transport(DOWNLOAD_START_TIMEOUT, kind, starting).await?;
    Ok(Download::new(media, chunks, limit))
}

pub(super) async fn load(
    account: &Account,
    rules: &Rules,
    attachment: &Attachment,
) -> Result<OutgoingMedia, Refusal> {
    Ok(OutgoingMedia {
        bytes: read(&account.shared, attachment, rules.policy.settings.media_max_bytes).await?,
        kind: attachment.kind,
        mime_type: attachment.mime_type.clone(),
        file_name: attachment.file_name.as_deref().and_then(bare_name),
        caption: String::new(),
    })
}

pub(super) async fn read(
    shared: &Shared,
    attachment: &Attachment,
    limit: u64,
) -> Result<Arc<[u8]>, Refusal> {
    let bytes = match &attachment.source {
        AttachmentSource::Bytes(bytes) => Arc::clone(bytes),
        AttachmentSource::File(path) => {
            let root = shared.parts.options.media_root.clone();
            let root = root.ok_or_else(|| Refusal::invalid("the channel has no media root"))?;
            let path = path.clone();
            let bytes = unblock(&*shared.spawner, move || read_under(&root, &path, limit));
            // One message for every cause, so that a model cannot probe for what exists elsewhere.
            let bytes = bytes.await.ok().flatten();
            bytes.ok_or_else(|| Refusal::invalid("there is no such file under the media root"))?
        }
    };
    if bytes.is_empty() || bytes.len() as u64 > limit {
        let detail =
            format!("the attachment is empty, or over the limit of {limit} bytes (mediaMaxMb)");
        return Err(Refusal::invalid(detail));
    }
    Ok(bytes)
}

/// Reads one byte more than `limit` at most. Links are resolved before the path is judged.
fn read_under(root: &Path, path: &Path, limit: u64) -> Option<Arc<[u8]>> {
    let root = root.canonicalize().ok()?;
    let path = root.join(path).canonicalize().ok()?;
    let path = Some(path).filter(|path| path.starts_with(&root) && path.is_file())?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(limit.saturating_add(1)).read_to_end(&mut bytes).ok()?;
    Some(bytes.into())
}

fn bare_name(name: &str) -> Option<String> {
    let last = name.rsplit(['/', '\\']).next()?;
    // A direction override could make `exe.pdf` read as `fdp.exe`, or the reverse.
    let visible = |c: &char| {
        !c.is_control() && !matches!(c, '"' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let name: String = clip(last, MAX_NAME_CHARS).chars().filter(visible).collect();
    Some(name).filter(|name| !name.trim_matches(['.', ' ']).is_empty())
}
