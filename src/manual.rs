//! The manual's pages, so that `cargo test` compiles their examples.

#[cfg(feature = "web")]
#[doc = include_str!("../README.md")]
mod readme {}

#[doc = include_str!("../CONTRIBUTING.md")]
mod contributing {}

#[doc = include_str!("../docs/actions.md")]
mod actions {}

#[doc = include_str!("../docs/architecture.md")]
mod architecture {}

#[doc = include_str!("../docs/cli.md")]
mod cli {}

#[cfg(feature = "cloud")]
#[doc = include_str!("../docs/cloud-api.md")]
mod cloud_api {}

#[doc = include_str!("../docs/config.md")]
mod config {}

#[doc = include_str!("../docs/formatting.md")]
mod formatting {}

#[doc = include_str!("../docs/from-openclaw.md")]
mod from_openclaw {}

#[doc = include_str!("../docs/guarantees.md")]
mod guarantees {}

#[doc = include_str!("../docs/hooks.md")]
mod hooks {}

#[cfg(feature = "web")]
#[doc = include_str!("../docs/linked-device.md")]
mod linked_device {}

#[cfg(feature = "postgres")]
#[doc = include_str!("../docs/many-machines.md")]
mod many_machines {}

#[doc = include_str!("../docs/observability.md")]
mod observability {}

#[doc = include_str!("../docs/owner-control.md")]
mod owner_control {}

#[doc = include_str!("../docs/performance.md")]
mod performance {}

#[doc = include_str!("../docs/relay.md")]
mod relay {}

#[doc = include_str!("../docs/security.md")]
mod security {}

#[doc = include_str!("../docs/sessions.md")]
mod sessions {}

#[doc = include_str!("../docs/storage.md")]
mod storage {}

#[doc = include_str!("../docs/transports.md")]
mod transports {}

#[doc = include_str!("../docs/writing-a-transport.md")]
mod writing_a_transport {}
