//! Whole hosts, each in a process of its own: `cargo bench --bench system [-- NAME…]`.
//!
//! Set `TMPDIR` to the disk that you want to measure. Memory is read from `/proc`.

mod footprint;
mod host;
mod interfaces;
mod load;
mod nodes;
#[path = "../workload/mod.rs"]
mod workload;

use std::process::Command;

use wa_channel::BoxError;

type Result<T = ()> = std::result::Result<T, BoxError>;

const SCENARIOS: [&str; 7] = ["start", "latency", "replay", "webhook", "scale", "months", "nodes"];

fn main() -> Result {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    if let ["child", scenario @ ..] = &words[..] {
        return tokio::runtime::Runtime::new()?.block_on(run(scenario));
    }
    let names = if words.is_empty() { &SCENARIOS[..] } else { &words };
    names.iter().try_for_each(|name| finish(child(&[name])?))
}

async fn run(scenario: &[&str]) -> Result {
    match scenario {
        ["start"] => footprint::start(),
        ["ready", dir] => footprint::ready(dir).await,
        ["scale"] => footprint::scale(),
        ["fill", dir, chats] => footprint::fill(dir, chats.parse()?).await,
        ["serve", dir, chats] => footprint::serve(dir, chats.parse()?).await,
        ["months"] => footprint::months().await,
        ["latency"] => load::latency().await,
        ["replay"] => interfaces::replay(),
        ["webhook"] => interfaces::webhook().await,
        ["nodes"] => nodes::throughput().await,
        _ => Err(format!("the scenarios are {SCENARIOS:?}").into()),
    }
}

fn child(scenario: &[&str]) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("child").args(scenario);
    Ok(command)
}

fn finish(mut command: Command) -> Result {
    let status = command.status()?;
    if status.success() { Ok(()) } else { Err(format!("{command:?}: {status}").into()) }
}
