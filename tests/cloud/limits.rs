//! Webhook bodies that are past a limit.

use serde_json::json;
use wa_channel::cloud::read_webhook;

use crate::bodies::{ANA, messages, status, statuses, text, with};

#[test]
fn what_is_skipped_is_reported_with_the_limit_that_it_passed() {
    let long_id = "x".repeat(513);
    for (body, limit) in [
        (messages([text(ANA, &long_id, "hi")]), "512 bytes"),
        (statuses([status(&long_id, "read")]), "512 bytes"),
        (messages([with(text(ANA, "M1", "hi"), "padding", vec![0; 250_000])]), "250,000 values"),
        (messages(vec![json!(0); 250_000]), "250,000 values"),
    ] {
        let changes = format!("{:?}", read_webhook(body.as_bytes()).unwrap());
        assert!(changes.contains(limit), "{changes:.200}");
    }
}
