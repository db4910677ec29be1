//! Builds and sends messages and signals.

use std::time::Duration;

use tokio::time::timeout;
use whatsapp_rust::{
    Client, Jid, SendOptions,
    prelude::{MessageBuilderExt, MessageExt, MessageField, wa},
    proto_helpers::build_reaction_message,
    wacore::time::now_millis,
};

use super::{errors, media, names, run::Run};
use crate::{
    Address, MessageId, TransportError,
    whatsapp::transport::{MessageRef, Outgoing, Payload, Signal},
};

const VERDICT_TIMEOUT: Duration = Duration::from_secs(30);

/// The client's `Ok` means only that the message was written, so this waits for the server.
pub(super) async fn send(
    run: &Run,
    id: &MessageId,
    outgoing: &Outgoing,
) -> Result<(), TransportError> {
    let (client, chat) = (&*run.client, names::jid(&outgoing.chat)?);
    let mut message = match &outgoing.payload {
        Payload::Text(text) => wa::Message::text(text),
        Payload::Media(file) => media::upload(client, &outgoing.chat, file).await?,
        Payload::Poll(poll) => run.polls.create(id, poll).await?,
        Payload::Reaction { target, emoji } => {
            reaction(client, &outgoing.chat, target, emoji).await?
        }
        Payload::Template(_) => return Err(TransportError::unsupported("templates")),
    };
    let context = context(run, outgoing).await?;
    if context != wa::ContextInfo::default() {
        message.set_context_info(context);
    }
    // An upload may have outlasted the socket.
    run.check_ready()?;
    let verdict = run.link.expect_verdict(id);
    let options = SendOptions::default().with_message_id(id.as_str());
    let written = client.send_message_with_options(chat, message, options).await;
    written.map_err(|error| errors::of_send(&error))?;
    match timeout(VERDICT_TIMEOUT, verdict).await {
        Ok(Ok(verdict)) => verdict,
        Ok(Err(_)) => Err(errors::unknown("the connection closed before the server answered")),
        Err(_) => Err(errors::unknown("the server did not answer")),
    }
}

pub(super) async fn signal(client: &Client, signal: Signal) -> Result<(), TransportError> {
    let typing = client.chatstate();
    match signal {
        Signal::Read { chat, message } => {
            let author = message.participant.as_ref().map(names::jid).transpose()?;
            let (chat, ids) = (names::jid(&chat)?, [message.id.as_str()]);
            client.mark_as_read(&chat, author.as_ref(), &ids).await.map_err(errors::unknown)
        }
        Signal::Typing { chat, .. } => {
            typing.send_composing(&names::jid(&chat)?).await.map_err(errors::unknown)
        }
        Signal::StoppedTyping { chat } => {
            typing.send_paused(&names::jid(&chat)?).await.map_err(errors::unknown)
        }
    }
}

async fn reaction(
    client: &Client,
    chat: &Address,
    target: &MessageRef,
    emoji: &str,
) -> Result<wa::Message, TransportError> {
    let mut participant = None;
    if chat.is_group() {
        // These must be encrypted twice, which the client does only under an id of its own.
        if names::group(client, chat).await?.is_community_announce == Some(true) {
            return Err(TransportError::unsupported("reactions in a community's announcements"));
        }
        participant = Some(author(client, chat, target).await?);
    }
    let key = wa::MessageKey {
        remote_jid: Some(chat.jid()),
        from_me: Some(target.from_me),
        id: Some(target.id.as_str().into()),
        participant,
    };
    Ok(build_reaction_message(key, emoji, now_millis()))
}

async fn context(run: &Run, outgoing: &Outgoing) -> Result<wa::ContextInfo, TransportError> {
    let client = &*run.client;
    let expiration = match (outgoing.disappears_after, &outgoing.payload) {
        (_, Payload::Reaction { .. }) => None,
        (None, _) => run.timers.of(client, &outgoing.chat).await?,
        (given, _) => given,
    };
    let mut context = wa::ContextInfo {
        expiration,
        mentioned_jid: mentions(client, outgoing).await?,
        ..Default::default()
    };
    if let Some(quoted) = &outgoing.quote {
        context.stanza_id = Some(quoted.id.as_str().into());
        context.participant = Some(author(client, &outgoing.chat, quoted).await?);
        let preview = quoted.preview.as_deref().unwrap_or_default();
        context.quoted_message = MessageField::some(wa::Message::text(preview));
    }
    Ok(context)
}

async fn author(
    client: &Client,
    chat: &Address,
    message: &MessageRef,
) -> Result<String, TransportError> {
    match &message.participant {
        Some(member) => Ok(member.jid()),
        None if message.from_me => Ok(names::me_in(client, chat).await?.to_string()),
        None if chat.is_group() => Err(errors::permanent("the message's author is not known")),
        None => Ok(chat.jid()),
    }
}

/// The members of a group whom the text names as `@` and the digits of their number or LID.
async fn mentions(client: &Client, outgoing: &Outgoing) -> Result<Vec<String>, TransportError> {
    let mut tagged: Vec<&str> = tags(outgoing.payload.text()).collect();
    if tagged.is_empty() || !outgoing.chat.is_group() {
        return Ok(Vec::new());
    }
    tagged.sort_unstable();
    tagged.dedup();
    let group = names::group(client, &outgoing.chat).await?;
    let is_member = |name: &Jid| group.participants.iter().any(|one| one.to_non_ad() == *name);
    let mut mentions = Vec::new();
    for name in tagged.into_iter().flat_map(|digits| [Jid::pn(digits), Jid::lid(digits)]) {
        if is_member(&name) || names::other_name(client, &name).await.is_some_and(|n| is_member(&n))
        {
            mentions.push(name.to_string());
        }
    }
    Ok(mentions)
}

fn tags(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('@').filter_map(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let word = after.split(|c: char| !c.is_alphanumeric()).next()?;
        let is_number = !word.is_empty() && word.bytes().all(|b| b.is_ascii_digit());
        (is_number && !before.ends_with(char::is_alphanumeric)).then_some(word)
    })
}
