//! The JSON bodies that we post to `/{phone-number-id}/messages`.

use serde_json::{Value, json};

use super::people::is_user_id;
use crate::{
    Address, AddressKind, MessageId, TransportError, TransportErrorKind,
    actions::Template,
    message::MediaKind,
    whatsapp::transport::{MessageRef, OutgoingMedia},
};

/// A message that has its recipient, and awaits its content.
pub(super) struct Draft(Value);

impl Draft {
    pub(super) fn new(to: &Address, quote: Option<&MessageRef>) -> Result<Self, TransportError> {
        let mut body = json!({ "messaging_product": "whatsapp", "recipient_type": "individual" });
        match to.kind() {
            // With its `+`, a number cannot be taken for a national one.
            AddressKind::Phone => body["to"] = to.to_string().into(),
            _ if is_user_id(to) => body["recipient"] = to.user().into(),
            AddressKind::Hidden => {
                let detail = "a LID is not a Cloud API address";
                return Err(TransportError::new(TransportErrorKind::Permanent, detail));
            }
            _ => return Err(TransportError::unsupported("groups or newsletters")),
        }
        if let Some(quote) = quote {
            body["context"] = json!({ "message_id": quote.id });
        }
        Ok(Self(body))
    }

    pub(super) fn text(self, text: &str) -> Value {
        self.finish("text", json!({ "body": text }))
    }

    pub(super) fn media(self, media: &OutgoingMedia, uploaded_as: &str) -> Value {
        let mut part = json!({ "id": uploaded_as });
        if !media.caption.is_empty() {
            part["caption"] = media.caption.as_str().into();
        }
        if let (MediaKind::Document, Some(name)) = (media.kind, &media.file_name) {
            part["filename"] = name.as_str().into();
        }
        self.finish(&media.kind.to_string(), part)
    }

    pub(super) fn reaction(self, target: &MessageId, emoji: &str) -> Value {
        self.finish("reaction", json!({ "message_id": target, "emoji": emoji }))
    }

    pub(super) fn template(self, template: &Template) -> Value {
        let language = json!({ "policy": "deterministic", "code": template.language });
        let mut part = json!({ "name": template.name, "language": language });
        if !template.components.is_empty() {
            part["components"] = template.components.clone().into();
        }
        self.finish("template", part)
    }

    fn finish(mut self, kind: &str, part: Value) -> Value {
        self.0["type"] = kind.into();
        self.0[kind] = part;
        self.0
    }
}

pub(super) fn read_receipt(message: &MessageId) -> Value {
    json!({ "messaging_product": "whatsapp", "status": "read", "message_id": message })
}

pub(super) fn typing(answering: &MessageId) -> Value {
    let mut body = read_receipt(answering);
    body["typing_indicator"] = json!({ "type": "text" });
    body
}
