//! A linked device, as WhatsApp Web is one. It needs the feature `web`, Rust 1.94 and tokio.
//!
//! Such clients are unofficial, and WhatsApp may ban a number that uses one. This one was tested
//! only against a mock server.
//!
//! ```no_run
//! use wa_channel::hooks::{LinkChanged, LinkState};
//! use wa_channel::{Hooks, Turn, WhatsAppChannel, store::MemoryStore, web::Linking};
//!
//! # async fn run() -> Result<(), wa_channel::BoxError> {
//! let hooks = Hooks::new();
//! hooks.watch(async |link: &LinkChanged| {
//!     if let LinkState::QrCode(text) = &link.state {
//!         println!("show this as a QR code: {text}");
//!     }
//!     Ok(())
//! });
//! let running = WhatsAppChannel::builder()
//!     .config(r#"{ channels: { whatsapp: { authDir: "auth", owners: ["+15550000001"] } } }"#.parse()?)
//!     .linked_device(Linking::qr_code())
//!     .store(MemoryStore::new())
//!     .hooks(hooks)
//!     .build()?
//!     .start(async |turn: Turn| Ok(turn.reply(turn.body()).await.map(drop)?))
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod content;
mod credentials;
mod device;
mod erasure;
mod errors;
mod inbound;
mod link;
mod linking;
mod listener;
mod media;
mod names;
mod network;
mod outbound;
mod polls;
mod presence;
mod run;
mod socket;
mod tasks;
mod timers;

pub use device::LinkedDevice;
pub use linking::Linking;
