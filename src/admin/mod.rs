//! What an operator can see and change, whether or not a host is running.
//!
//! ```
//! # futures::executor::block_on(async {
//! use futures::TryStreamExt;
//! use wa_channel::admin::{Admin, BindingFilter};
//!
//! // Beside a running channel, use `running.admin()` instead.
//! let admin = Admin::new(wa_channel::store::MemoryStore::new());
//! let standup = BindingFilter::builder().session(Some("session:standup".parse()?)).build();
//! let bindings: Vec<_> = admin.bindings(standup).try_collect().await?;
//! assert!(bindings.is_empty());
//! # Ok::<(), wa_channel::BoxError>(()) }).unwrap();
//! ```

mod bindings;
mod control;
mod error;
mod export;
mod handle;
mod import;
#[cfg(any(unix, feature = "cli"))]
pub(crate) mod protocol;
#[cfg(unix)]
mod socket;
mod status;

pub use bindings::{BindingFilter, Expiry};
pub use control::{Pairing, PendingCard};
pub use error::AdminError;
pub use handle::Admin;
#[cfg(unix)]
pub(crate) use socket::AdminSocket;
pub use status::{AccountStatus, DeadLetter};

pub use crate::whatsapp::records::{
    control::{PairingRequest, Pause, PauseCause},
    status::RecentDrop,
};
