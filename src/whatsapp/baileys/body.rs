//! Opens a message's wrappers and gathers what is inside, in one pass.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::{
    kinds::{
        About, Attachment, Contact, Contacts, ContextInfo, ExtendedText, Labelled, Place, Poll,
        first,
    },
    scalars::Text,
};
use crate::{
    IdError, MessageId,
    message::{Content, MediaKind, Quote},
    whatsapp::transport::Inbound,
};

const MAX_WRAPPERS: usize = 16;

/// All that was found in one `Message`.
#[derive(Default)]
pub(super) struct Body {
    content: Content,
    event: Option<Box<Inbound>>,
    /// It is the quoted or the edited message of another, so its own are of no interest.
    is_inner: bool,
}

impl Body {
    pub(super) fn into_inbound(self) -> Inbound {
        self.event.map_or(Inbound::Content(self.content), |event| *event)
    }

    /// The body of a quoted or an edited message.
    fn inner_body(&self, message: Option<&RawValue>) -> Result<String, serde_json::Error> {
        let mut inner = Self { is_inner: true, ..Self::default() };
        if let Some(message) = message.filter(|_| !self.is_inner) {
            message.deserialize_option(Level {
                body: &mut inner,
                wrappers: 0,
                is_wrapper: false,
            })?;
        }
        Ok(inner.content.body().into_owned())
    }

    fn read_kind<'de, A: de::MapAccess<'de>>(
        &mut self,
        kind: &str,
        from: &mut A,
    ) -> Result<(), A::Error> {
        // Reads the value as `$kind`, takes its context, then runs `$keep` on the rest.
        macro_rules! read {
            ($kind:ident, |$found:pat_param| $keep:expr) => {
                if let Some(mut found) = from.next_value::<Option<$kind<'de>>>()? {
                    self.context(found.context_info.take())?;
                    let $found = found;
                    $keep
                }
            };
        }
        if let Some(media) = media_kind(kind) {
            read!(Attachment, |mut found| {
                self.content.media = Some(found.take_media(media));
                self.content.view_once |= found.view_once == Some(true);
                self.text(first([found.caption]));
            });
            return Ok(());
        }
        match kind {
            "conversation" => self.text(first([from.next_value()?])),
            "extendedTextMessage" => read!(ExtendedText, |found| self.text(first([found.text]))),
            "locationMessage" | "liveLocationMessage" => {
                read!(Place, |found| self.content.location = Some(found.into_location().into()));
            }
            "contactMessage" => {
                read!(Contact, |found| self.content.contacts.push(found.into_card()))
            }
            "contactsArrayMessage" => read!(Contacts, |found| {
                self.content
                    .contacts
                    .extend(found.contacts.into_iter().flatten().map(Contact::into_card));
            }),
            "buttonsResponseMessage"
            | "templateButtonReplyMessage"
            | "listResponseMessage"
            | "interactiveResponseMessage"
            | "buttonsMessage"
            | "templateMessage"
            | "listMessage"
            | "interactiveMessage"
            | "eventMessage"
            | "groupInviteMessage" => {
                read!(Labelled, |found| self.text(found.into_label()));
            }
            "reactionMessage" | "pollUpdateMessage" | "protocolMessage" => {
                if let Some(about) = from.next_value()? {
                    self.event = self.about(kind, about)?.map(Box::new);
                }
            }
            _ if kind.starts_with("pollCreationMessage") => read!(Poll, |found| {
                self.text(first([found.name]));
                let options = found.options.into_iter().flatten();
                self.content.poll_options =
                    options.filter_map(|o| first([o.option_name])).collect();
            }),
            _ => drop(from.next_value::<de::IgnoredAny>()?),
        }
        Ok(())
    }

    fn text(&mut self, text: Option<String>) {
        if let Some(text) = text.filter(|_| self.content.text.is_empty()) {
            self.content.text = text;
        }
    }

    fn context<E: de::Error>(&mut self, context: Option<ContextInfo<'_>>) -> Result<(), E> {
        let Some(context) = context else { return Ok(()) };
        if let Some(id) = optional_id(context.stanza_id)? {
            let body = self.inner_body(context.quoted_message).ok().filter(|body| !body.is_empty());
            let author = context.participant.as_ref().and_then(Text::address);
            self.content.quote = Some(Quote { author, body, ..Quote::new(id) });
        }
        let mentions = context.mentioned_jid.iter().flatten().flatten();
        self.content.mentions.extend(mentions.filter_map(Text::address));
        self.content.forwarded |= context.is_forwarded == Some(true);
        let timer = context.expiration.and_then(|seconds| u32::try_from(seconds.0).ok());
        self.content.disappears_after = timer.filter(|seconds| *seconds > 0);
        Ok(())
    }

    fn about<E: de::Error>(&self, kind: &str, about: About<'_>) -> Result<Option<Inbound>, E> {
        let Some(target) = optional_id(about.key.and_then(|key| key.id))? else { return Ok(None) };
        // Protobuf leaves out an enum that is zero.
        let action = about.r#type.unwrap_or(0.into());
        Ok(match kind {
            "reactionMessage" => {
                Some(Inbound::Reaction { target, emoji: first([about.text]).unwrap_or_default() })
            }
            // The choice is encrypted, with a secret that this JSON does not hold.
            "pollUpdateMessage" => Some(Inbound::Vote { target, options: None }),
            _ if action == 0 || action == "REVOKE" => Some(Inbound::Delete { target }),
            _ if action == 14 || action == "MESSAGE_EDIT" => {
                let body = self.inner_body(about.edited_message).map_err(E::custom)?;
                Some(Inbound::Edit { target, body })
            }
            _ => None,
        })
    }
}

