//! A job sends a nudge, the host restarts, and a quoted reply still reaches the job's session.
//!
//! It runs on the simulated transport, so it needs no account: `cargo run --example standup`.

use wa_channel::{
    Address, BoxError, Config, Running, Turn, sim::Simulation, store::SledStore,
    whatsapp::transport::InboundMessage,
};

const CONFIG: &str = r#"{
    channels: { whatsapp: { allowFrom: ["+15550000002"], threadBindings: { enabled: true } } },
}"#;

async fn start_host(sim: &Simulation, state: &std::path::Path) -> Result<Running, BoxError> {
    // With a real transport this is `WhatsAppChannel::builder().store(..).transport(..)`.
    let channel = sim.channel(SledStore::open(state)?).config(CONFIG.parse::<Config>()?).build()?;
    let agent = async |turn: Turn| {
        let quoted = turn.message().is_some_and(|message| message.content.quote.is_some());
        let kind = if quoted { "quoted reply  " } else { "unquoted reply" };
        println!("{kind} {:?} landed in {}", turn.body(), turn.session_key());
        Ok(())
    };
    Ok(channel.start(agent).await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (sim, state) = (Simulation::new()?, tempfile::tempdir()?);
    let ana: Address = "+15550000002".parse()?;

    let host = start_host(&sim, state.path()).await?;
    let standup = host.session("session:standup".parse()?);
    let nudge = standup.send(&ana, "What did you ship?").await?.ids.remove(0);
    println!("{} sent a nudge to {ana} as {nudge}", standup.key());

    host.stop().await;
    let host = start_host(&sim, state.path()).await?;
    println!("the host restarted");

    let phone = sim.transport(&Default::default());
    for message in [
        InboundMessage::new("M1".parse()?, ana.clone(), "The parser").quoting(nudge),
        InboundMessage::new("M2".parse()?, ana, "Is it lunch yet?"),
    ] {
        phone.receive([message]);
        sim.settle().await;
    }
    host.stop().await;
    Ok(())
}
