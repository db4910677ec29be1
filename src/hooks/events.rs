//! Every event that a hook can take.

use std::{borrow::Cow, sync::Arc, time::Duration};

use serde_json::Value;

use super::{DeliveryStatus, DropReason, LinkState, NoteCode};
use crate::{
    AccountId, Address, AgentId, MessageId, SessionKey, TransportError,
    actions::{Action, ActionKind, SendError, Sent},
    config::SpawnContext,
    message::Message,
    routing::Route,
};

/// Where an event happened. Each field is set where it applies and is known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HookContext {
    /// The channel's id, such as `whatsapp`.
    pub channel: Cow<'static, str>,
    /// The account.
    pub account: AccountId,
    /// The chat.
    pub chat: Option<Address>,
    /// Who wrote the message behind the event, by phone number if that is known.
    pub sender: Option<Address>,
    /// The agent.
    pub agent: Option<AgentId>,
    /// The session.
    pub session: Option<SessionKey>,
}

impl HookContext {
    /// The context of an event that concerns a whole account.
    pub fn new(channel: impl Into<Cow<'static, str>>, account: AccountId) -> Self {
        Self {
            channel: channel.into(),
            account,
            chat: None,
            sender: None,
            agent: None,
            session: None,
        }
    }

    /// Adds the chat and the sender of `message`.
    #[must_use]
    pub fn with_message(self, message: &Message) -> Self {
        let sender = Some(message.sender.best_name().clone());
        Self { chat: Some(message.chat.clone()), sender, ..self }
    }

    /// Adds the agent and the session of `route`.
    #[must_use]
    pub fn with_route(self, route: &Route) -> Self {
        Self {
            agent: Some(route.agent_id.clone()),
            session: Some(route.session_key.clone()),
            ..self
        }
    }
}

/// Where a spawned session came from.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Spawned {
    /// The session that spawned it.
    pub parent: SessionKey,
    /// The `defaultSpawnContext` at the time.
    pub context: SpawnContext,
}

/// An event that hooks can watch, with [`Hooks::watch`](super::Hooks::watch).
pub trait Watched: sealed::Kind {
    /// Wraps it for [`HookRegistry::dispatch`](super::HookRegistry::dispatch).
    fn as_event(&self) -> Event<'_>;

    #[doc(hidden)]
    fn from_event(event: Event<'_>) -> Option<&Self>;
}

/// An event that hooks can edit or cancel, with [`Hooks::intercept`](super::Hooks::intercept).
pub trait Intercepted: sealed::Kind {
    /// Wraps it for [`HookRegistry::dispatch`](super::HookRegistry::dispatch).
    fn as_event(&mut self) -> Event<'_>;

