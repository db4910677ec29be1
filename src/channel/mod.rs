//! The meeting point of a channel and an agent. Nothing here depends on WhatsApp's protocol.

mod download;
mod prompt;
mod request;
mod session;
mod tools;
mod traits;
mod turn;

pub use download::{Download, MediaError};
pub use request::{ActionRequest, TurnOrigin};
pub use session::Session;
pub use tools::{Tool, ToolCall, ToolError, ToolOutput, ToolSpec};
pub(crate) use traits::call_once;
pub use traits::{Agent, Channel};
pub use turn::{Turn, TurnBuilder, TurnKind};
