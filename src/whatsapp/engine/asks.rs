//! Sends and jobs that are asked for where the account does not run.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures::{channel::oneshot, future::OptionFuture};
use parking_lot::Mutex;

use super::{
    account::{Account, Durability},
    media,
    posting::Posting,
    requests,
    shared::Shared,
    turns,
};
use crate::{
    AccountId,
    actions::{ActionKind, AttachmentSource, SendError, Sent},
    channel::ActionRequest,
    hooks::{nested, nesting},
    runtime::{later, unless},
    state::{self, Cluster, Key, guarded},
    whatsapp::{
        extension::Entries,
        records::mail::{self, ASKS, Ask, ForwardedAction},
    },
};

/// How many of an account's asks are in hand at once.
const PAGE: usize = 256;
/// How long after a send's deadline its caller still waits, for a try that began just before it.
const LAST_TRY: Duration = Duration::from_secs(90);
const ANSWER_LIFETIME: Duration = Duration::from_secs(3600);

/// Leaves host code's action for whichever node holds `account`, and waits for the result.
pub(super) async fn forward(
    shared: &Shared,
    cluster: &dyn Cluster,
    account: &AccountId,
    request: ActionRequest,
) -> Result<Sent, SendError> {
    let ActionRequest { mut action, session, agent, idempotency_key, parent, .. } = request;
    action.check()?;
    // The same path may be another file on the holder's disk.
    if let ActionKind::Send(text) = &mut action.kind
        && let Some(attachment) = &mut text.attachment
    {
        let limit = shared.config().settings(account).media_max_bytes;
        attachment.source = AttachmentSource::Bytes(media::read(shared, attachment, limit).await?);
    }
    let (state, token) = (shared.state(account), format!("{:032x}", fastrand::u128(..)));
    let deadline = later(state.clock.now(), shared.parts.options.send_deadline);
    let answer = mail::answer(&state, &token);
    let ask = ForwardedAction {
        token,
        action,
        session,
        agent,
        idempotency_key,
        parent,
        nesting: nesting(),
        deadline,
    };
    let mut answered = cluster.appended(answer.as_str());
    let (asks, row) = (state.key(ASKS), state::encode(&Ask::Action(ask.into()), None));
    guarded(|| cluster.append(asks.as_str(), row)).await?;
    while state.clock.now() < later(deadline, LAST_TRY) {
        answered.await;
        answered = cluster.appended(answer.as_str());
        // The send is stored, so an outage of the store is only waited out.
        if let Some((_, outcome)) =
            state.scan(&answer, None, 1).await.ok().and_then(|mut rows| rows.pop())
        {
            return outcome;
        }
    }
    Err(SendError::StillQueued)
}

/// Deals with what has been asked of the account, until it stops.
pub(super) async fn serve(account: Arc<Account>) {
    let (prefix, in_hand) = (account.state.key(ASKS), Arc::new(Mutex::new(HashSet::default())));
    // For each chat, what ends when its latest ask does.
    let mut latest: HashMap<Option<String>, oneshot::Receiver<()>> = HashMap::default();
    let serving = async {
        loop {
            let more =
                account.shared.cluster.as_ref().map(|cluster| cluster.appended(prefix.as_str()));
            // Taken before the scan, so that a row which ends during it is not started again.
            let was_in_hand: HashSet<Key> = in_hand.lock().clone();
            let mut rows = account.persist(|| account.state.scan::<Ask>(&prefix, None, PAGE)).await;
            rows.retain(|(key, _)| !was_in_hand.contains(key));
            latest.retain(|_, ended| ended.try_recv().is_ok());
            if rows.is_empty() {
                more?.await;
            }
            for (key, ask) in rows {
                let (under_way, ended) = oneshot::channel();
                let (earlier, in_hand) =
                    (latest.insert(chat_of(&ask), ended), Arc::clone(&in_hand));
                in_hand.lock().insert(key.clone());
                // In a task of its own, which a stop waits for.
                account.spawn(|account| async move {
                    OptionFuture::from(earlier).await;
                    if take(&account, &key, ask).await.is_some() {
                        in_hand.lock().remove(&key);
                    }
                    drop(under_way);
                });
            }
        }
    };
    unless::<Option<()>>(account.status.until(|status| status.is_stopping()), serving).await;
}

fn chat_of(ask: &Ask) -> Option<String> {
    let Ask::Action(ask) = ask else { return None };
    let (address, _) = ask.action.to.as_ref()?.parse().ok()?;
    Some(address.canonical().to_string())
}

/// `None` if the account is stopping. Its next holder then repeats the ask, under the same key.
async fn take(account: &Arc<Account>, key: &Key, ask: Ask) -> Option<()> {
    match ask {
        Ask::Action(ask) => {
            let answer = mail::answer(&account.state, &ask.token);
            let outcome = perform(account, *ask).await?;
            // In one commit, or a send that the caller knows to have failed could be repeated.
            let saved = account.save(Durability::Now, |changes| {
                changes.delete(key.clone());
                changes.put_for(answer.clone().number(0), &outcome, ANSWER_LIFETIME);
            });
            saved.await;
            // This copy only wakes the caller, who would otherwise look within a second.
            let copy = state::encode(&outcome, Some(later(account.clock().now(), ANSWER_LIFETIME)));
            if let Some(cluster) = &account.shared.cluster {
                drop(guarded(|| cluster.append(answer.as_str(), copy)).await);
            }
        }
        Ask::Turns(turns) => {
            let mut changes = account.state.changes();
            changes.delete(key.clone());
            let entries = Entries { batch: changes.into_batch(), turns, ..Entries::default() };
            turns::start_lanes(account, Posting::new(account, entries).commit(account).await);
        }
    }
    Some(())
}

async fn perform(account: &Arc<Account>, ask: ForwardedAction) -> Option<Result<Sent, SendError>> {
    let ForwardedAction {
        token,
        action,
        session,
        agent,
        idempotency_key,
        parent,
        nesting,
        deadline,
    } = ask;
    let idempotency_key = Some(idempotency_key.unwrap_or_else(|| format!("ask:{token}")));
    let request =
        ActionRequest { agent, idempotency_key, parent, ..ActionRequest::new(session, action) };
    while account.clock().now() < deadline {
        match nested(nesting, requests::perform(account, request.clone())).await {
            Err(SendError::StillQueued | SendError::NotRunning) => return None,
            Err(SendError::Store(_)) => account.clock().sleep(Duration::from_secs(1)).await,
            outcome => return Some(outcome),
        }
    }
    // An earlier holder may have sent it, so this cannot say that it failed.
    Some(Err(SendError::StillQueued))
}
