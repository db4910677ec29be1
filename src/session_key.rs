//! The name of one agent context.

use std::{fmt::Write, sync::Arc};

use sha2::{Digest, Sha256};

use crate::id::{AgentId, IdError, MAX_ID_BYTES, check_id, string_id};

/// Leaves room for a hash and an extension within the usual 255 bytes.
const MAX_PLAIN_FILE_NAME: usize = 160;

fn parse(text: &str) -> Result<Arc<str>, IdError> {
    check_id(text, MAX_ID_BYTES).map(|()| text.into())
}

string_id! {
    /// Names a session: one that routing made (`agent:main:whatsapp:dm:+15550000002`), or a host's
    /// own (`session:standup`). Any text of 1 to 512 bytes without control characters.
    ///
    /// ```
    /// let key: wa_channel::SessionKey = "agent:coach:cron:daily".parse()?;
    /// assert_eq!(key.agent(), Some("coach".parse()?));
    /// assert_eq!(key.to_file_name(), "agent%3acoach%3acron%3adaily");
    /// # Ok::<(), wa_channel::IdError>(())
    /// ```
    SessionKey(Arc<str>), parse
}

impl SessionKey {
    /// An agent's `main` session, which is its owner's.
    #[must_use]
    pub fn main(agent: &AgentId) -> Self {
        Self::from_checked_parts(&["agent:", agent.as_str(), ":main"])
    }

    /// The agent that a key of the form `agent:<agentId>:…` names.
    #[must_use]
    pub fn agent(&self) -> Option<AgentId> {
        self.split_agent()?.0.parse().ok()
    }

    /// A file name that no other key has, even on a file system that ignores case.
    #[must_use]
    pub fn to_file_name(&self) -> String {
        // Windows reserves short names such as `con` and `lpt1`, and shells take `-x` for an option.
        let escape_first = self.0.len() <= 4 || self.0.starts_with('-');
        let mut name = String::with_capacity(self.0.len() + 16);
        for (index, byte) in self.0.bytes().enumerate() {
            let plain = matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'+');
            if plain && !(escape_first && index == 0) {
                name.push(char::from(byte));
            } else {
                let _ = write!(name, "%{byte:02x}");
            }
        }
        if name.len() > MAX_PLAIN_FILE_NAME {
            name.truncate(MAX_PLAIN_FILE_NAME);
            let _ = write!(name, "~{:x}", Sha256::digest(self.0.as_bytes()));
        }
        name
    }

    /// Joins parts that were each checked against their own, smaller limit.
    pub(crate) fn from_checked_parts(parts: &[&str]) -> Self {
        Self(parts.concat().into())
    }

    /// Whether this is a `main`, DM or group session, on this channel or another.
    pub(crate) fn is_conversation(&self) -> bool {
        let rest = self.split_agent().map_or(self.as_str(), |(_, rest)| rest);
        let is_chat_kind = |part: &str| {
            ["dm", "direct", "group", "channel"].iter().any(|kind| part.eq_ignore_ascii_case(kind))
        };
        // The kind follows at most a channel and an account, and a peer follows it.
        let before_peer = rest.rsplit_once(':').map_or("", |(before, _)| before);
        rest.eq_ignore_ascii_case("main")
            || (self.split_agent().is_some() && before_peer.split(':').take(3).any(is_chat_kind))
    }

    fn split_agent(&self) -> Option<(&str, &str)> {
        let (prefix, rest) = self.0.split_once(':')?;
        rest.split_once(':').filter(|_| prefix.eq_ignore_ascii_case("agent"))
    }
}
