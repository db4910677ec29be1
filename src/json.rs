//! A bound on the memory that JSON can ask for, which a limit on its bytes is not.

/// Two bytes of JSON can become hundreds in memory. No real message or webhook has this many values.
pub(crate) const MAX_VALUES: usize = 250_000;

/// Whether `json` has over [`MAX_VALUES`] values at any depth. It need not be valid.
pub(crate) fn has_too_many_values(json: &str) -> bool {
    let (mut in_string, mut escaped) = (false, false);
    let precedes_a_value = |byte: &u8| {
        in_string ^= *byte == b'"' && !escaped;
        escaped = *byte == b'\\' && !escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    };
    json.len() > MAX_VALUES && json.bytes().filter(precedes_a_value).nth(MAX_VALUES).is_some()
}
