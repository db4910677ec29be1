//! A simulated WhatsApp and a manual clock, for testing a host with no account and no sleeps.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), wa_channel::BoxError> {
//! use wa_channel::whatsapp::transport::InboundMessage;
//! use wa_channel::{Turn, sim::Simulation, store::MemoryStore};
//!
//! let sim = Simulation::new()?;
//! let config = r#"{ channels: { whatsapp: { allowFrom: ["+15550000002"] } } }"#.parse()?;
//! let channel = sim.channel(MemoryStore::new()).config(config).build()?;
//! let running = channel.start(async |turn: Turn| {
//!     turn.reply("**Hi**").await?;
//!     Ok(())
//! }).await?;
//!
//! let phone = sim.transport(&Default::default());
//! phone.receive([InboundMessage::new("M1".parse()?, "+15550000002".parse()?, "hello")]);
//! sim.settle().await;
//! assert_eq!(phone.sent()[0].payload.text(), "*Hi*");
//! # Ok(()) }
//! ```

mod activity;
mod clock;
mod simulation;
mod store;
mod transport;

pub use clock::ManualClock;
pub use simulation::Simulation;
pub use store::StoreFault;
pub use transport::{SendFault, SimulatedTransport, WireEvent};
