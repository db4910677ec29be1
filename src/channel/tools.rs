//! The host's tools, which an agent calls through its turn.

use std::{fmt, sync::Arc};

use futures::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;

use super::traits::call_once;
use crate::{BoxError, actions::SendError, hooks::HookContext};

/// A function that the agent can call with `Turn::call_tool`.
///
/// ```
/// use serde_json::json;
/// use wa_channel::channel::{Tool, ToolCall, ToolOutput};
///
/// let schema = json!({ "type": "object", "properties": {} });
/// let lunch = Tool::new("lunch", "Ask the chat about lunch", schema, async |_: ToolCall| {
///     let poll = json!({ "action": "poll", "question": "Lunch?", "options": ["Noodles", "Tacos"] });
///     Ok(ToolOutput::Action(poll))
/// });
/// ```
#[derive(Clone)]
pub struct Tool {
    pub(super) spec: ToolSpec,
    pub(super) run: Arc<Run>,
}

type Run = dyn Fn(ToolCall) -> BoxFuture<'static, Result<ToolOutput, BoxError>> + Send + Sync;

impl Tool {
    /// A tool whose parameters follow the JSON schema `parameters`. Each call runs a clone of `run`.
    pub fn new<F, T>(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
        run: F,
    ) -> Self
    where
        F: AsyncFn(ToolCall) -> Result<ToolOutput, BoxError> + FnOnce(ToolCall) -> T,
        F: Clone + Send + Sync + 'static,
        T: Future<Output = Result<ToolOutput, BoxError>> + Send + 'static,
    {
        Self {
            spec: ToolSpec { name: name.into(), description: description.into(), parameters },
            run: Arc::new(move |call| Box::pin(call_once(run.clone(), call))),
        }
    }

    /// Its name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.spec.name
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.spec.name).finish()
    }
}

/// An entry in a model's tool list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// What to pass to `Turn::call_tool`.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON schema of its parameters.
    pub parameters: Value,
}

/// What a tool is given.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolCall {
    /// The model's parameters, after any hook's edits. They are not checked against the schema.
    pub params: Value,
    /// The turn that is calling.
    pub context: HookContext,
    /// Whether an owner or host code started that turn.
    pub is_trusted: bool,
}

/// What a tool returns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolOutput {
    /// Data for the agent. It is never acted on, even if it looks like an action: it may be a web
    /// page's.
    Value(Value),
    /// A payload such as `{"action": "send", "text": "Hi"}`, which the channel delivers under the
    /// turn's own rights. The agent gets `{"ids": [...]}`.
    Action(Value),
}

impl From<Value> for ToolOutput {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

/// Why a tool call gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The turn has no such tool, or may not use it.
    #[error("there is no tool named {0:?} in this turn")]
    Unavailable(String),
    /// A `before_tool_call` hook blocked it, for this reason.
    #[error("the call was blocked: {0}")]
    Blocked(String),
    /// The tool returned an error or panicked.
    #[error("the tool failed: {0}")]
    Failed(BoxError),
    /// Its action was refused or did not complete.
    #[error(transparent)]
    Send(#[from] SendError),
}
