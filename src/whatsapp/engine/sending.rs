//! The one way out: gate, hooks, format, and into the outbox.

use std::sync::Arc;

use futures::channel::oneshot;

use super::{
    account::Account,
    audience::{self, Recipient},
    compose::Composer,
    delivery, transmit,
};
use crate::{
    actions::{ActionKind, Refusal, RefusalReason, SendError, Sent, is_silence},
    channel::{ActionRequest, TurnOrigin},
    hooks::{HookContext, MessageSending, nested, nesting},
    id::{MAX_ID_BYTES, check_id},
    runtime::{later, unless},
    whatsapp::records::{
        Key,
        outbox::{self, Once, PendingSend},
        takeover,
    },
    whatsapp::rules::Rules,
};

/// How deep sends may nest: a send hook that sends, whose hook sends, and so on.
pub(super) const MAX_NESTING: u8 = 4;

type Outcome = Result<Sent, SendError>;

/// A send that the channel has taken on. Dropping this does not withdraw it.
pub(crate) enum Submitted {
    Ended(Outcome),
    Queued(oneshot::Receiver<Outcome>),
    /// An earlier send with the same idempotency key is still in the outbox.
    Repeated,
}

pub(crate) async fn perform(account: &Arc<Account>, request: ActionRequest) -> Outcome {
    let stranded = || account.status.until(|status| status.is_stranded());
    loop {
        let finished = account.sending.finished.read(|count| *count);
        match submit(account, request.clone()).await {
            Submitted::Ended(outcome) => return outcome,
            Submitted::Queued(outcome) => {
                let outcome = unless(stranded(), outcome).await.and_then(Result::ok);
                return outcome.unwrap_or(Err(SendError::StillQueued));
            }
            Submitted::Repeated => {
                let another = account.sending.finished.until(|count| *count != finished);
                unless(stranded(), another).await.ok_or(SendError::StillQueued)?;
            }
        }
    }
}

/// Returns once the send is stored, or has ended without that.
pub(crate) async fn submit(account: &Arc<Account>, mut request: ActionRequest) -> Submitted {
    let depth = nesting();
    if depth >= MAX_NESTING {
        // No hook hears of this one, or it would send again.
        let detail = format!("sends from hooks are nested over the limit of {MAX_NESTING}");
        return Submitted::Ended(Err(Refusal::new(RefusalReason::Cancelled, detail).into()));
    }
    if account.status.read(|status| status.has_ended) {
        return Submitted::Ended(Err(SendError::NotRunning));
    }
    let rules = account.rules();
    let agent = request.agent.clone().or_else(|| request.session.agent());
    let message = request.turn.as_ref().and_then(TurnOrigin::message);
    let mut context = HookContext {
        sender: message.map(|message| message.sender.best_name().clone()),
        agent: Some(agent.unwrap_or_else(|| rules.config.default_agent())),
        session: Some(request.session.clone()),
        ..account.context()
    };
    match try_submit(account, &rules, &mut request, &mut context, depth).await {
        Ok(submitted) => submitted,
        Err(error) => {
            let content = std::mem::take(request.action.kind.content_mut());
            delivery::report(account, context, content, Err(error.clone()), depth).await;
            Submitted::Ended(Err(error))
        }
    }
}

