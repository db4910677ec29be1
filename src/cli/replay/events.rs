//! The line that each of the channel's events prints.

use crate::{
    AccountId, Address, AgentId, Hooks, MessageId, SendError, SessionKey, Turn,
    channel::TurnKind,
    hooks::{
        CommandTaken, Deleted, Dropped, Edited, HookContext, MessageSent, Note, NoteCode, Reacted,
        Relayed, StatusChanged, Voted, Watched,
    },
    message::MediaKind,
    routing::MatchedBy,
    sim::WireEvent,
    whatsapp::transport::{Outgoing, Payload, Receipt, Signal},
};
use serde::Serialize;
use serde_json::json;

use super::output::{Line, Output};

fn line<'a>(event: &'a str, account: &'a AccountId, id: Option<&'a MessageId>) -> Line<'a> {
    Line { event, id: id.map(MessageId::as_str), account: account.as_str() }
}

fn name(address: Option<&Address>) -> String {
    address.map_or_else(|| "-".into(), Address::to_string)
}

pub(super) fn hooks(output: &Output) -> Hooks {
    let hooks = Hooks::new();
    fn on<E: Watched>(hooks: &Hooks, output: &Output, print: fn(&Output, &E)) {
        let output = output.clone();
        hooks.watch(async move |event: &E| {
            print(&output, event);
            Ok(())
        });
    }
    on(&hooks, output, dropped);
    on(&hooks, output, note);
    on(&hooks, output, |output, Relayed { context, id, .. }| {
        let (sender, fields) =
            (name(context.sender.as_ref()), json!({ "sessionKey": context.session }));
        output.print(line("relayed", &context.account, Some(id)), fields, format_args!("{sender}"));
    });
    on(&hooks, output, |output, CommandTaken { context, id, command, .. }| {
        let fields = json!({ "command": command });
        output.print(
            line("command", &context.account, Some(id)),
            fields,
            format_args!("{command}"),
        );
    });
    on(&hooks, output, |output, event: &MessageSent| {
        if let Err(error) = &event.result {
            not_sent(output, &event.context, error);
        }
    });
    on(&hooks, output, |output, Reacted { context, id, target, emoji, .. }| {
        about(output, "reaction", context, [id, target], json!({ "emoji": emoji }), emoji);
    });
    on(&hooks, output, |output, Edited { context, id, target, body, .. }| {
        about(output, "edit", context, [id, target], json!({ "body": body }), body);
    });
    on(&hooks, output, |output, Deleted { context, id, target, .. }| {
        about(output, "delete", context, [id, target], json!({}), "");
    });
    on(&hooks, output, |output, Voted { context, id, target, options, .. }| {
        let picked = options.as_deref().unwrap_or_default().join(", ");
        about(output, "vote", context, [id, target], json!({ "options": options }), &picked);
    });
    on(&hooks, output, |output, StatusChanged { context, id, status, .. }| {
        let fields = json!({ "status": status, "sessionKey": context.session });
        output.print(line("status", &context.account, Some(id)), fields, format_args!("{status}"));
    });
    hooks
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TurnFields<'a> {
    kind: TurnKind,
    chat: Option<&'a Address>,
    sender: String,
    agent_id: &'a AgentId,
    session_key: &'a SessionKey,
    matched_by: MatchedBy,
    body: &'a str,
    media: Option<MediaKind>,
    quoted_id: Option<&'a MessageId>,
    mentions: Vec<&'a Address>,
    timestamp: Option<i64>,
    history: Vec<std::borrow::Cow<'a, str>>,
    /// What the owner typed in the chat while it was paused.
    owner_said: Vec<std::borrow::Cow<'a, str>>,
    attempt: u32,
}

