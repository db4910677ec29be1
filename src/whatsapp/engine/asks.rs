//! The holder takes up the sends and jobs that were asked for where the account does not run.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures::{channel::oneshot, future::OptionFuture};
use parking_lot::Mutex;

use super::{
    account::{Account, Durability},
    forwarding,
    posting::Posting,
    requests, turns,
};
use crate::{
    actions::{SendError, Sent},
    channel::ActionRequest,
    hooks::nested,
    runtime::{later, unless},
    state::{self, Changes, Key, guarded},
    whatsapp::{
        extension::Entries,
        records::mail::{self, ASKS, Ask, Claim, ForwardedAction},
    },
};

/// How many of an account's asks are in hand at once.
const PAGE: usize = 256;
const ANSWER_LIFETIME: Duration = Duration::from_secs(3600);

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
    Some(ask.chat()?.canonical().to_string())
}

/// `None` if the account is stopping. Its next holder then repeats the ask, under the same key.
async fn take(account: &Arc<Account>, key: &Key, ask: Ask) -> Option<()> {
    match ask {
        Ask::Action(ask) => {
            let (state, token) = (&account.state, ask.token.clone());
            let remove = |changes: &mut Changes<'_>| {
                changes.delete(key.clone());
                changes.delete(mail::claim_key(state, &token));
            };
            if account.persist(|| mail::claim(state, &token, Claim::Taken)).await != Claim::Taken {
                account.save(Durability::Soon, remove).await;
                return Some(());
            }
            let answer = mail::answer(state, &token);
            let outcome = perform(account, *ask).await?;
            // In one commit, or a send that the caller knows to have failed could be repeated.
            let saved = account.save(Durability::Now, |changes| {
                remove(changes);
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
    let request = ActionRequest {
        agent,
        idempotency_key,
        parent,
        deadline: Some(deadline),
        ..ActionRequest::new(session, action)
    };
    loop {
        match nested(nesting, requests::perform(account, request.clone())).await {
            Err(SendError::StillQueued | SendError::NotRunning) => return None,
            Err(SendError::Store(_)) if account.clock().now() >= deadline => {
                return Some(Err(forwarding::unanswered()));
            }
            Err(SendError::Store(_)) => account.clock().sleep(Duration::from_secs(1)).await,
            outcome => return Some(outcome),
        }
    }
}
