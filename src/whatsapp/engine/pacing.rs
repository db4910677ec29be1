//! Spaces sends out to the rates that the transport and the config allow.

use std::{num::NonZeroU32, time::Duration};

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{
    Address,
    config::PacingConfig,
    runtime::{Clock, between, later},
    whatsapp::transport::{Pacing, Rate},
};

/// The transport's rate and the config's. Both apply.
type Rates = [Option<Rate>; 2];

/// For each rate, when all that has been sent would have left at an even pace.
#[derive(Default)]
struct Debt([Option<DateTime<Utc>>; 2]);

impl Debt {
    /// Books one more send, and returns how long it must wait.
    fn book(&mut self, rates: Rates, now: DateTime<Utc>) -> Duration {
        let waits = self.0.iter_mut().zip(rates).filter_map(|(paid_at, rate)| {
            let Rate { messages, per } = rate?;
            let due = later(paid_at.map_or(now, |at| at.max(now)), per / messages.max(1));
            *paid_at = Some(due);
            Some(between(now, due).saturating_sub(per))
        });
        waits.max().unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Pacer {
    account: Mutex<Debt>,
    chats: Mutex<HashMap<Address, Debt>>,
}

impl Pacer {
    /// Waits until one more message may go to `chat`.
    pub(super) async fn wait(
        &self,
        clock: &dyn Clock,
        chat: &Address,
        declared: Pacing,
        config: PacingConfig,
    ) {
        let per_minute = |count: Option<NonZeroU32>| {
            count.map(|count| Rate { messages: count.get(), per: Duration::from_secs(60) })
        };
        let pause = async |wait: Duration| {
            if !wait.is_zero() {
                clock.sleep(wait).await;
            }
        };
        // The chat first, so that a chat that must wait does not use up the account's turn.
        let rates = [declared.per_chat, per_minute(config.per_chat_per_minute)];
        if rates != [None, None] {
            pause(self.book_chat(chat, rates, clock.now())).await;
        }
        let rates = [declared.per_account, per_minute(config.per_account_per_minute)];
        let wait = self.account.lock().book(rates, clock.now());
        pause(wait).await;
    }

    fn book_chat(&self, chat: &Address, rates: Rates, now: DateTime<Utc>) -> Duration {
        let mut chats = self.chats.lock();
        if chats.len() == chats.capacity() {
            chats.retain(|_, debt| debt.0.iter().flatten().any(|paid_at| *paid_at > now));
            let room = chats.len();
            chats.reserve(room);
        }
        chats.entry(chat.canonical()).or_default().book(rates, now)
    }
}
