//! How a turn lists and calls tools.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Turn;
use crate::{
    actions::{MessageAction, Refusal, RefusalReason, SendError},
    channel::{Tool, ToolCall, ToolError, ToolOutput, ToolSpec},
    error::contain,
    hooks::{AfterToolCall, BeforeToolCall, Dispatcher},
    message::clip,
    runtime::between,
};

/// OpenClaw offers every chat action as one tool of this name, so its tool lists use it.
const ALL_ACTIONS: &str = "message";

enum Callee<'a> {
    Tool(&'a Tool),
    Action(Arc<dyn MessageAction>),
}

impl Turn {
    /// What the model may call in this turn: the host's tools, then the open actions.
    #[must_use]
    pub fn tools(&self) -> Vec<ToolSpec> {
        let actions = self.open_actions().into_iter().map(|action| ToolSpec {
            name: action.name().into(),
            description: action.description().into(),
            parameters: action.schema(),
        });
        self.open_tools().map(|tool| tool.spec.clone()).chain(actions).collect()
    }

    /// Calls one of [`tools`](Self::tools), between the `before_tool_call` and `after_tool_call`
    /// hooks, and delivers any action that it gives.
    ///
    /// # Errors
    /// If the tool is not available, is blocked, fails or panics, or its action does not complete.
    pub async fn call_tool(&self, name: &str, params: Value) -> Result<Value, ToolError> {
        let callee = (self.open_tools().find(|tool| tool.name() == name).map(Callee::Tool))
            .or_else(|| self.open_action(name).map(Callee::Action))
            .ok_or_else(|| ToolError::Unavailable(clip(name, 64).into()))?;
        let hooks = Dispatcher(Arc::clone(&self.0.hooks));
        let mut call = BeforeToolCall::new(self.context().clone(), name.into(), params);
        hooks.intercept(&mut call).await.map_err(ToolError::Blocked)?;

        let started = self.0.clock.now();
        let result = match callee {
            Callee::Tool(tool) => self.run_tool(tool, call.params.clone()).await,
            Callee::Action(action) => self.deliver(&*action, &call.params).await,
        };
        let duration = between(started, self.0.clock.now());
        let summary = result.as_ref().cloned().map_err(ToString::to_string);
        let context = self.context().clone();
        hooks
            .watch(&AfterToolCall::new(context, name.into(), call.params, summary, duration))
            .await;
        result
    }

    async fn run_tool(&self, tool: &Tool, params: Value) -> Result<Value, ToolError> {
        let call =
            ToolCall { params, context: self.context().clone(), is_trusted: self.is_trusted() };
        let mut payload = match contain(async { (tool.run)(call).await }).await {
            Ok(ToolOutput::Value(value)) => return Ok(value),
            Ok(ToolOutput::Action(payload)) => payload,
            Err(error) => return Err(ToolError::Failed(error)),
        };
        let name = payload.as_object_mut().and_then(|fields| fields.remove("action"));
        let Some(Value::String(name)) = name else {
            return Err(SendError::from(Refusal::invalid("the payload names no `action`")).into());
        };
        // The policy has permitted this tool, so it stops the payload only by denying it outright.
        let is_denied =
            self.0.tool_policy.as_ref().is_some_and(|policy| policy.denies(&names_of(&name)));
        let action =
            self.account_actions().into_iter().find(|action| action.name() == name && !is_denied);
        let action = action.ok_or_else(|| {
            let detail = format!("there is no open action named {:?}", clip(&name, 64));
            SendError::from(Refusal::new(RefusalReason::ActionDisabled, detail))
        })?;
        self.deliver(&*action, &payload).await
    }

    async fn deliver(
        &self,
        action: &dyn MessageAction,
        params: &Value,
    ) -> Result<Value, ToolError> {
        let sent = self.perform(action.parse(params).map_err(SendError::from)?).await?;
        Ok(json!(sent))
    }

    fn open_tools(&self) -> impl Iterator<Item = &Tool> {
        self.0.tools.iter().filter(|tool| self.permits(&[tool.name()]))
    }

    fn open_action(&self, name: &str) -> Option<Arc<dyn MessageAction>> {
        self.open_actions().into_iter().find(|action| action.name() == name)
    }

    fn open_actions(&self) -> Vec<Arc<dyn MessageAction>> {
        let mut actions = self.account_actions();
        actions.retain(|action| self.permits(&names_of(action.name())));
        actions
    }

    fn account_actions(&self) -> Vec<Arc<dyn MessageAction>> {
        let channel = self.0.channel.upgrade().filter(|_| !self.0.sealed);
        channel.map_or_else(Vec::new, |channel| channel.actions(self.account()))
    }

    /// With no policy, a sealed turn may call nothing, and any other turn everything.
    fn permits(&self, names: &[&str]) -> bool {
        self.0.tool_policy.as_ref().map_or(!self.0.sealed, |policy| policy.permits_any_of(names))
    }
}

/// The names by which a tool policy can mean an action.
fn names_of(action: &str) -> [&str; 2] {
    [action, if action == "sessions_send" { action } else { ALL_ACTIONS }]
}
