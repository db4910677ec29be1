//! What a number's last holder leaves behind, none of which may pass to its next.

use super::{Changes, contacts::LostNumber, control, history};
use crate::{Peer, StoreError};

pub(crate) async fn clear(changes: &mut Changes<'_>, lost: &LostNumber) -> Result<(), StoreError> {
    let (number, holder) = (Peer::from(lost.phone.clone()), Peer::from(lost.holder.clone()));
    control::set_approved(changes, &number, false).await?;
    history::take(changes, &number, 0).await?;
    changes.delete_by_name("thread", &number);
    // A pause is meant for the person, and errs towards silence on the number.
    if let Some(pause) = control::pause_of(changes, &number).await? {
        control::pause(changes, &holder, pause.cause, pause.until).await?;
    }
    Ok(())
}
