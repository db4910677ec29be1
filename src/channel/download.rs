//! An attachment's bytes, as they arrive.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{Stream, StreamExt, TryStreamExt, stream::BoxStream};

use crate::{TransportError, message::Media};

/// Why an attachment cannot be had. The message itself is not affected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MediaError {
    /// It is over `mediaMaxMb`, by its declared size or by what arrived.
    #[error("the attachment is over the limit of {limit} bytes")]
    TooLarge {
        /// The limit, in bytes.
        limit: u64,
    },
    /// It is view-once, or the transport gave no way to fetch it.
    #[error("the attachment is not available")]
    Unavailable,
    /// The account is not running.
    #[error("the account is not running")]
    NotRunning,
    /// The transport failed.
    #[error("the download failed: {0}")]
    Transport(#[from] TransportError),
}

/// A stream of an attachment's bytes, which ends in an error if they pass the limit.
pub struct Download {
    chunks: Option<BoxStream<'static, Result<Vec<u8>, TransportError>>>,
    received: u64,
    limit: u64,
    file_name: String,
}

impl Download {
    /// Wraps a transport's stream for `media`, allowing `limit` bytes.
    #[must_use]
    pub fn new(
        media: &Media,
        chunks: BoxStream<'static, Result<Vec<u8>, TransportError>>,
        limit: u64,
    ) -> Self {
        let extension = extension(media.mime_type.as_deref().unwrap_or_default());
        let file_name = format!("{}-{:032x}.{extension}", media.kind, fastrand::u128(..));
        Self { chunks: Some(chunks), received: 0, limit, file_name }
    }

    /// A fresh name to save it under. No part of it is the sender's text.
    #[must_use]
    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    /// Collects the whole attachment.
    ///
    /// # Errors
    /// If it passes the limit, or the transport fails.
    pub async fn bytes(self) -> Result<Vec<u8>, MediaError> {
        self.try_concat().await
    }
}

impl Stream for Download {
    type Item = Result<Vec<u8>, MediaError>;

    fn poll_next(mut self: Pin<&mut Self>, waker: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(chunks) = &mut self.chunks else { return Poll::Ready(None) };
        let item = ready!(chunks.poll_next_unpin(waker)).map(|chunk| {
            let chunk = chunk?;
            self.received += chunk.len() as u64;
            if self.received > self.limit {
                return Err(MediaError::TooLarge { limit: self.limit });
            }
            Ok(chunk)
        });
        if !matches!(item, Some(Ok(_))) {
            self.chunks = None;
        }
        Poll::Ready(item)
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download").field("file_name", &self.file_name).finish_non_exhaustive()
    }
}

/// Only types that are safe to open: the sender picks the type, and must not pick `.html` or `.exe`.
fn extension(mime_type: &str) -> &'static str {
    match mime_type.split(';').next().unwrap_or_default().trim() {
        "image/jpeg" => "jpg",
        "image/png" => "png",
        "image/webp" => "webp",
        "video/mp4" => "mp4",
        "audio/ogg" => "ogg",
        "audio/mpeg" => "mp3",
        "audio/mp4" => "m4a",
        "application/pdf" => "pdf",
        "text/plain" => "txt",
        _ => "bin",
    }
}