fn optional_id<E: de::Error>(id: Option<Text<'_>>) -> Result<Option<MessageId>, E> {
    match id.as_deref().unwrap_or_default().trim().parse() {
        Err(error @ IdError::TooLong(_)) => Err(E::custom(error)),
        parsed => Ok(parsed.ok()),
    }
}

fn media_kind(kind: &str) -> Option<MediaKind> {
    match kind {
        "imageMessage" => Some(MediaKind::Image),
        "videoMessage" | "ptvMessage" => Some(MediaKind::Video),
        "audioMessage" => Some(MediaKind::Audio),
        "documentMessage" => Some(MediaKind::Document),
        "stickerMessage" => Some(MediaKind::Sticker),
        _ => None,
    }
}

/// The kinds that hold another message under `message`.
fn is_wrapper(kind: &str) -> bool {
    matches!(
        kind,
        "associatedChildMessage"
            | "botForwardedMessage"
            | "botInvokeMessage"
            | "deviceSentMessage"
            | "documentWithCaptionMessage"
            | "editedMessage"
            | "ephemeralMessage"
            | "groupMentionedMessage"
            | "groupStatusMessage"
            | "groupStatusMessageV2"
            | "lottieStickerMessage"
            | "pollCreationMessageV4"
            | "viewOnceMessage"
            | "viewOnceMessageV2"
            | "viewOnceMessageV2Extension"
    )
}

impl<'de> Deserialize<'de> for Body {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut body = Self::default();
        from.deserialize_map(Level { body: &mut body, wrappers: 0, is_wrapper: false })?;
        body.content.tidy();
        Ok(body)
    }
}

/// One object on the way in: a message, or a wrapper around one.
struct Level<'a> {
    body: &'a mut Body,
    wrappers: usize,
    is_wrapper: bool,
}

impl<'de> de::DeserializeSeed<'de> for Level<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_option(self)
    }
}

impl<'de> de::Visitor<'de> for Level<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a message object")
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        if self.wrappers > MAX_WRAPPERS {
            return Err(de::Error::custom(format!("over the limit of {MAX_WRAPPERS} wrappers")));
        }
        from.deserialize_map(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let Self { body, wrappers, is_wrapper: in_wrapper } = self;
        while let Some(name) = fields.next_key::<Text<'de>>()? {
            if in_wrapper && &*name == "message" {
                fields.next_value_seed(Level { body, wrappers, is_wrapper: false })?;
            } else if in_wrapper {
                fields.next_value::<de::IgnoredAny>()?;
            } else if is_wrapper(&name) {
                let was_empty = body.content.is_empty();
                fields.next_value_seed(Level { body, wrappers: wrappers + 1, is_wrapper: true })?;
                // A wrapper that is `null` says nothing about content found elsewhere.
                let filled = was_empty && !body.content.is_empty();
                body.content.view_once |= filled && name.starts_with("viewOnce");
            } else {
                body.read_kind(&name, &mut fields)?;
            }
        }
        Ok(())
    }
}
