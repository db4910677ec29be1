//! Picks the agent and the session for a message.
//!
//! ```
//! use wa_channel::routing::{ConfigResolver, Origin, SessionKeyResolver};
//! use wa_channel::{AccountId, Address, Config, Peer};
//!
//! let resolver = ConfigResolver::new(&Config::default());
//! let ana = Peer::from("+15550000002".parse::<Address>()?);
//! let route = resolver.resolve(&Origin::direct(&AccountId::default(), &ana));
//! assert_eq!(route.session_key, "agent:main:whatsapp:dm:+15550000002");
//! # Ok::<(), wa_channel::AddressError>(())
//! ```

mod from_config;
mod resolver;

pub use from_config::ConfigResolver;
pub use resolver::{MatchedBy, Origin, Route, SessionKeyResolver};
