//! The one way out: gate, hooks, format, and into the outbox.

use std::sync::Arc;

use futures::channel::oneshot;

use super::{
    account::Account,
    audience::{self, Recipient},
    compose::Composer,
    delivery,
    shared::Rules,
};
use crate::{
    actions::{ActionKind, Refusal, RefusalReason, SendError, Sent, is_silence},
    channel::{ActionRequest, TurnOrigin},
    hooks::{HookContext, MessageSending, nested, nesting},
    id::{MAX_ID_BYTES, check_id},
    runtime::{later, unless},
    whatsapp::records::outbox::{self, Once, PendingSend},
};

/// How deep sends may nest: a send hook that sends, whose hook sends, and so on.
const MAX_NESTING: u8 = 4;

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
    if let Some(key) = &request.idempotency_key {
        check_id(key, MAX_ID_BYTES)
            .map_err(|e| Refusal::invalid(format!("idempotency key: {e}")))?;
        match changes.get_and_hold(&outbox::once(&account.state, key)).await? {
            Some(Once::Queued) => return Ok(Submitted::Repeated),
            Some(Once::Ended(outcome)) => return Ok(Submitted::Ended(outcome)),
            None => changes.put(outbox::once(&account.state, key), &Once::Queued),
        }
    }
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
    run_hooks(account, request, context, depth).await?;
    let parts = Composer { account, rules, request, recipient: &recipient }.parts().await?;
    if parts.is_empty() {
        return nothing();
    }

    let Recipient { address, peer, is_first_contact, .. } = recipient;
    let send = PendingSend {
        chat: address,
        session: request.session.clone(),
        agent: context.agent.clone().unwrap_or_default(),
        sender: context.sender.clone(),
        content: request.action.kind.content_mut().clone(),
        parts,
        idempotency_key: request.idempotency_key.clone(),
        deadline: later(account.clock().now(), account.shared.parts.options.send_deadline),
        nesting: depth,
        is_first_contact,
    };
    let ticket = account.outbox.reserve(&peer.id().canonical().to_string());
    changes.put(ticket.key.clone(), &send);
    delivery::enqueue(account, ticket, changes.into_batch()).await.map(|queued| match queued {
        Some(outcome) => Submitted::Queued(outcome),
        None => Submitted::Repeated,
    })
}

fn check_gates(rules: &Rules, request: &ActionRequest) -> Result<(), Refusal> {
    let settings = &rules.policy.settings;
    if !request.is_notice && !request.action.is_enabled(&settings.actions) {
        return Err(Refusal::new(
            RefusalReason::ActionDisabled,
            "its gate under `actions` is closed",
        ));
    }
    delivery::check_not_observing(rules)?;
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