async fn try_submit(
    account: &Arc<Account>,
    rules: &Rules,
    request: &mut ActionRequest,
    context: &mut HookContext,
    depth: u8,
) -> Result<Submitted, SendError> {
    let nothing = || Ok(Submitted::Ended(Ok(Sent::default())));
    let mut changes = account.state.changes();
    let once = request.idempotency_key.as_deref().map(checked_key).transpose()?;
    let once = once.map(|key| outbox::once(&account.state, key));
    if let Some(once) = &once {
        match changes.get_and_hold(once).await? {
            Some(Once::Ended(outcome)) => return Ok(Submitted::Ended(outcome)),
            Some(Once::Queued(row)) => {
                if account.state.store.read(&row).await?.is_some() {
                    return Ok(Submitted::Repeated);
                }
                // The row was set aside, or is missing from a backup taken while the host ran.
                if outbox::has_started(&account.state, &Key::stored(row)).await? {
                    return Ok(Submitted::Ended(Err(outbox::untraceable())));
                }
            }
            None => {}
        }
    }
    check_in_time(account, request)?;
    if let ActionKind::Send(text) = &mut request.action.kind
        && is_silence(&text.text)
    {
        // Cleared before the hooks, so that one which adds a signature cannot break the silence.
        text.text.clear();
        if text.attachment.is_none() {
            return request.action.check().map_err(SendError::from).and(nothing());
        }
    }
    check_gates(rules, request)?;
    let recipient = audience::resolve(account, rules, request).await?;
    context.chat = Some(recipient.address.clone());
    if request.parent.is_some() && !rules.router.binds(&recipient.address) {
        let detail = "`threadBindings` would not bind the message that opens the session";
        return Err(Refusal::new(RefusalReason::ActionDisabled, detail).into());
    }
    // An owner who asks for a message to a chat that they have taken over means it.
    let yields_to_owner =
        request.turn.as_ref().is_some_and(|turn| recipient.is_own_chat || !turn.is_trusted);
    if yields_to_owner {
        transmit::check_not_taken_over(account, &recipient.peer).await??;
    }
    let answered = request.turn.as_ref().and_then(TurnOrigin::message);
    if let Some(answered) = answered.filter(|_| recipient.is_own_chat)
        && takeover::covers(&changes, &recipient.peer, answered.timestamp).await?
    {
        let detail = "the owner has written in this chat since that message";
        return Err(Refusal::new(RefusalReason::Paused, detail).into());
    }
    run_hooks(account, request, context, depth).await?;
    let parts = Composer { account, rules, request, recipient: &recipient }.parts().await?;
    if parts.is_empty() {
        return nothing();
    }

    let Recipient { address, peer, is_first_contact, is_own_chat } = recipient;
    let answered = request.turn.as_ref().and_then(TurnOrigin::message);
    if let Some(answered) = answered.filter(|_| is_own_chat && !request.is_notice) {
        account.answers.count(rules.policy.settings.loop_guard, &peer, &answered.id, changes.now);
    }
    let send = PendingSend {
        chat: address,
        session: request.session.clone(),
        agent: context.agent.clone().unwrap_or_default(),
        sender: context.sender.clone(),
        content: request.action.kind.content_mut().clone(),
        parts,
        idempotency_key: request.idempotency_key.clone(),
        deadline: request.deadline.unwrap_or_else(|| {
            later(account.clock().now(), account.shared.parts.options.send_deadline)
        }),
        nesting: depth,
        is_first_contact,
        yields_to_owner,
        is_notice: request.is_notice,
        thread_limits: request.action.thread_limits,
        parent: request.parent.clone(),
    };
    let ticket = account.outbox.reserve(&peer.id().canonical().to_string());
    changes.put(ticket.key.clone(), &send);
    once.into_iter().for_each(|once| changes.put(once, &Once::Queued(ticket.key.as_str().into())));
    delivery::enqueue(account, ticket, changes.into_batch()).await.map(|queued| match queued {
        Some(outcome) => Submitted::Queued(outcome),
        None => Submitted::Repeated,
    })
}

pub(super) fn checked_key(key: &str) -> Result<&str, Refusal> {
    let checked = check_id(key, MAX_ID_BYTES).map(|()| key);
    checked.map_err(|error| Refusal::invalid(format!("idempotency key: {error}")))
}

/// Call it once the idempotency key is known to be free, or an earlier holder may have sent it.
pub(super) fn check_in_time(account: &Account, request: &ActionRequest) -> Result<(), SendError> {
    match request.deadline {
        Some(end) if end <= account.clock().now() => Err(SendError::Failed(transmit::too_late())),
        _ => Ok(()),
    }
}

fn check_gates(rules: &Rules, request: &ActionRequest) -> Result<(), Refusal> {
    let settings = &rules.policy.settings;
    if !request.is_notice && !request.action.is_enabled(&settings.actions) {
        return Err(Refusal::new(
            RefusalReason::ActionDisabled,
            "its gate under `actions` is closed",
        ));
    }
    transmit::check_not_observing(rules)?;
    request.action.check()
}

async fn run_hooks(
    account: &Account,
    request: &mut ActionRequest,
    context: &HookContext,
    depth: u8,
) -> Result<(), Refusal> {
    let mut event = MessageSending::new(context.clone(), request.action.kind.content_mut().clone());
    event.action = Some(Arc::new(request.action.clone()));
    let flow = nested(depth + 1, account.shared.parts.hooks.intercept(&mut event)).await;
    flow.map_err(|reason| Refusal::new(RefusalReason::Cancelled, reason))?;
    *request.action.kind.content_mut() = event.content;
    request.action.check()
}
