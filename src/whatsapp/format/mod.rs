//! Markdown to WhatsApp formatting, split to size.
