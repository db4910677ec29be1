//! One run of one turn: the hooks before it, the signs of life around it, and the agent.

use std::{sync::Arc, time::Duration};

use super::{
    account::{Account, Durability},
    sending, session_lock,
};
use crate::{
    Action, BoxError, TransportErrorKind, Turn,
    bindings::ThreadRouter,
    channel::ActionRequest,
    config::AckScope,
    error::contain,
    hooks::{BeforeAgentStart, HookContext, NoteCode, SessionStart},
    message::Message,
    runtime::unless,
    sync::Flag,
    whatsapp::rules::Rules,
    whatsapp::{
        extension::{Brief, Entries},
        records::{
            Key, control,
            inbox::{PendingTurn, Work, turn_id},
        },
        transport::{MessageRef, Signal},
    },
};

/// WhatsApp stops showing "typing" after about 25 seconds.
const TYPING_REFRESH: Duration = Duration::from_secs(10);
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Attempt {
    pub(super) outcome: Result<Entries, BoxError>,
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

/// Runs an ordinary turn, whose [place](take_place) the caller holds.
pub(super) async fn run(
    account: &Arc<Account>,
    pending: &PendingTurn,
    follow_up: &Arc<Flag>,
) -> Attempt {
    let rules = account.rules();
    let Some(turn) = prepare(account, &rules, pending, None).await else {
        return Attempt { outcome: Ok(Entries::default()), idempotency_keys: Vec::new() };
    };
    let turn = turn.with_follow_up(follow_up);
    let agent = contain(async { account.shared.agent.take_turn(turn.clone()).await });
    let (mut ack_key, mut shows_life) = (None, turn.message());
    if let Some(message) = shows_life {
        let (changes, group) = (account.state.changes(), message.chat.clone().into());
        let chat = if message.chat.is_group() { &group } else { &message.sender };
        // The owner may have taken the chat while this turn was queued.
        if account.persist(|| control::is_taken_over(&changes, chat)).await {
            shows_life = None;
        } else {
            mark_read(account, &rules, pending).await;
            ack_key = acknowledge(account, &rules, &turn).await;
        }
    }
    let outcome = match shows_life.filter(|_| shows_typing(account, &rules)) {
        Some(message) => while_typing(account, message, agent).await,
        None => agent.await,
    };
    let idempotency_keys = turn.action_keys().chain(ack_key).collect();
    Attempt { outcome: outcome.map(|()| Entries::default()), idempotency_keys }
}

/// Runs a turn that shows nothing in any chat, behind the session's own, and returns its reply.
pub(super) async fn sealed(
    account: &Arc<Account>,
    pending: &PendingTurn,
    brief: Option<Brief>,
) -> Option<Result<Option<String>, BoxError>> {
    let session = pending.route.session_key.as_str();
    account.workers.until(|workers| !workers.contains_key(session)).await;
    let _place = take_place(account, pending).await?;
    let agent = brief.as_ref().and_then(|brief| brief.agent.clone());
    let agent = agent.as_ref().unwrap_or(&account.shared.agent);
    Some(match prepare(account, &account.rules(), pending, brief).await {
        Some(turn) => {
            contain(async { agent.take_turn(turn.clone()).await }).await.map(|()| turn.collected())
        }
        None => Ok(None),
    })
}

/// The session to itself and one of the channel's slots, unless the account begins to stop first.
pub(super) async fn take_place<'a>(
    account: &'a Arc<Account>,
    pending: &PendingTurn,
) -> Option<impl Sized + use<'a>> {
    let (shared, status) = (&account.shared, &account.status);
    let place = async {
        let session = shared.sessions.lock(pending.route.session_key.clone()).await;
        let across_nodes = session_lock::lock(account, &pending.route.session_key).await;
        (across_nodes, session, shared.turn_slots.acquire().await)
    };
    let place = unless(status.until(|status| status.is_stopping()), place).await;
    place.filter(|_| status.read(|status| !status.is_stopping()))
}

/// Runs the hooks before a turn, and makes it unless they cancel it.
async fn prepare(
    account: &Account,
    rules: &Rules,
    pending: &PendingTurn,
    brief: Option<Brief>,
) -> Option<Turn> {
    let (parts, context) = (&account.shared.parts, context(account, pending));
    start_session(account, pending, &context).await;
    let mut start = BeforeAgentStart::new(context.clone(), pending.messages.clone());
    if let Err(reason) = parts.hooks.intercept(&mut start).await {
        account.note(context, NoteCode::TurnCancelled, reason).await;
        return None;
    }
    let group = context.chat.as_ref().filter(|chat| chat.is_group());
    let (instructions, tool_policy) = match brief {
        Some(brief) => (Some(brief.instructions), brief.tools),
        None => (None, group.and_then(|group| rules.policy.settings.groups.tools(group)).cloned()),
    };
    let turn = Turn::builder()
        .channel(account.shared.channel.clone())
        .id(turn_id(pending.id))
        .context(account.context())
        .route(pending.route.clone())
        .messages(pending.messages.clone())
        .hooks(Arc::clone(&parts.hooks.0))
        .history(pending.history.clone())
        .added_context(start.added_context)
        .attempt(pending.attempts)
        .tools(Arc::clone(&parts.tools))
        .tool_policy(tool_policy)
        .clock(Arc::clone(&parts.clock))
        .session_message(pending.session_message.clone())
        .instructions(instructions)
        .sealed(pending.work != Work::Turn);
    Some(turn.build())
}

async fn start_session(account: &Account, pending: &PendingTurn, context: &HookContext) {
    let session = &pending.route.session_key;
    let key = Key::global("session").text(session.as_str());
    if account.persist(|| account.state.get::<()>(&key)).await.is_none() {
        let spawned = account.persist(|| ThreadRouter::spawned_in(&account.state, session)).await;
        account
            .shared
            .parts
            .hooks
            .watch(&SessionStart { spawned, ..SessionStart::new(context.clone()) })
            .await;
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
        turn: Some(turn.origin()),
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
