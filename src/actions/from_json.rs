//! Actions as a model's tools.

use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Action, ActionKind, Attachment, Refusal, Target, base64_bytes};
use crate::{MessageId, SessionKey, config::ActionGates};

/// An action that a model can ask for in JSON.
///
/// Whatever [`parse`](Self::parse) returns still passes the channel's gates, target rules and hooks.
pub trait MessageAction: Send + Sync {
    /// The tool's name, and the `action` field of a payload.
    fn name(&self) -> &str;

    /// What the tool does, for the model.
    fn description(&self) -> &str;

    /// The JSON schema of its parameters.
    fn schema(&self) -> Value;

    /// Whether these gates let it be listed and used.
    fn is_enabled(&self, gates: &ActionGates) -> bool;

    /// Turns parameters into a checked action, with no I/O.
    ///
    /// # Errors
    /// If they do not fit the schema, or the action fails [`Action::check`].
    fn parse(&self, params: &Value) -> Result<Action, Refusal>;
}

/// `send`: text, media or both.
#[derive(Clone, Copy, Debug, Default)]
pub struct SendAction;

/// `react`: an emoji on a message.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReactAction;

/// `poll`: a question with fixed answers.
#[derive(Clone, Copy, Debug, Default)]
pub struct PollAction;

/// `sessions_send`: text for another session.
#[derive(Clone, Copy, Debug, Default)]
pub struct SessionsSendAction;

// Unknown fields are refused: a misspelt `to` would send the message to the turn's own chat.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SendParams {
    to: Option<Target>,
    text: Option<String>,
    media: Option<MediaParams>,
    reply_to: Option<MessageId>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct MediaParams {
    mime_type: String,
    path: Option<PathBuf>,
    data: Option<Base64>,
    file_name: Option<String>,
}

#[derive(Deserialize)]
struct Base64(#[serde(with = "base64_bytes")] Arc<[u8]>);

impl MessageAction for SendAction {
    fn name(&self) -> &str {
        "send"
    }

    fn description(&self) -> &str {
        "Send a WhatsApp message: text, a file, or both."
    }

    fn schema(&self) -> Value {
        let media = json!({
            "type": "object",
            "description": "A file to send. Give either path or data.",
            "properties": {
                "mimeType": { "type": "string", "description": "Such as image/png." },
                "path": { "type": "string", "description": "A file in the media folder." },
                "data": { "type": "string", "description": "The bytes, in base64." },
                "fileName": { "type": "string", "description": "The name shown on a document." },
            },
            "required": ["mimeType"],
            "additionalProperties": false,
        });
        let properties = json!({
            "text": { "type": "string", "description": "The message or caption, in Markdown." },
            "media": media,
            "replyTo": { "type": "string", "description": "The id of a message to quote." },
        });
        schema(properties, &[])
    }

    fn is_enabled(&self, gates: &ActionGates) -> bool {
        gates.send_message()
    }

    fn parse(&self, params: &Value) -> Result<Action, Refusal> {
        let SendParams { to, text, media, reply_to } = read(params)?;
        let mut action = match (media, text) {
            (Some(media), text) => Action::media(media.attachment()?, text.unwrap_or_default()),
            (None, Some(text)) => Action::text(text),
            (None, None) => return Err(Refusal::invalid("give `text`, `media` or both")),
        };
        if let Some(id) = reply_to {
            action = action.quoting(id);
        }
        checked(action, to)
    }
}

impl MediaParams {
    fn attachment(self) -> Result<Attachment, Refusal> {
        let mut attachment = match (self.path, self.data) {
            (Some(path), None) => Attachment::file(self.mime_type, path),
            (None, Some(data)) => Attachment::bytes(self.mime_type, data.0),
            _ => return Err(Refusal::invalid("give either `media.path` or `media.data`")),
        };
        attachment.file_name = self.file_name.or(attachment.file_name);
        Ok(attachment)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ReactParams {
    to: Option<Target>,
    message_id: MessageId,
    emoji: String,
}

impl MessageAction for ReactAction {
    fn name(&self) -> &str {
        "react"
    }

    fn description(&self) -> &str {
        "React to a WhatsApp message with an emoji."
    }

    fn schema(&self) -> Value {
        let properties = json!({
            "messageId": { "type": "string", "description": "The id of the message." },
            "emoji": { "type": "string", "description": "One emoji. Empty removes the reaction." },
        });
        schema(properties, &["messageId", "emoji"])
    }

    fn is_enabled(&self, gates: &ActionGates) -> bool {
        gates.reactions()
    }

    fn parse(&self, params: &Value) -> Result<Action, Refusal> {
        let ReactParams { to, message_id, emoji } = read(params)?;
        checked(Action::react(message_id, emoji), to)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PollParams {
    to: Option<Target>,
    question: String,
    options: Vec<String>,
    max_selections: Option<usize>,
}

impl MessageAction for PollAction {
    fn name(&self) -> &str {
        "poll"
    }

    fn description(&self) -> &str {
        "Send a WhatsApp poll."
    }

    fn schema(&self) -> Value {
        let properties = json!({
            "question": { "type": "string", "minLength": 1, "maxLength": 255 },
            "options": {
                "type": "array",
                "items": { "type": "string", "minLength": 1, "maxLength": 100 },
                "minItems": 2,
                "maxItems": 12,
                "uniqueItems": true,
            },
            "maxSelections": {
                "type": "integer",
                "minimum": 1,
                "description": "How many options one person may pick. 1 if left out.",
            },
        });
        schema(properties, &["question", "options"])
    }

    fn is_enabled(&self, gates: &ActionGates) -> bool {
        gates.polls()
    }

    fn parse(&self, params: &Value) -> Result<Action, Refusal> {
        let PollParams { to, question, options, max_selections } = read(params)?;
        let mut action = Action::poll(question, options);
        if let (ActionKind::Poll(poll), Some(count)) = (&mut action.kind, max_selections) {
            poll.max_selections = count;
        }
        checked(action, to)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SessionParams {
    session_key: SessionKey,
    message: String,
}

impl MessageAction for SessionsSendAction {
    fn name(&self) -> &str {
        "sessions_send"
    }

    fn description(&self) -> &str {
        "Give another session a message. It is queued, and any answer comes as a later turn."
    }

    fn schema(&self) -> Value {
        let properties = json!({
            "sessionKey": { "type": "string", "description": "The session to write to." },
            "message": { "type": "string" },
        });
        object_schema(properties, &["sessionKey", "message"])
    }

    fn is_enabled(&self, _: &ActionGates) -> bool {
        true
    }

    fn parse(&self, params: &Value) -> Result<Action, Refusal> {
        let SessionParams { session_key, message } = read(params)?;
        checked(Action::sessions_send(session_key, message), None)
    }
}

/// The schema of an action that names a chat.
fn schema(mut properties: Value, required: &[&str]) -> Value {
    properties["to"] = json!({
        "type": "string",
        "description": "A phone number with + and country code, or a WhatsApp id. \
                        Leave it out for the current chat.",
    });
    object_schema(properties, required)
}

fn object_schema(properties: Value, required: &[&str]) -> Value {
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

fn read<'a, T: Deserialize<'a>>(params: &'a Value) -> Result<T, Refusal> {
    if !params.is_object() {
        return Err(Refusal::invalid("the parameters must be an object"));
    }
    serde_path_to_error::deserialize(params).map_err(Refusal::invalid)
}

fn checked(action: Action, to: Option<Target>) -> Result<Action, Refusal> {
    let action = Action { to, ..action };
    action.check().map(|()| action)
}
