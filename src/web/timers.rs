//! Each chat's disappearing-message timer. A message that does not carry it stays for ever.
//!
//! The server knows a group's timer. That of a direct chat shows only in its messages, so it is
//! kept in a table beside the keys.

use std::sync::Arc;

use diesel::{
    Connection, OptionalExtension, RunQueryDsl,
    connection::SimpleConnection,
    dsl::sql,
    sql_query,
    sql_types::{BigInt, Text},
};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use whatsapp_rust::{
    Client, Jid,
    prelude::{MessageExt, wa::message::protocol_message::Type},
    store::SqliteStore,
    types::events,
};

use super::{
    credentials::{run_sql, unreadable},
    errors, names,
};
use crate::{Address, TransportError, whatsapp::transport::InboundMessage};

const CREATE: &str = "CREATE TABLE IF NOT EXISTS wa_channel_timers (
    chat TEXT PRIMARY KEY, seconds INTEGER NOT NULL, since INTEGER NOT NULL) WITHOUT ROWID";
/// Only a change is written, and a chat that never had a timer gets no row.
const NOTE: &str = "INSERT INTO wa_channel_timers SELECT ?1, ?2, ?3
    WHERE ?2 > 0 OR EXISTS (SELECT 1 FROM wa_channel_timers WHERE chat = ?1)
    ON CONFLICT (chat) DO UPDATE SET seconds = ?2, since = ?3 WHERE seconds <> ?2 AND since <= ?3";

pub(super) struct Timers {
    database: SqliteStore,
    groups: Mutex<HashMap<Jid, Arc<OnceCell<u32>>>>,
}

/// What one message shows of a direct chat's timer. 0 is off.
pub(super) struct Sighting {
    chat_names: Vec<String>,
    seconds: u32,
    at: i64,
}

impl Sighting {
    pub(super) fn of(received: &events::InboundMessage, read: &InboundMessage) -> Option<Self> {
        let content = read.content().filter(|_| read.chat.is_person())?;
        let protocol = received.message.get_base_message().protocol_message.as_option();
        let seconds = match protocol.filter(|it| it.r#type == Some(Type::EphemeralSetting)) {
            Some(setting) => setting.ephemeral_expiration.unwrap_or_default(),
            None => {
                let would_carry_it = !content.text.is_empty() || content.media.is_some();
                let carried = content.disappears_after.or(received.info.ephemeral_expiration);
                carried.or(would_carry_it.then_some(0))?
            }
        };
        let chat_names = read.alt.iter().chain([&read.chat]).map(Address::jid).collect();
        Some(Self { chat_names, seconds, at: received.info.timestamp.timestamp() })
    }
}

impl Timers {
    pub(super) async fn open(database: SqliteStore) -> Result<Self, TransportError> {
        run_sql(&database, |sql| sql.batch_execute(CREATE)).await.map_err(unreadable)?;
        Ok(Self { database, groups: Mutex::default() })
    }

    pub(super) async fn note(&self, sightings: Vec<Sighting>) {
        if sightings.is_empty() {
            return;
        }
        let noted = run_sql(&self.database, move |connection| {
            connection.transaction(|connection| {
                for Sighting { chat_names, seconds, at } in &sightings {
                    for name in chat_names {
                        let note = sql_query(NOTE).bind::<Text, _>(name);
                        let note = note.bind::<BigInt, _>(i64::from(*seconds));
                        note.bind::<BigInt, _>(at).execute(connection)?;
                    }
                }
                Ok(())
            })
        });
        if noted.await.is_err() {
            tracing::warn!("a linked device could not save a chat's disappearing-message timer");
        }
    }

    /// An answer that is still on its way is forgotten too.
    pub(super) fn forget_group(&self, group: &Jid) {
        self.groups.lock().remove(group);
    }

    pub(super) async fn of(
        &self,
        client: &Client,
        chat: &Address,
    ) -> Result<Option<u32>, TransportError> {
        let seconds = if chat.is_group() {
            self.of_group(client, names::jid(chat)?).await?
        } else if chat.is_person() {
            self.of_person(client, chat).await?
        } else {
            0
        };
        Ok(Some(seconds).filter(|seconds| *seconds > 0))
    }

    async fn of_group(&self, client: &Client, group: Jid) -> Result<u32, TransportError> {
        let known = Arc::clone(self.groups.lock().entry(group.clone()).or_default());
        let asked = known.get_or_try_init(|| async {
            let metadata = client.groups().get_metadata(&group).await;
            let settings = metadata.map_err(|error| errors::of_query(&error))?.ephemeral;
            Ok(settings.and_then(|settings| settings.expiration).unwrap_or_default())
        });
        asked.await.copied()
    }

    async fn of_person(&self, client: &Client, person: &Address) -> Result<u32, TransportError> {
        let other = names::other_name(client, &names::jid(person)?).await;
        let other = other.as_ref().and_then(names::address);
        let (name, other) = (person.jid(), other.as_ref().unwrap_or(person).jid());
        let latest = run_sql(&self.database, move |connection| {
            let select = sql::<BigInt>("SELECT seconds FROM wa_channel_timers WHERE chat IN (");
            let select = select.bind::<Text, _>(name).sql(", ").bind::<Text, _>(other);
            select.sql(") ORDER BY since DESC LIMIT 1").get_result::<i64>(connection).optional()
        });
        let seconds = latest.await.map_err(errors::retryable)?;
        Ok(seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or_default())
    }
}
