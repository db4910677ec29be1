//! Media to send.

use std::{fmt, path::PathBuf, sync::Arc};

use crate::message::MediaKind;

/// A file to send.
///
/// ```
/// use wa_channel::{Action, actions::Attachment};
///
/// let chart = Attachment::bytes("image/png", vec![0x89, b'P', b'N', b'G']);
/// let action = Action::media(chart, "This week");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// How WhatsApp shows it. The constructors pick it from the type.
    pub kind: MediaKind,
    /// Its type, such as `image/png`.
    pub mime_type: String,
    /// The name that the recipient sees on a document. Any directory part is removed.
    pub file_name: Option<String>,
    /// Where its bytes come from.
    pub source: AttachmentSource,
}

/// Where an [`Attachment`]'s bytes come from.
#[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum AttachmentSource {
    /// Memory.
    Bytes(#[serde(with = "base64_bytes")] Arc<[u8]>),
    /// A file under the channel's media root. Any other path is refused.
    File(PathBuf),
}

impl Attachment {
    /// Media from memory.
    pub fn bytes(mime_type: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self::new(mime_type.into(), None, AttachmentSource::Bytes(bytes.into()))
    }

    /// Media from a file under the channel's media root. A relative path starts there.
    pub fn file(mime_type: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let name = path.file_name().map(|name| name.to_string_lossy().into_owned());
        Self::new(mime_type.into(), name, AttachmentSource::File(path))
    }

    fn new(mime_type: String, file_name: Option<String>, source: AttachmentSource) -> Self {
        let essence = mime_type.split(';').next().unwrap_or_default().trim().to_lowercase();
        let kind = match essence.split_once('/') {
            Some(("image", "jpeg" | "png")) => MediaKind::Image,
            Some(("video", "mp4" | "3gpp")) => MediaKind::Video,
            Some(("audio", _)) => MediaKind::Audio,
            _ => MediaKind::Document,
        };
        Self { kind, mime_type, file_name, source }
    }
}

impl fmt::Debug for AttachmentSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "Bytes({} bytes)", bytes.len()),
            Self::File(path) => write!(f, "File({})", path.display()),
        }
    }
}

/// Bytes as base64 text, for `#[serde(with)]`.
pub(crate) mod base64_bytes {
    use std::sync::Arc;

    use base64::{Engine, display::Base64Display, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(crate) fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&Base64Display::new(bytes, &BASE64_STANDARD))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<[u8]>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(from)?).map(Arc::from).map_err(de::Error::custom)
    }
}
