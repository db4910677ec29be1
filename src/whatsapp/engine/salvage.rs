//! A running account sets an unreadable record aside, tells the host, and goes on.

use std::sync::Weak;

use async_trait::async_trait;

use super::{account::Account, delivery};
use crate::{
    Address, SendError, StoreError, TransportError, TransportErrorKind,
    hooks::{HookContext, NoteCode},
    state::{Entry, Salvage, State, Unreadable},
    whatsapp::records::{
        inbox::{self, INBOX},
        outbox::{self, OUTBOX},
        unreadable,
    },
};

#[async_trait]
impl Salvage for Weak<Account> {
    async fn salvage(
        &self,
        state: &State,
        record: Unreadable,
    ) -> Result<Option<Entry>, StoreError> {
        let key = &record.key;
        let may_have_left = key.kind() == OUTBOX && outbox::has_started(state, key).await?;
        let (stand_in, letter) = unreadable::set_aside(state, &record).await?;
        let (Some(account), Some(letter)) = (self.upgrade(), letter) else { return Ok(stand_in) };
        let detail =
            format!("{}; see dead letter {}", letter.error, inbox::turn_id(letter.turn.id));
        account.note(account.context(), NoteCode::RecordUnreadable, detail).await;
        if key.kind() == INBOX {
            account.inbox.depth.add(-1);
        } else if key.kind() == OUTBOX {
            account.outbox.depth.add(-1);
            let cause = TransportError::new(TransportErrorKind::Permanent, letter.error);
            let outcome =
                Err(if may_have_left { outbox::untraceable() } else { SendError::Failed(cause) });
            let chat = Address::parse_international(unreadable::subject(key)).ok();
            let context = HookContext { chat, ..account.context() };
            delivery::report(&account, context, String::new(), outcome.clone(), 0).await;
            delivery::answer(&account, letter.turn.id, outcome);
        }
        Ok(stand_in)
    }
}
