//! Turns an allowed action into the messages that go on the wire.

use super::{account::Account, audience::Recipient, media};
use crate::{
    MessageId, TransportError,
    actions::{ActionKind, Refusal, RefusalReason, SendError, Text, is_silence},
    channel::{ActionRequest, TurnOrigin},
    config::ReplyToMode,
    message::MediaKind,
    whatsapp::rules::Rules,
    whatsapp::{
        format,
        records::{seen, sent},
        transport::{MessageRef, Outgoing, Payload},
    },
};

pub(super) struct Composer<'a> {
    pub(super) account: &'a Account,
    pub(super) rules: &'a Rules,
    pub(super) request: &'a ActionRequest,
    pub(super) recipient: &'a Recipient,
}

impl Composer<'_> {
    /// No parts means that there is nothing to say.
    pub(super) async fn parts(&self) -> Result<Vec<Outgoing>, SendError> {
        let (payloads, quote, quoted_parts) = match &self.request.action.kind {
            ActionKind::React(reaction) => {
                let target = self.locate(&reaction.message_id).await?;
                (vec![Payload::Reaction { target, emoji: reaction.emoji.clone() }], None, 0)
            }
            ActionKind::Poll(poll) => (vec![Payload::Poll(poll.clone())], None, 0),
            ActionKind::Template(template) => (vec![Payload::Template(template.clone())], None, 0),
            ActionKind::ToSession(_) => return Err(Refusal::invalid("it is not for a chat").into()),
            ActionKind::Send(text) => {
                let (quote, quoted_parts) = self.quote(text).await?;
                (self.text_and_media(text).await?, quote, quoted_parts)
            }
        };
        if let Some(feature) =
            payloads.iter().find_map(|part| self.account.capabilities.lacks(part))
        {
            return Err(SendError::Failed(TransportError::unsupported(feature)));
        }
        let answered = self.own_turn().and_then(TurnOrigin::message);
        let parts = payloads.into_iter().enumerate().map(|(at, payload)| Outgoing {
            quote: quote.as_ref().filter(|_| at < quoted_parts).cloned(),
            disappears_after: answered.and_then(|message| message.content.disappears_after),
            ..Outgoing::new(self.recipient.address.clone(), payload)
        });
        Ok(parts.collect())
    }

    /// The turn that is asking, if the action is for its own chat.
    fn own_turn(&self) -> Option<&TurnOrigin> {
        self.request.turn.as_ref().filter(|_| self.recipient.is_own_chat)
    }

    async fn text_and_media(&self, text: &Text) -> Result<Vec<Payload>, SendError> {
        let capabilities = &self.account.capabilities;
        let limit = self.account.view(self.rules).text_limit();
        let mut chunks = match text.markdown {
            _ if is_silence(&text.text) => Vec::new(),
            true => format::from_markdown(&text.text, limit),
            false => format::split(&text.text, limit),
        };
        let mut payloads = Vec::with_capacity(chunks.len() + 1);
        if let Some(attachment) = &text.attachment {
            let mut media = media::load(self.account, self.rules, attachment).await?;
            let takes_caption = !matches!(media.kind, MediaKind::Audio | MediaKind::Sticker);
            let fits = |chunk: &String| chunk.encode_utf16().count() <= capabilities.max_caption;
            if takes_caption && chunks.first().is_some_and(fits) {
                media.caption = chunks.remove(0);
            }
            payloads.push(Payload::Media(media));
        }
        payloads.extend(chunks.into_iter().map(Payload::Text));
        Ok(payloads)
    }

    /// The message to quote, and how many parts quote it.
    async fn quote(&self, text: &Text) -> Result<(Option<MessageRef>, usize), SendError> {
        if let Some(id) = &text.reply_to {
            return Ok((Some(self.locate(id).await?), 1));
        }
        let Some(turn) = self.own_turn() else { return Ok((None, 0)) };
        let parts = match self.rules.policy.settings.reply_to_mode {
            ReplyToMode::All => usize::MAX,
            ReplyToMode::First if !turn.has_replied => 1,
            ReplyToMode::Batched if !turn.has_replied && turn.messages.len() > 1 => 1,
            _ => 0,
        };
        Ok((turn.message().map(MessageRef::to), parts))
    }

    /// Fills in who wrote `id`. With the wrong author, the server would accept and show nothing.
    async fn locate(&self, id: &MessageId) -> Result<MessageRef, SendError> {
        let mut in_turn = self.own_turn().into_iter().flat_map(|turn| &turn.messages);
        if let Some(message) = in_turn.find(|message| message.id == *id) {
            return Ok(MessageRef::to(message));
        }
        let (state, chat) = (&self.account.state, &self.recipient.peer);
        if let Some(ours) = sent::get_in(&state.changes(), chat, id).await? {
            return Ok(MessageRef::new(id, true, ours.text.as_deref()));
        }
        let message = MessageRef::new(id, self.rules.policy.is_me(chat.id()), None);
        if !chat.id().is_group() {
            return Ok(message);
        }
        let author = seen::author(state, chat.id(), id).await?.ok_or_else(|| {
            Refusal::new(RefusalReason::UnknownMessage, format!("who wrote {id} is not known"))
        })?;
        Ok(MessageRef { participant: Some(author), ..message })
    }
}
