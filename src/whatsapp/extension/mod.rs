//! Durable workflows beside the agent. The owner relay is one, built on nothing but this.
//!
//! An [`Extension`] decides at intake, inside the commit that stores the message, and does its slow
//! work later in [`Job`]s. Each step's changes go through a [`Ledger`], and take effect exactly once.
//!
//! ```
//! use wa_channel::whatsapp::extension::{AccountView, Arrival, Extension, Ledger, Standing};
//! use wa_channel::{StoreError, async_trait};
//!
//! /// Tells the owner who wrote, and says nothing to the stranger.
//! struct Doorbell;
//!
//! #[async_trait]
//! impl Extension for Doorbell {
//!     fn name(&self) -> &str {
//!         "doorbell"
//!     }
//!
//!     fn takes_strangers(&self, _: &AccountView<'_>) -> bool {
//!         true
//!     }
//!
//!     async fn claim(&self, arrival: &Arrival<'_>, ledger: &mut Ledger<'_>) -> Result<bool, StoreError> {
//!         let (Standing::Stranger, Some(owner)) = (arrival.standing, arrival.account.owner()) else {
//!             return Ok(false);
//!         };
//!         ledger.notify(owner, format!("{} wrote.", arrival.person), None);
//!         Ok(true)
//!     }
//! }
//! ```

mod ledger;
mod traits;
mod view;

pub(crate) use ledger::Entries;
pub use ledger::{Errand, Ledger};
pub use traits::{Arrival, Brief, Desk, Extension, Job, Standing};
pub use view::AccountView;
