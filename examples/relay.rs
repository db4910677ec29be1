//! Play both a stranger and the owner of a number that has the relay on.
//!
//! It runs on the simulated transport, so it needs no account: `cargo run --example relay`.

use std::io::{self, IsTerminal, Write};

use wa_channel::{
    Address, BoxError, MessageId, Turn,
    channel::TurnKind,
    message::{Content, Quote},
    sim::Simulation,
    store::MemoryStore,
    whatsapp::transport::{Inbound, InboundMessage},
};

const OWNER: &str = "+15550000001";
const STRANGER: &str = "+15550000004";

const HELP: &str = "\
s <text>   the stranger writes
o <text>   the owner replies to the newest card: /send, /send <text>, /skip or an instruction
y, n       the owner reacts to that card with 👍 or 👎
p <text>   the owner answers the stranger from the phone
q          quit";

/// Stands in for a model, which would be given `turn.prompt()`.
async fn agent(turn: Turn) -> Result<(), BoxError> {
    let from_owner = turn.message().is_some_and(|message| message.from_owner);
    let reply = match turn.kind() {
        TurnKind::Relay if from_owner => format!("A new draft, made to be: {}", turn.body()),
        TurnKind::Relay => "Thanks for writing. I will get back to you today.".into(),
        _ => "That quoted no card, so it was an ordinary turn. Start with: s hello".into(),
    };
    turn.reply(reply).await?;
    Ok(())
}

/// The message that a line of input stands for.
fn message(
    line: &str,
    id: MessageId,
    card: Option<&MessageId>,
) -> Result<Option<InboundMessage>, BoxError> {
    let (command, text) = line.split_once(' ').unwrap_or((line, ""));
    let chat = if matches!(command, "s" | "p") { STRANGER } else { OWNER };
    let mut content = Content::from(text);
    content.quote = card.filter(|_| command == "o").cloned().map(Quote::new);
    let mut message = InboundMessage::new(id, chat.parse()?, content);
    message.from_me = command == "p";
    match (command, card) {
        ("s" | "o" | "p", _) if !text.is_empty() => {}
        ("y" | "n", Some(card)) => {
            let emoji = if command == "y" { "👍" } else { "👎" };
            message.payload = Inbound::Reaction { target: card.clone(), emoji: emoji.into() };
        }
        _ => return Ok(None),
    }
    Ok(Some(message))
}

/// A sender's control characters must not reach the terminal.
fn printable(line: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    line.chars().map(escape).collect()
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // With no takeover, the stranger can write again right after an answer from the phone.
    let whatsapp =
        format!(r#"owners: ["{OWNER}"], relay: {{ enabled: true }}, takeoverMinutes: 0"#);
    let config = format!("{{ channels: {{ whatsapp: {{ {whatsapp} }} }} }}").parse()?;
    let sim = Simulation::new()?;
    let host = sim.channel(MemoryStore::new()).config(config).build()?.start(agent).await?;
    let (phone, owner) = (sim.transport(&Default::default()), OWNER.parse::<Address>()?);

    let (mut out, mut card, mut shown) = (io::stdout(), None, 0);
    writeln!(out, "{HELP}")?;
    for number in 1.. {
        write!(out, "\nyou: ")?;
        out.flush()?;
        let Some(line) = io::stdin().lines().next().transpose()? else { break };
        if !io::stdin().is_terminal() {
            writeln!(out, "{}", printable(&line))?;
        }
        match message(line.trim(), format!("M{number}").parse()?, card.as_ref())? {
            Some(message) => phone.receive([message]),
            None if line.trim() == "q" => break,
            None => {
                writeln!(out, "{HELP}")?;
                continue;
            }
        }
        sim.settle().await;

        let sent = phone.sent().split_off(shown);
        shown += sent.len();
        if sent.is_empty() {
            let pending = host.admin().relay_cards(&Default::default()).await?.len();
            writeln!(out, "Nothing is sent. Cards open or held back by the limit: {pending}")?;
        }
        for message in sent {
            let (text, is_for_owner) = (message.payload.text(), message.chat == owner);
            writeln!(out, "The {} gets:", if is_for_owner { "owner" } else { "stranger" })?;
            text.lines().try_for_each(|line| writeln!(out, "  | {}", printable(line)))?;
            if is_for_owner && text.starts_with(&format!("*{STRANGER} wrote:*")) {
                card = message.id;
            }
        }
    }
    host.stop().await;
    Ok(())
}
