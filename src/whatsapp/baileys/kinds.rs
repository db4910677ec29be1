//! The fields that we read of each kind of message.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::scalars::{Long, Text};
use crate::message::{ContactCard, Location, Media, MediaKind};

type Field<'a> = Option<Text<'a>>;

/// The first of `fields` that is not blank.
pub(super) fn first<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Option<String> {
    fields.into_iter().flatten().find_map(Text::into_filled)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ContextInfo<'a> {
    #[serde(borrow)]
    pub(super) stanza_id: Field<'a>,
    pub(super) participant: Field<'a>,
    /// Read apart from the rest, so that a quote which cannot be read does not cost the reply.
    pub(super) quoted_message: Option<&'a RawValue>,
    pub(super) mentioned_jid: Option<Vec<Field<'a>>>,
    pub(super) is_forwarded: Option<bool>,
    pub(super) expiration: Option<Long>,
}

/// Declares a kind of message. Every kind may carry a `contextInfo`.
macro_rules! kind {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $ty:ty),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub(super) struct $name<'a> {
            #[serde(borrow)]
            pub(super) context_info: Option<ContextInfo<'a>>,
            $(pub(super) $field: Option<$ty>,)*
        }
    };
}

kind!(ExtendedText { text: Text<'a> });

kind!(Attachment {
    caption: Text<'a>,
    mimetype: Text<'a>,
    file_name: Text<'a>,
    file_length: Long,
    view_once: bool,
    url: &'a RawValue,
    direct_path: &'a RawValue,
    media_key: &'a RawValue,
    file_sha256: &'a RawValue,
    file_enc_sha256: &'a RawValue,
});

/// What Baileys' `downloadContentFromMessage` needs, with each field as it arrived.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Handle<'a> {
    r#type: MediaKind,
    url: Option<&'a RawValue>,
    direct_path: Option<&'a RawValue>,
    media_key: Option<&'a RawValue>,
    file_sha256: Option<&'a RawValue>,
    file_enc_sha256: Option<&'a RawValue>,
    file_length: Option<u64>,
}

impl Attachment<'_> {
    pub(super) fn take_media(&mut self, kind: MediaKind) -> Media {
        let mut media = Media::new(kind);
        media.mime_type = first([self.mimetype.take()]);
        media.claimed_name = first([self.file_name.take()]);
        media.size = self.file_length.and_then(|length| length.0.try_into().ok());
        let Self { url, direct_path, media_key, file_sha256, file_enc_sha256, .. } = *self;
        let (r#type, file_length) = (kind, media.size);
        let handle = Handle {
            r#type,
            url,
            direct_path,
            media_key,
            file_sha256,
            file_enc_sha256,
            file_length,
        };
        match serde_json::to_string(&handle) {
            Ok(handle) if url.or(direct_path).is_some() => media.with_handle(handle),
            _ => media,
        }
    }
}

kind!(Place {
    degrees_latitude: f64,
    degrees_longitude: f64,
    name: Text<'a>,
    address: Text<'a>,
    comment: Text<'a>,
    caption: Text<'a>,
});

impl Place<'_> {
    pub(super) fn into_location(self) -> Location {
        // Protobuf leaves out a field that is zero.
        let (north, east) = (self.degrees_latitude, self.degrees_longitude);
        let mut location = Location::new(north.unwrap_or_default(), east.unwrap_or_default());
        let labels = [self.name, self.address, self.comment, self.caption];
        location.labels = labels.into_iter().flatten().filter_map(Text::into_filled).collect();
        location
    }
}

kind!(Contact { display_name: Text<'a>, vcard: Text<'a> });
kind!(Contacts { contacts: Vec<Contact<'a>> });

impl Contact<'_> {
    pub(super) fn into_card(self) -> ContactCard {
        let [name, vcard] =
            [self.display_name, self.vcard].map(|text| first([text]).unwrap_or_default());
        ContactCard { name, vcard }
    }
}

kind!(Poll { name: Text<'a>, options: Vec<PollOption<'a>> });

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PollOption<'a> {
    #[serde(borrow)]
    pub(super) option_name: Field<'a>,
}

kind!(
    /// Any kind that offers choices or answers them, and the others that have only a text to read.
    Labelled {
        selected_display_text: Text<'a>,
        content_text: Text<'a>,
        body: Box<Nested<'a>>,
        hydrated_template: Box<Nested<'a>>,
        hydrated_four_row_template: Box<Nested<'a>>,
        interactive_message_template: Box<Labelled<'a>>,
        title: Text<'a>,
        name: Text<'a>,
        caption: Text<'a>,
        description: Text<'a>,
        selected_button_id: Text<'a>,
        selected_id: Text<'a>,
        single_select_reply: Box<Nested<'a>>,
        native_flow_response_message: Box<Nested<'a>>,
    }
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Nested<'a> {
    #[serde(borrow)]
    text: Field<'a>,
    hydrated_content_text: Field<'a>,
    selected_row_id: Field<'a>,
    params_json: Field<'a>,
}

impl Labelled<'_> {
    /// The text, else the title, else the id.
    pub(super) fn into_label(self) -> Option<String> {
        let inner = |nested: Option<Box<Nested<'_>>>| {
            let nested = nested?;
            first([nested.text, nested.hydrated_content_text, nested.selected_row_id])
        };
        first([self.selected_display_text, self.content_text])
            .or_else(|| inner(self.body))
            .or_else(|| inner(self.hydrated_template))
            .or_else(|| inner(self.hydrated_four_row_template))
            .or_else(|| self.interactive_message_template?.into_label())
            .or_else(|| first([self.title, self.name, self.caption, self.description]))
            .or_else(|| first([self.selected_button_id, self.selected_id]))
            .or_else(|| inner(self.single_select_reply))
            .or_else(|| flow_label(&self.native_flow_response_message?.params_json?))
    }
}

fn flow_label(params_json: &str) -> Option<String> {
    if crate::json::has_too_many_values(params_json) {
        return None;
    }
    let params: Value = serde_json::from_str(params_json).ok()?;
    let mut labels = ["title", "id"].into_iter().filter_map(|field| params[field].as_str());
    labels.find(|label| !label.trim().is_empty()).map(String::from)
}

/// A reaction, a vote or a protocol message: each is about another message.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct About<'a> {
    #[serde(borrow, alias = "pollCreationMessageKey")]
    pub(super) key: Option<TargetKey<'a>>,
    pub(super) text: Field<'a>,
    pub(super) r#type: Option<Value>,
    pub(super) edited_message: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct TargetKey<'a> {
    #[serde(borrow)]
    pub(super) id: Field<'a>,
}
