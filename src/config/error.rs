//! What is wrong with a config, and where.

use std::fmt;

/// A config that cannot be used. It names the key's path, such as `channels.whatsapp.allowFrom[2]`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct ConfigError {
    /// The key, or nothing if the fault is in the file as a whole.
    pub path: String,
    /// What is wrong, and what to write instead where that is known.
    pub problem: String,
}

impl ConfigError {
    pub(super) fn new(path: impl Into<String>, problem: impl fmt::Display) -> Self {
        Self { path: path.into(), problem: problem.to_string() }
    }

    /// Adds the valid name that is nearest to `given`, if one is close.
    pub(super) fn suggest<'a>(mut self, given: &str, valid: impl Iterator<Item = &'a str>) -> Self {
        let given = crate::message::clip(given, 64).to_lowercase();
        let distances =
            valid.map(|name| (strsim::osa_distance(&given, &name.to_lowercase()), name));
        if let Some((_, name)) = distances.min().filter(|(edits, name)| *edits <= name.len() / 3) {
            self.problem = format!("{}; did you mean `{name}`?", self.problem);
        }
        self
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.problem)
    }
}
