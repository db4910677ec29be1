//! Counts the turns that we have answered in each chat.

use std::{collections::VecDeque, time::Duration};

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{Address, MessageId, Peer, config::LoopGuard, runtime::between};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// Held in memory only: a loop fills it again within a minute of a restart.
#[derive(Default)]
pub(super) struct Answers(Mutex<HashMap<Address, Chat>>);

#[derive(Default)]
struct Chat {
    /// Newest first.
    times: VecDeque<DateTime<Utc>>,
    /// A turn counts once, however much it sends.
    last_answered: Option<MessageId>,
}

impl Answers {
    pub(super) fn count(
        &self,
        guard: LoopGuard,
        chat: &Peer,
        answered: &MessageId,
        now: DateTime<Utc>,
    ) {
        let needed = guard.per_minute.max(guard.per_hour) as usize;
        if needed == 0 {
            return;
        }
        let mut chats = self.0.lock();
        if chats.len() == chats.capacity() {
            chats.retain(|_, chat| {
                chat.times.front().is_some_and(|last| between(*last, now) < HOUR)
            });
            let room = chats.len();
            chats.reserve(room);
        }
        let chat = chats.entry(chat.id().canonical()).or_default();
        if chat.last_answered.replace(answered.clone()).as_ref() != Some(answered) {
            chat.times.truncate(needed - 1);
            chat.times.push_front(now);
        }
    }

    pub(super) fn is_over(&self, guard: LoopGuard, chat: &Peer, now: DateTime<Utc>) -> bool {
        let chats = self.0.lock();
        let Some(chat) = chats.get(&chat.id().canonical()) else { return false };
        [(guard.per_minute, MINUTE), (guard.per_hour, HOUR)].into_iter().any(|(limit, window)| {
            let oldest = (limit as usize).checked_sub(1).and_then(|at| chat.times.get(at));
            oldest.is_some_and(|oldest| between(*oldest, now) < window)
        })
    }

    pub(super) fn forget(&self, chat: &Address) {
        self.0.lock().remove(&chat.canonical());
    }
}