    #[doc(hidden)]
    fn from_event(event: Event<'_>) -> Option<&mut Self>;
}

pub(super) mod sealed {
    pub trait Kind: Send + Sync + 'static {
        const INDEX: usize;
    }
}

macro_rules! event_struct {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $ty:ty,)* }
     { $($(#[$extra_doc:meta])* $extra:ident: $extra_ty:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct $name {
            /// Where it happened.
            pub context: HookContext,
            $($(#[$field_doc])* pub $field: $ty,)*
            $($(#[$extra_doc])* pub $extra: $extra_ty,)*
        }

        impl $name {
            /// Makes the event, for a host that dispatches its own.
            #[must_use]
            pub fn new(context: HookContext, $($field: $ty),*) -> Self {
                Self { context, $($field,)* $($extra: Default::default(),)* }
            }
        }

        impl sealed::Kind for $name {
            const INDEX: usize = Index::$name as usize;
        }
    };
}

/// Each event lists the fields that its constructor takes, then those that start empty.
macro_rules! events {
    (
        watched { $($(#[$w_doc:meta])* $w:ident = $w_name:literal $w_fields:tt $w_extra:tt)* }
        intercepted { $($(#[$i_doc:meta])* $i:ident = $i_name:literal $i_fields:tt $i_extra:tt)* }
    ) => {
        enum Index { $($w,)* $($i,)* Count }
        pub(super) const EVENT_KINDS: usize = Index::Count as usize;

        /// Any event, as a [`HookRegistry`](super::HookRegistry) receives it.
        #[derive(Debug)]
        #[non_exhaustive]
        pub enum Event<'a> {
            $(#[doc = concat!("`", $w_name, "`.")] $w(&'a $w),)*
            $(#[doc = concat!("`", $i_name, "`.")] $i(&'a mut $i),)*
        }

        impl Event<'_> {
            /// The hook's name, such as `message_sending`.
            #[must_use]
            pub fn name(&self) -> &'static str {
                match self { $(Self::$w(_) => $w_name,)* $(Self::$i(_) => $i_name,)* }
            }

            /// Where it happened.
            #[must_use]
            pub fn context(&self) -> &HookContext {
                match self { $(Self::$w(e) => &e.context,)* $(Self::$i(e) => &e.context,)* }
            }

            /// Whether hooks may edit and cancel it.
            #[must_use]
            pub fn is_intercepted(&self) -> bool {
                matches!(self, $(Self::$i(_))|*)
            }

            /// Lends it to one hook, so that it can go on to the next.
            pub fn reborrow(&mut self) -> Event<'_> {
                match self { $(Self::$w(e) => Event::$w(e),)* $(Self::$i(e) => Event::$i(e),)* }
            }

            pub(super) fn index(&self) -> usize {
                (match self { $(Self::$w(_) => Index::$w,)* $(Self::$i(_) => Index::$i,)* }) as usize
            }
        }

        $(
            event_struct!($(#[$w_doc])* $w $w_fields $w_extra);

            impl<'a> From<&'a $w> for Event<'a> {
                fn from(event: &'a $w) -> Self {
                    Self::$w(event)
                }
            }

            impl Watched for $w {
                fn as_event(&self) -> Event<'_> {
                    Event::$w(self)
                }

                fn from_event(event: Event<'_>) -> Option<&Self> {
                    if let Event::$w(event) = event { Some(event) } else { None }
                }
            }
        )*
        $(
            event_struct!($(#[$i_doc])* $i $i_fields $i_extra);

            impl<'a> From<&'a mut $i> for Event<'a> {
                fn from(event: &'a mut $i) -> Self {
                    Self::$i(event)
                }
            }

            impl Intercepted for $i {
                fn as_event(&mut self) -> Event<'_> {
                    Event::$i(self)
                }

                fn from_event(event: Event<'_>) -> Option<&mut Self> {
                    if let Event::$i(event) = event { Some(event) } else { None }
                }
            }
        )*
    };
}

events! {
    watched {
        /// A session is about to take its first turn. The turn waits for these hooks.
        SessionStart = "session_start" {} {
            /// The session that spawned it, if one did, and what to seed its transcript with.
            spawned: Option<Spawned>,
        }

        /// Somebody's message passed the access policy and is stored. It may still start no turn.
        MessageReceived = "message_received" {
            /// The message.
            message: Arc<Message>,
        } {}

        /// A tool returned or failed.
        AfterToolCall = "after_tool_call" {
            /// The tool's name.
            tool: String,
            /// What it was called with, after any edits.
            params: Value,
            /// What the agent gets back, or the error as text.
            result: Result<Value, String>,
            /// How long it ran.
            duration: Duration,
        } {}

        /// A send ended, well or badly. It fires once for each action that was not silence.
        MessageSent = "message_sent" {
            /// The text, the emoji or the poll's question, after any edits.
            content: String,
            /// The ids, or the failure or refusal.
            result: Result<Sent, SendError>,
        } {}

        /// A message started no turn.
        Dropped = "dropped" {
            /// The message.
            id: MessageId,
            /// The rule.
            reason: DropReason,
        } {
            /// More about it, where the reason alone could mislead.
            detail: Option<&'static str>,
        }

        /// A stranger's message went to the relay. The context names the relay agent's session.
        Relayed = "relayed" {
            /// The message.
            id: MessageId,
        } {}

        /// The channel took a message as a command, so it starts no turn.
        CommandTaken = "command" {
            /// The message.
            id: MessageId,
            /// The command, such as `/pause`.
            command: &'static str,
        } {}

        /// Somebody added or removed a reaction.
        Reacted = "reaction" {
            /// The reaction's own id.
            id: MessageId,
            /// The message that it is on.
            target: MessageId,
            /// The emoji, or nothing if it was removed.
            emoji: String,
        } {}

        /// Somebody edited a message.
        Edited = "edit" {
            /// The edit's own id.
            id: MessageId,
            /// The message that changed.
            target: MessageId,
            /// Its new body.
            body: String,
        } {}

        /// Somebody deleted a message.
        Deleted = "delete" {
            /// The deletion's own id.
            id: MessageId,
            /// The message that is gone.
            target: MessageId,
        } {}

        /// Somebody voted in a poll, replacing their earlier vote.
        Voted = "vote" {
            /// The vote's own id.
            id: MessageId,
            /// The poll.
            target: MessageId,
            /// The options that they now pick, or `None` if the transport could not decrypt them.
            options: Option<Vec<String>>,
        } {}

        /// A message that we sent got further, or failed late. The context names its session.
        StatusChanged = "status" {
            /// The message.
            id: MessageId,
            /// How far it has got.
            status: DeliveryStatus,
        } {
            /// Why it failed.
            error: Option<TransportError>,
        }

        /// An account's connection changed.
        LinkChanged = "link" {
            /// Its new state.
            state: LinkState,
        } {}

        /// Something that the host should know about: a fallback, or an error that no caller gets.
        Note = "note" {
            /// What it is about.
            code: NoteCode,
            /// The particulars.
            detail: String,
        } {}
    }
    intercepted {
        /// A turn is about to run. A hook may add context, or cancel the turn.
        BeforeAgentStart = "before_agent_start" {
            /// The messages that it answers, oldest first.
            messages: Vec<Arc<Message>>,
        } {
            /// The host's own text for the agent. `Turn::prompt` shows it as trusted.
            added_context: Vec<String>,
        }

        /// The agent is calling a tool. A hook may edit the parameters, or block the call.
        BeforeToolCall = "before_tool_call" {
            /// The tool's name.
            tool: String,
            /// What it will be called with.
            params: Value,
        } {}

        /// Something is about to leave. A hook may edit `content`, or cancel it.
        MessageSending = "message_sending" {
            /// The text before formatting, the emoji or the poll's question.
            content: String,
        } {
            /// The whole action as it was asked for, with any poll options and attachment.
            action: Option<Arc<Action>>,
        }
    }
}

impl MessageSending {
    /// Whether `content` is a message's text or caption. An emoji, a poll's question or a template's
    /// name would be spoilt by an edit that is meant for text.
    #[must_use]
    pub fn is_text(&self) -> bool {
        self.action.as_ref().is_none_or(|action| matches!(action.kind, ActionKind::Send(_)))
    }
}
