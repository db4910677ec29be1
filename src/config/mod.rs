//! Configuration, from an OpenClaw JSON5 file or from typed builders.
//!
//! ```
//! use wa_channel::config::{AccountConfig, AllowList, Config, ThreadConfig};
//!
//! let from_text: Config = r#"{
//!     channels: { whatsapp: { allowFrom: ["+1 555 000 0002"], threadBindings: {} } },
//! }"#
//! .parse()?;
//!
//! let whatsapp = AccountConfig::builder()
//!     .allow_from(AllowList::parse(["+1 555 000 0002"])?)
//!     .thread_bindings(ThreadConfig::default())
//!     .build();
//! let from_code = Config::builder().whatsapp(whatsapp).build()?;
//! assert_eq!(from_text, from_code);
//! # Ok::<(), wa_channel::BoxError>(())
//! ```

mod account;
mod allow_list;
mod error;
mod file;
mod groups;
mod json5;
mod root;
mod routing;
mod sections;
mod settings;

pub use account::{AccountConfig, DmPolicy, GroupPolicy, ReplyToMode};
pub use allow_list::AllowList;
pub use error::ConfigError;
pub use groups::{GroupConfig, Groups, MentionPatterns, ToolPolicy};
pub use root::{Config, ConfigBuilder};
pub use routing::{AccountMatch, DmScope, GroupScope, PeerMatch, RouteBinding, Scopes};
pub use sections::{
    AckReaction, AckScope, ActionGates, LoopGuard, PacingConfig, RelayConfig, SpawnContext,
    ThreadConfig, ThreadLimits,
};
pub(crate) use settings::Settings;
