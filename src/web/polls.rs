//! Polls that we send, and their votes.
//!
//! A vote is encrypted with the poll's secret and holds only hashes of the options, so each poll
//! keeps both in a file.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use whatsapp_rust::{
    Client, Jid, PollVoteCiphertext,
    prelude::{MessageExt, MessageField, wa},
    types::events::InboundMessage,
    wacore::poll::{compute_option_hash, decrypt_poll_vote_with_secret},
};

use super::{credentials::private_file, errors, names};
use crate::{MessageId, TransportError, actions::Poll};

const KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(Clone)]
pub(super) struct Polls {
    dir: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Record {
    secret: [u8; 32],
    options: Vec<String>,
}

impl Polls {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// Returns the message to send under `id`, once its record is on disk.
    pub(super) async fn create(
        &self,
        id: &MessageId,
        poll: &Poll,
    ) -> Result<wa::Message, TransportError> {
        let (dir, path, options) = (self.dir.clone(), self.path(id), poll.options.clone());
        let record = blocking::unblock(move || {
            remove_expired(&dir);
            // The first try may have got through, so a repeat keeps its secret.
            load(&path)?.map_or_else(|| store(&dir, &path, options), Ok)
        });
        let record = record.await;
        let record = record.map_err(|e| errors::retryable(format!("cannot save the poll: {e}")))?;
        Ok(creation_message(poll, record.secret))
    }

    /// The options that a vote picks, in the poll's order, unless it cannot be decrypted.
    pub(super) async fn read_vote(
        &self,
        client: &Client,
        poll: &MessageId,
        received: &InboundMessage,
    ) -> Option<Vec<String>> {
        let update = received.message.get_base_message().poll_update_message.as_option()?;
        let vote = update.vote.as_option()?;
        let (enc_payload, enc_iv) = (vote.enc_payload.as_deref()?, vote.enc_iv.as_deref()?);
        let path = self.path(poll);
        let Record { secret, mut options } =
            blocking::unblock(move || load(&path)).await.ok()??;

        // The key is made from one name of ours and one of theirs, and the vote does not say which.
        let source = &received.info.source;
        let other_name = names::other_name(client, &source.sender).await;
        let voters =
            spellings([Some(source.sender.clone()), source.sender_alt.clone(), other_name]);
        let creators = spellings([client.lid(), client.pn()]);
        let mut pairs = creators.iter().flat_map(|us| voters.iter().map(move |them| (us, them)));
        let picked = pairs.find_map(|(us, them)| {
            let vote = PollVoteCiphertext { enc_payload, enc_iv };
            decrypt_poll_vote_with_secret(vote, &secret, poll.as_str(), us, them).ok()
        })?;
        options.retain(|option| picked.iter().any(|hash| *hash == compute_option_hash(option)));
        Some(options)
    }

    /// A voter supplies the id, so it is never a file name as it stands.
    fn path(&self, id: &MessageId) -> PathBuf {
        self.dir.join(format!("{:x}.json", Sha256::digest(id.as_str())))
    }
}

fn spellings(names: impl IntoIterator<Item = Option<Jid>>) -> Vec<String> {
    names.into_iter().flatten().map(|name| name.to_non_ad_string()).collect()
}

/// A file that a crash cut short counts as absent: its poll was never sent.
fn load(path: &Path) -> io::Result<Option<Record>> {
    match fs::read(path) {
        Ok(json) => Ok(serde_json::from_slice(&json).ok()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn store(dir: &Path, path: &Path, options: Vec<String>) -> io::Result<Record> {
    let mut record = Record { secret: [0; 32], options };
    getrandom::fill(&mut record.secret).map_err(io::Error::other)?;
    let mut file = private_file().open(path)?;
    file.write_all(&serde_json::to_vec(&record)?)?;
    file.sync_all()?;
    if cfg!(unix) {
        fs::File::open(dir)?.sync_all()?;
    }
    Ok(record)
}

/// What cannot be removed now is tried again with the next poll.
fn remove_expired(dir: &Path) {
    for file in fs::read_dir(dir).into_iter().flatten().flatten() {
        let written = file.metadata().and_then(|metadata| metadata.modified());
        if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
            drop(fs::remove_file(file.path()));
        }
    }
}

fn creation_message(poll: &Poll, secret: [u8; 32]) -> wa::Message {
    let option = |name: &String| wa::message::poll_creation_message::Option {
        option_name: Some(name.clone()),
        ..Default::default()
    };
    let creation = MessageField::some(wa::message::PollCreationMessage {
        name: Some(poll.question.clone()),
        options: poll.options.iter().map(option).collect(),
        selectable_options_count: poll.max_selections.try_into().ok(),
        poll_content_type: Some(wa::message::PollContentType::TEXT),
        ..Default::default()
    });
    let mut message = wa::Message::default();
    message.message_context_info.get_or_insert_default().message_secret = Some(secret.into());
    // WhatsApp has a field of its own for a poll with a single choice.
    match poll.max_selections {
        1 => message.poll_creation_message_v3 = creation,
        _ => message.poll_creation_message = creation,
    }
    message
}
