//! Host code's action on a node that does not run its account: left for the holder, and waited for.

use std::time::Duration;

use super::{
    media,
    sending::{MAX_NESTING, checked_key},
    shared::{Shared, account_context},
    transmit,
};
use crate::{
    AccountId, StoreError, TransportError, TransportErrorKind,
    actions::{ActionKind, AttachmentSource, SendError, Sent},
    channel::ActionRequest,
    hooks::{HookContext, MessageSent, nested, nesting},
    runtime::later,
    state::{self, Cluster, State, guarded},
    whatsapp::records::{
        mail::{self, ASKS, Ask, Claim, ForwardedAction},
        outbox::{self, Once},
    },
};

/// How long after a send's deadline its caller still waits, for a try that began just before it.
const LAST_TRY: Duration = Duration::from_secs(90);

type Outcome = Result<Sent, SendError>;

pub(super) async fn forward(
    shared: &Shared,
    cluster: &dyn Cluster,
    account: &AccountId,
    request: ActionRequest,
) -> Outcome {
    let (state, ask) = (shared.state(account), prepare(shared, account, request).await?);
    let (asks, answer) = (state.key(ASKS), mail::answer(&state, &ask.token));
    let mut answered = cluster.appended(answer.as_str());
    let row = state::encode(&Ask::Action(ask.clone().into()), None);
    guarded(|| cluster.append(asks.as_str(), row)).await?;
    loop {
        answered.await;
        answered = cluster.appended(answer.as_str());
        let now = state.clock.now();
        // The action is stored, so an outage of the store is only waited out.
        if let Some((_, outcome)) =
            state.scan(&answer, None, 1).await.ok().and_then(|mut rows| rows.pop())
        {
            return outcome;
        }
        if now >= ask.deadline
            && let Ok(Some(outcome)) = withdraw(shared, &state, &ask).await
        {
            return outcome;
        }
        if now >= later(ask.deadline, LAST_TRY) {
            // Whichever node holds the account next learns the result, and reports it.
            return Err(unanswered());
        }
    }
}

/// The result of an action that a holder took, and may have sent.
pub(super) fn unanswered() -> SendError {
    let detail = "no result came from the node that holds the account";
    let cause = TransportError::new(TransportErrorKind::OutcomeUnknown, detail);
    SendError::Unknown { sent: Vec::new(), cause }
}

async fn prepare(
    shared: &Shared,
    account: &AccountId,
    request: ActionRequest,
) -> Result<ForwardedAction, SendError> {
    let ActionRequest { mut action, session, agent, idempotency_key, parent, .. } = request;
    action.check()?;
    idempotency_key.as_deref().map(checked_key).transpose()?;
    // The same path may be another file on the holder's disk.
    if let ActionKind::Send(text) = &mut action.kind
        && let Some(attachment) = &mut text.attachment
    {
        let limit = shared.config().settings(account).media_max_bytes;
        attachment.source = AttachmentSource::Bytes(media::read(shared, attachment, limit).await?);
    }
    Ok(ForwardedAction {
        token: format!("{:032x}", fastrand::u128(..)),
        action,
        session,
        agent,
        idempotency_key,
        parent,
        nesting: nesting(),
        deadline: later(shared.parts.clock.now(), shared.parts.options.send_deadline),
    })
}

/// Ends an action that is past its deadline, unless a holder has taken it.
async fn withdraw(
    shared: &Shared,
    state: &State,
    ask: &ForwardedAction,
) -> Result<Option<Outcome>, StoreError> {
    if mail::claim(state, &ask.token, Claim::Withdrawn).await? != Claim::Withdrawn {
        return Ok(None);
    }
    let earlier = match &ask.idempotency_key {
        Some(key) => state.get(&outbox::once(state, key)).await?,
        None => None,
    };
    Ok(Some(match earlier {
        Some(Once::Ended(outcome)) => outcome,
        Some(Once::Queued(_)) => Err(unanswered()),
        None => {
            let outcome = Err(SendError::Failed(transmit::too_late()));
            report(shared, &state.account, ask, outcome.clone()).await;
            outcome
        }
    }))
}

/// Fires `message_sent` where a holder would have.
async fn report(shared: &Shared, account: &AccountId, ask: &ForwardedAction, outcome: Outcome) {
    if matches!(ask.action.kind, ActionKind::ToSession(_)) || ask.nesting >= MAX_NESTING {
        return;
    }
    let agent = ask.agent.clone().or_else(|| ask.session.agent());
    let context = HookContext {
        chat: ask.chat(),
        agent: Some(agent.unwrap_or_else(|| shared.config().default_agent())),
        session: Some(ask.session.clone()),
        ..account_context(account)
    };
    let content = std::mem::take(ask.action.kind.clone().content_mut());
    let event = MessageSent::new(context, content, outcome);
    nested(ask.nesting + 1, shared.parts.hooks.watch(&event)).await;
}
