//! The token inside a Cloud API message id.
//!
//! An id also holds the other person's phone number or user id, so one message can have two. Meta
//! does not document the layout. Its examples decode as
//! `1c 18 <length> <person> 15 <number> 00 <11 or 12> 18 <length> <token> 00`.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};

use crate::MessageId;

pub(super) fn token(id: &MessageId) -> Option<MessageId> {
    let encoded = id.as_str().strip_prefix("wamid.")?.trim_end_matches('=');
    let bytes = BASE64_STANDARD_NO_PAD.decode(encoded).ok()?;
    let (_person, rest) = sized(bytes.strip_prefix(&[0x1c, 0x18])?)?;
    let (_, rest) = varint(rest.strip_prefix(&[0x15])?)?;
    let [0x00, 0x11 | 0x12, 0x18, rest @ ..] = rest else { return None };
    let (token, [0x00]) = sized(rest)? else { return None };
    // Some ids hold a fixed word such as `product_inquiry`, which names no one message.
    let token = Some(token).filter(|token| token.iter().all(u8::is_ascii_alphanumeric))?;
    str::from_utf8(token).ok()?.parse().ok()
}

/// Splits off bytes that follow their own length.
fn sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = varint(bytes)?;
    rest.split_at_checked(length)
}

/// Two bytes are enough for any length within an id.
fn varint(bytes: &[u8]) -> Option<(usize, &[u8])> {
    match bytes {
        [only @ ..0x80, rest @ ..] => Some((usize::from(*only), rest)),
        [low, high @ ..0x80, rest @ ..] => {
            Some((usize::from(*high) << 7 | usize::from(low & 0x7f), rest))
        }
        _ => None,
    }
}
