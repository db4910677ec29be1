//! Prints the rows of an answer: as they are, or as tables and sentences for people.

use std::io::{self, BufWriter, Stdout, Write};

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::terminal::Page;
use crate::{Address, admin::protocol::Operation, message::clip};

/// Each column's heading, and the field that fills it.
type Columns = &'static [(&'static str, &'static str)];

const BINDINGS: Columns = &[
    ("ACCOUNT", "accountId"),
    ("CHAT", "chat"),
    ("STANZA ID", "stanzaId"),
    ("AGENT", "agentId"),
    ("BOUND", "boundAt"),
    ("LAST ACTIVE", "lastActiveAt"),
    ("SESSION", "sessionKey"),
];
const ACCOUNTS: Columns = &[
    ("ACCOUNT", "account"),
    ("LINK", "link"),
    ("LAST INBOUND", "lastInbound"),
    ("INBOX", "inbox"),
    ("OUTBOX", "outbox"),
    ("DEAD LETTERS", "deadLetterCount"),
    ("PROBLEM", "problem"),
];
const DEAD_LETTERS: Columns = &[
    ("ACCOUNT", "account"),
    ("ID", "id"),
    ("FAILED", "failedAt"),
    ("ATTEMPTS", "attempts"),
    ("SESSION", "sessionKey"),
    ("ERROR", "error"),
];
const PAUSES: Columns =
    &[("ACCOUNT", "account"), ("CHAT", "chat"), ("CAUSE", "cause"), ("UNTIL", "until")];
const DROPS: Columns =
    &[("ACCOUNT", "account"), ("TIME", "at"), ("REASON", "reason"), ("FROM", "from"), ("ID", "id")];
const PAIRING: Columns = &[
    ("ACCOUNT", "account"),
    ("SENDER", "sender"),
    ("STATE", "state"),
    ("CODE", "code"),
    ("EXPIRES", "expiresAt"),
];
const CARDS: Columns = &[
    ("ACCOUNT", "account"),
    ("CARD", "id"),
    ("STATE", "state"),
    ("SINCE", "since"),
    ("SENDER", "sender"),
    ("COUNT", "messageCount"),
    ("LAST MESSAGE", "messages"),
    ("SUGGESTION", "suggestion"),
];

pub(super) struct Printer {
    shape: Shape,
    page: Page,
    is_empty: bool,
}

enum Shape {
    Json(BufWriter<Stdout>),
    Table(Columns, &'static str),
    Status(Vec<Value>),
    Sentence,
}

impl Printer {
    pub(super) fn new(operation: &Operation, as_json: bool) -> Self {
        let shape = match operation {
            _ if as_json || matches!(operation, Operation::Export) => {
                Shape::Json(BufWriter::with_capacity(1 << 16, io::stdout()))
            }
            Operation::ListBindings(_) => Shape::Table(BINDINGS, "There are no such bindings."),
            Operation::ListDeadLetters => Shape::Table(DEAD_LETTERS, "There are no dead letters."),
            Operation::ListPairing => Shape::Table(PAIRING, "Nobody is waiting or approved."),
            Operation::ListCards => Shape::Table(CARDS, "There are no cards to answer."),
            Operation::Status => Shape::Status(Vec::new()),
            _ => Shape::Sentence,
        };
        Self { shape, page: Page::new(), is_empty: true }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub(super) fn row(&mut self, json: &str) -> io::Result<()> {
        let is_first = std::mem::replace(&mut self.is_empty, false);
        match &mut self.shape {
            Shape::Json(out) => writeln!(out, "{json}"),
            Shape::Table(columns, _) => {
                table_row(&mut self.page, columns, &serde_json::from_str(json)?, is_first)
            }
            Shape::Status(accounts) => {
                serde_json::from_str(json).map(|row| accounts.push(row)).map_err(Into::into)
            }
            Shape::Sentence => self.page.line(&sentence(&serde_json::from_str(json)?)),
        }
    }

    pub(super) fn finish(mut self, succeeded: bool) -> io::Result<()> {
        let is_nothing = self.is_empty && succeeded;
        match &mut self.shape {
            Shape::Json(out) => out.flush()?,
            Shape::Table(_, nothing) if is_nothing => self.page.line(nothing)?,
            Shape::Status(_) if is_nothing => {
                self.page.line("No account has run on this store.")?
            }
            Shape::Status(accounts) => status(&mut self.page, accounts)?,
            _ => {}
        }
        self.page.flush()
    }
}

fn status(page: &mut Page, accounts: &[Value]) -> io::Result<()> {
    for (at, account) in accounts.iter().enumerate() {
        table_row(page, ACCOUNTS, account, at == 0)?;
    }
    let sections = [
        ("Dead letters (`deadletters retry ID` runs one again):", "deadLetters", DEAD_LETTERS),
        ("Paused chats:", "paused", PAUSES),
        ("Recent drops:", "recentDrops", DROPS),
    ];
    for (title, field, columns) in sections {
        let rows = accounts.iter().flat_map(|account| {
            account[field].as_array().into_iter().flatten().map(move |row| (account, row.clone()))
        });
        for (at, (account, mut row)) in rows.enumerate() {
            if at == 0 {
                page.line("")?;
                page.line(title)?;
            }
            row.as_object_mut().map(|row| row.insert("account".into(), account["account"].clone()));
            table_row(page, columns, &row, at == 0)?;
        }
    }
    Ok(())
}

fn table_row(page: &mut Page, columns: Columns, row: &Value, is_first: bool) -> io::Result<()> {
    if is_first {
        page.row(&columns.iter().map(|(heading, _)| heading).collect::<Vec<_>>())?;
    }
    page.row(&columns.iter().map(|(_, field)| cell(field, &row[field])).collect::<Vec<_>>())
}

fn cell(field: &str, value: &Value) -> String {
    let is_time =
        field.ends_with("At") || matches!(field, "at" | "since" | "until" | "lastInbound");
    match value {
        Value::Null => "-".into(),
        Value::String(text) if is_time => match text.parse::<DateTime<Utc>>() {
            Ok(time) => time.format("%Y-%m-%d %H:%M:%SZ").to_string(),
            Err(_) => text.clone(),
        },
        Value::String(text) if field == "chat" => {
            text.parse::<Address>().map_or(text.clone(), |chat| chat.to_string())
        }
        Value::String(text) => text.clone(),
        // `--json` has all of every message.
        Value::Array(texts) => {
            let text = texts.last().and_then(Value::as_str).unwrap_or("-");
            let start = clip(text, 60);
            if start == text { text.into() } else { format!("{start}…") }
        }
        other => other.to_string(),
    }
}

fn sentence(row: &Value) -> String {
    let field = |name: &str| cell(name, &row[name]);
    match (row.get("expired"), row.get("removed"), row.get("imported")) {
        (Some(expired), Some(removed), _) if expired != removed => {
            format!("Bindings that would be removed: {expired}.")
        }
        (_, Some(removed), _) => format!("Bindings removed: {removed}."),
        (_, _, Some(imported)) => format!("Records imported: {imported}."),
        _ => format!("Account {}: {} {}.", field("account"), field("done"), field("subject")),
    }
}
