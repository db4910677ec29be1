//! The delivery guarantees of `docs/guarantees.md`, through the public API.

mod batching;
#[cfg(all(unix, feature = "sled"))]
mod crash;
mod damage;
mod doubles;
mod idempotency;
mod inbox;
mod ledger;
mod media;
mod outbox;
mod pacing;
mod panics;
mod receipts;
mod reload;
mod rig;
mod simulation;
mod stopping;
mod supervisor;
