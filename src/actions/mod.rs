//! What a session can do in a chat: send, react and poll, as typed values or as a tool's JSON.
//!
//! ```
//! use serde_json::json;
//! use wa_channel::actions::{Action, MessageAction, ReactAction};
//!
//! let from_json = ReactAction.parse(&json!({ "messageId": "M1", "emoji": "👍" }))?;
//! assert_eq!(from_json, Action::react("M1".parse()?, "👍"));
//! assert!(ReactAction.parse(&json!({ "messageId": "M1", "emoji": "yes" })).is_err());
//! # Ok::<(), wa_channel::BoxError>(())
//! ```

mod action;
mod attachment;
mod from_json;
mod outcome;
mod target;

pub(crate) use action::is_silence;
pub use action::{Action, ActionKind, Poll, Reaction, SessionText, Template, Text};
pub(crate) use attachment::base64_bytes;
pub use attachment::{Attachment, AttachmentSource};
pub use from_json::{MessageAction, PollAction, ReactAction, SendAction, SessionsSendAction};
pub use outcome::{Refusal, RefusalReason, SendError, Sent};
pub use target::Target;
