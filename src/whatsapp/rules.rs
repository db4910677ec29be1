//! One account's config, compiled.

use std::sync::Arc;

use super::AccessPolicy;
use crate::{Config, SessionKeyResolver, bindings::ThreadRouter, routing::ConfigResolver};

/// It is replaced whole, so a message sees one version of it.
#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) policy: AccessPolicy,
    pub(crate) router: ThreadRouter,
    /// The host's, or else `from_config`.
    pub(crate) resolver: Arc<dyn SessionKeyResolver>,
    pub(crate) from_config: Arc<ConfigResolver>,
    pub(crate) config: Arc<Config>,
}
