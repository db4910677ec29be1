//! One run of one turn: the hooks before it, the signs of life around it, and the agent.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use super::{
    account::{Account, Durability},
    sending,
    shared::Rules,
};
use crate::{
    Action, BoxError, TransportErrorKind, Turn,
    channel::{ActionRequest, TurnOrigin},
    config::AckScope,
    error::contain,
    hooks::{BeforeAgentStart, HookContext, NoteCode, SessionStart},
    message::Message,
    runtime::unless,
    sync::Flag,
    whatsapp::{
        records::{
            Key,
            inbox::{PendingTurn, turn_id},
        },
        transport::{MessageRef, Signal},
    },
};

/// WhatsApp stops showing "typing" after about 25 seconds.
const TYPING_REFRESH: Duration = Duration::from_secs(10);
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Attempt {
    pub(super) outcome: Result<(), BoxError>,
    /// The keys that kept its sends from repeating, which are not needed once it is finished.
    pub(super) idempotency_keys: Vec<String>,
}

pub(super) fn context(account: &Account, turn: &PendingTurn) -> HookContext {
    let context = account.context().with_route(&turn.route);
    match turn.messages.last() {
        Some(message) => context.with_message(message),
        None => context,
    }
}

/// The right to run now, or `None` if the account began to stop before the turn's time came.
pub(super) async fn place<'a>(
    account: &'a Account,
    pending: &PendingTurn,
) -> Option<impl Sized + use<'a>> {
    let shared = &account.shared;
    let place = async {
        let session = shared.sessions.lock(pending.route.session_key.clone()).await;
        (session, shared.turn_slots.acquire().await)
    };
    unless(account.status.until(|status| status.is_stopping()), place).await
}

/// Call this while holding the turn's [`place`].
pub(super) async fn run(
    account: &Arc<Account>,
    pending: &PendingTurn,
    follow_up: &Arc<Flag>,
) -> Attempt {
    // Not lowered if the task is cut short, which is how a stop knows that it was not clean.
    account.running_turns.fetch_add(1, Relaxed);
    let attempt = run_in_place(account, pending, follow_up).await;
    account.running_turns.fetch_sub(1, Relaxed);
    attempt
}

async fn run_in_place(
    account: &Arc<Account>,
    pending: &PendingTurn,
    follow_up: &Arc<Flag>,
) -> Attempt {
    let (shared, rules) = (&account.shared, account.rules());
    let context = context(account, pending);
    start_session(account, pending, &context).await;
    let mut start = BeforeAgentStart::new(context.clone(), pending.messages.clone());
    if let Err(reason) = shared.parts.hooks.intercept(&mut start).await {
        account.note(context, NoteCode::TurnCancelled, reason).await;
        return Attempt { outcome: Ok(()), idempotency_keys: Vec::new() };
    }

    let message = pending.messages.last();
    let groups = &rules.policy.settings.groups;
    let group = message.map(|message| &message.chat).filter(|chat| chat.is_group());
    let turn = Turn::builder()
        .channel(shared.channel.clone())
        .id(turn_id(pending.id))
        .context(account.context())
        .route(pending.route.clone())
        .messages(pending.messages.clone())
        .hooks(Arc::clone(&shared.parts.hooks.0))
        .history(pending.history.clone())
        .added_context(start.added_context)
        .attempt(pending.attempts)
        .tools(Arc::clone(&shared.parts.tools))
        .tool_policy(group.and_then(|group| groups.tools(group)).cloned())
        .clock(Arc::clone(&shared.parts.clock))
        .build()
        .with_follow_up(follow_up);
    mark_read(account, &rules, pending).await;
    let ack_key = acknowledge(account, &rules, &turn).await;
    let agent = contain(async { shared.agent.take_turn(turn.clone()).await });
    let outcome = match message {
        Some(message) if shows_typing(account, &rules) => {
            while_typing(account, message, agent).await
        }
        _ => agent.await,
    };
    Attempt { outcome, idempotency_keys: turn.action_keys().chain(ack_key).collect() }
}

async fn start_session(account: &Account, pending: &PendingTurn, context: &HookContext) {
    let key = Key::global("session").text(pending.route.session_key.as_str());
    if account.persist(|| account.state.get::<()>(&key)).await.is_none() {
        account.shared.parts.hooks.watch(&SessionStart::new(context.clone())).await;
        account.save(Durability::Now, |changes| changes.put(key.clone(), &())).await;
    }
}

async fn mark_read(account: &Arc<Account>, rules: &Rules, pending: &PendingTurn) {
    if account.capabilities.read_receipts && rules.policy.sends_read_receipts() {
        for message in &pending.messages {
            let read =
                Signal::Read { chat: message.chat.clone(), message: MessageRef::to(message) };
            signal(account, read).await;
        }
    }
}

/// Queues `ackReaction` ahead of any reply, and returns its idempotency key.
async fn acknowledge(account: &Arc<Account>, rules: &Rules, turn: &Turn) -> Option<String> {
    let (settings, message) = (&rules.policy.settings, turn.message()?);
    let (ack, emoji) = (&settings.ack_reaction, settings.ack_reaction.emoji.trim());
    if emoji.is_empty() || settings.observe_only || !account.capabilities.reactions {
        return None;
    }
    let applies = match ack.group {
        _ if !message.chat.is_group() => ack.direct,
        AckScope::Always => true,
        AckScope::Mentions => rules.policy.is_addressed(&message.content),
        AckScope::Never => false,
    };
    let key = applies.then(|| format!("turn:{}:ack", turn.id()))?;
    let request = ActionRequest {
        agent: Some(turn.agent_id().clone()),
        idempotency_key: Some(key.clone()),
        turn: Some(TurnOrigin { messages: turn.messages().to_vec(), has_replied: false }),
        is_notice: true,
        ..ActionRequest::new(turn.session_key().clone(), Action::react(message.id.clone(), emoji))
    };
    // `message_sent` reports how it ends. The turn does not depend on it.
    drop(Box::pin(sending::submit(account, request)).await);
    Some(key)
}

fn shows_typing(account: &Account, rules: &Rules) -> bool {
    let would_mark_read =
        account.capabilities.typing_marks_read && !rules.policy.sends_read_receipts();
    account.capabilities.typing && !rules.policy.settings.observe_only && !would_mark_read
}

async fn while_typing<T>(
    account: &Arc<Account>,
    message: &Message,
    work: impl Future<Output = T>,
) -> T {
    let typing = || Signal::Typing { chat: message.chat.clone(), answering: message.id.clone() };
    signal(account, typing()).await;
    let mut work = std::pin::pin!(work);
    let output = loop {
        match crate::runtime::within(account.clock(), TYPING_REFRESH, work.as_mut()).await {
            Some(output) => break output,
            None => signal(account, typing()).await,
        }
    };
    signal(account, Signal::StoppedTyping { chat: message.chat.clone() }).await;
    output
}

/// Signals are a courtesy: they are not stored, retried or waited for.
async fn signal(account: &Arc<Account>, signal: Signal) {
    let own = Arc::clone(account);
    let sent = account.tasks.start(async move {
        let sending = own.transport.signal(signal);
        let kind = TransportErrorKind::OutcomeUnknown;
        if let Err(error) = own.call_transport(SIGNAL_TIMEOUT, kind, sending).await {
            Box::pin(own.note(own.context(), NoteCode::SignalFailed, error)).await;
        }
    });
    sent.await;
}