pub(super) fn turn(output: &Output, turn: &Turn) {
    let (context, message, body) = (turn.context(), turn.message(), turn.body());
    let contents = || turn.messages().iter().map(|message| &message.content);
    let earlier = |by_owner: bool| {
        let messages =
            turn.history().iter().filter(|m| (m.from_me && !m.sender.is(&m.chat)) == by_owner);
        messages.map(|message| message.body()).collect()
    };
    let fields = TurnFields {
        kind: turn.kind(),
        chat: context.chat.as_ref(),
        sender: name(context.sender.as_ref()),
        agent_id: turn.agent_id(),
        session_key: turn.session_key(),
        matched_by: turn.matched_by(),
        body: &body,
        media: contents().find_map(|content| Some(content.media.as_ref()?.kind)),
        quoted_id: contents().find_map(|content| Some(&content.quote.as_ref()?.id)),
        mentions: contents().flat_map(|content| &content.mentions).collect(),
        timestamp: message.map(|message| message.timestamp.timestamp()),
        history: earlier(false),
        owner_said: earlier(true),
        attempt: turn.attempt(),
    };
    output.print(
        line("turn", turn.account(), message.map(|message| &message.id)),
        &fields,
        format_args!("{} -> {} ({}): {body}", fields.sender, fields.session_key, fields.matched_by),
    );
}

pub(super) fn dropped(output: &Output, Dropped { context, id, reason, detail, .. }: &Dropped) {
    let from = name(context.sender.as_ref().or(context.chat.as_ref()));
    let more = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
    output.print(
        line("dropped", &context.account, Some(id)),
        json!({ "reason": reason, "detail": detail, "chat": context.chat }),
        format_args!("{reason}: {from}{more}"),
    );
}

pub(super) fn not_sent(output: &Output, context: &HookContext, error: &SendError) {
    let event = if error.refusal().is_some() { "refused" } else { "failed" };
    let fields =
        json!({ "reason": error.refusal(), "detail": error.to_string(), "chat": context.chat });
    output.print(line(event, &context.account, None), fields, format_args!("{error}"));
}

pub(super) fn wire(output: &Output, account: &AccountId, event: &WireEvent) {
    #[derive(Serialize)]
    struct Nothing {}
    match event {
        WireEvent::Sent(message) => sent(output, account, message),
        WireEvent::Acked(id) => {
            output.print(line("acked", account, Some(id)), Nothing {}, format_args!(""))
        }
        WireEvent::Signal(Signal::Read { message, .. }) => {
            output.print(line("read", account, Some(&message.id)), Nothing {}, format_args!(""));
        }
        _ => {}
    }
}

fn sent(output: &Output, account: &AccountId, message: &Outgoing) {
    let quoted = message.quote.as_ref().map(|quote| &quote.id);
    let (kind, target) = match &message.payload {
        Payload::Reaction { target, .. } => ("reaction", Some(&target.id)),
        Payload::Media(_) => ("media", quoted),
        Payload::Poll(_) => ("poll", quoted),
        _ => ("text", quoted),
    };
    let (chat, text) = (&message.chat, message.payload.text());
    output.print(
        line("sent", account, message.id.as_ref()),
        json!({ "chat": chat, "kind": kind, "text": text, "targetId": target, "quotedId": quoted }),
        format_args!("{kind} to {chat}: {text}"),
    );
}

pub(super) fn foreign_status(
    output: &Output,
    account: &AccountId,
    Receipt { id, status, .. }: &Receipt,
) {
    let summary = format_args!("{status}, of a message that this replay did not send");
    output.print(line("status", account, Some(id)), json!({ "status": status }), summary);
}

pub(super) fn ignored(output: &Output, account: &AccountId, field: &str) {
    let fields = json!({ "code": "webhook.ignored", "detail": field });
    output.print(line("note", account, None), fields, format_args!("webhook.ignored: {field}"));
}

fn note(output: &Output, Note { context, code, detail, .. }: &Note) {
    if *code == NoteCode::StoreFailed {
        output.fail(detail);
    }
    let fields = json!({ "code": code, "detail": detail });
    output.print(line("note", &context.account, None), fields, format_args!("{code}: {detail}"));
}

/// An event about another message.
fn about(
    output: &Output,
    event: &str,
    context: &HookContext,
    [id, target]: [&MessageId; 2],
    mut fields: serde_json::Value,
    text: &str,
) {
    fields["targetId"] = json!(target);
    let sender = name(context.sender.as_ref());
    output.print(
        line(event, &context.account, Some(id)),
        fields,
        format_args!("{sender} on {target} {text}"),
    );
}
