//! Attachments in both directions.

use std::io::{self, Cursor, Seek, SeekFrom, Write};

use futures::{StreamExt, stream};
use serde::Deserialize;
use whatsapp_rust::{
    Client, UploadOptions,
    download::DownloadParams,
    media::{self, AudioOptions, DocumentOptions, ImageOptions, VideoOptions},
    prelude::{MessageField, wa},
    upload::UploadResponse,
    wacore::download::{DownloadWriter, MediaType},
};

use super::errors::{self, permanent};
use crate::{
    Address, AddressKind, TransportError,
    message::MediaKind,
    whatsapp::transport::{ByteStream, OutgoingMedia},
};

/// A download may grow to this even if its sender claimed less, or named no size.
const LEAST_ALLOWANCE: u64 = 16 << 20;

pub(super) async fn upload(
    client: &Client,
    chat: &Address,
    file: &OutgoingMedia,
) -> Result<wa::Message, TransportError> {
    // A newsletter's media is not encrypted, and the client has no upload for that.
    if chat.kind() == AddressKind::Newsletter {
        return Err(TransportError::unsupported("media for newsletters"));
    }
    let uploading = client.upload(file.bytes.to_vec(), media_type(file.kind), UploadOptions::new());
    let stored = uploading.await.map_err(|error| errors::of_transfer(&*error))?;
    let mimetype = Some(file.mime_type.clone());
    let caption = Some(file.caption.clone()).filter(|caption| !caption.is_empty());
    Ok(match file.kind {
        MediaKind::Image => {
            media::image_message(stored, ImageOptions { mimetype, caption, ..Default::default() })
        }
        MediaKind::Video => {
            media::video_message(stored, VideoOptions { mimetype, caption, ..Default::default() })
        }
        MediaKind::Audio => {
            // WhatsApp plays only Ogg Opus as a voice note.
            let ptt = Some(file.mime_type.starts_with("audio/ogg"));
            media::audio_message(stored, AudioOptions { mimetype, ptt, ..Default::default() })
        }
        MediaKind::Document => {
            let file_name = file.file_name.clone();
            let options = DocumentOptions { mimetype, caption, file_name, ..Default::default() };
            media::document_message(stored, options)
        }
        MediaKind::Sticker => sticker_message(stored, mimetype),
    })
}

fn sticker_message(stored: UploadResponse, mimetype: Option<String>) -> wa::Message {
    let sticker = wa::message::StickerMessage {
        mimetype,
        url: Some(stored.url),
        direct_path: Some(stored.direct_path),
        file_length: Some(stored.file_length),
        file_sha256: Some(stored.file_sha256.into()),
        file_enc_sha256: Some(stored.file_enc_sha256.into()),
        media_key: Some(stored.media_key.into()),
        media_key_timestamp: Some(stored.media_key_timestamp),
        ..Default::default()
    };
    wa::Message { sticker_message: MessageField::some(sticker), ..Default::default() }
}

/// The handle that the Baileys reader makes. Its `url` could name any host, so it is not used.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handle {
    r#type: MediaKind,
    direct_path: String,
    media_key: Vec<u8>,
    file_sha256: Vec<u8>,
    file_enc_sha256: Vec<u8>,
    file_length: Option<u64>,
}

/// The file comes in one piece, because it can be authenticated only at its end.
pub(super) async fn download(client: &Client, handle: &str) -> Result<ByteStream, TransportError> {
    let handle = serde_json::from_str::<Handle>(handle).ok();
    // The client puts the path straight after the host, which any other start would extend.
    let handle = handle.filter(|handle| handle.direct_path.starts_with('/'));
    let handle = handle.ok_or_else(|| permanent("the message does not say where its file is"))?;
    let claimed = handle.file_length.unwrap_or_default();
    let file = DownloadParams::encrypted(
        handle.direct_path,
        &handle.media_key,
        &handle.file_sha256,
        &handle.file_enc_sha256,
        claimed,
        media_type(handle.r#type),
    );
    // The channel has checked the claimed size against `mediaMaxMb`.
    let buffer = Capped { bytes: Cursor::default(), allowance: claimed.max(LEAST_ALLOWANCE) };
    match client.download_to_writer(&file, buffer).await {
        Ok(buffer) => Ok(stream::iter([Ok(buffer.bytes.into_inner())]).boxed()),
        Err(error) if error.chain().any(is_over_allowance) => {
            Err(permanent("the file is larger than its message claims"))
        }
        Err(error) => Err(errors::of_transfer(&*error)),
    }
}

fn media_type(kind: MediaKind) -> MediaType {
    match kind {
        MediaKind::Image => MediaType::Image,
        MediaKind::Video => MediaType::Video,
        MediaKind::Audio => MediaType::Audio,
        MediaKind::Document => MediaType::Document,
        MediaKind::Sticker => MediaType::Sticker,
    }
}

fn is_over_allowance(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause
        .downcast_ref()
        .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::FileTooLarge)
}

struct Capped {
    bytes: Cursor<Vec<u8>>,
    allowance: u64,
}

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.position() + bytes.len() as u64 > self.allowance {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Capped {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.bytes.seek(to)
    }
}

impl DownloadWriter for Capped {
    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.bytes.truncate(length)
    }
}
