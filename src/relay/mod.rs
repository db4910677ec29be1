//! The owner relay: a stranger gets no answer but one that an owner has approved.
//!
//! It is on for any account with `owners` and `relay: { enabled: true }`. Pass a [`Relay`] to
//! `ChannelBuilder::extension` only to change its agent, its tools or its wording.
//!
//! ```
//! use wa_channel::relay::{CardWording, Relay};
//!
//! let mut wording = CardWording::default();
//! wording.heading = "{who} schreibt:".into();
//! let builder = wa_channel::WhatsAppChannel::builder().extension(Relay::default().wording(wording));
//! ```

mod arrivals;
mod card;
mod decisions;
mod jobs;
mod rationing;
mod render;
mod setup;
mod steps;
mod wording;

pub use card::{Card, CardId, CardState};
pub use decisions::{Decision, DecisionError};
pub(crate) use decisions::{NAME, decide, pending};
pub use setup::Relay;
pub use wording::CardWording;

use crate::{
    BoxError, StoreError, async_trait,
    whatsapp::extension::{AccountView, Arrival, Desk, Extension, Job, Ledger},
};

#[async_trait]
impl Extension for Relay {
    fn name(&self) -> &str {
        NAME
    }

    fn takes_strangers(&self, account: &AccountView<'_>) -> bool {
        account.relay().is_enabled()
    }

    async fn claim(
        &self,
        arrival: &Arrival<'_>,
        ledger: &mut Ledger<'_>,
    ) -> Result<bool, StoreError> {
        self.hear(arrival, ledger).await
    }

    async fn run<'a>(&self, job: &Job, desk: &'a dyn Desk) -> Result<Ledger<'a>, BoxError> {
        self.work(job, desk).await
    }
}
