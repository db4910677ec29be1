//! The `wa-channel` command.
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod replay;

use std::process::ExitCode;

use clap::Parser;

/// Tools for people who run a wa-channel host.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Runs logged messages through the real channel, and says what became of each
    Replay(replay::Args),
}

fn main() -> ExitCode {
    let Command::Replay(args) = Command::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let outcome =
        runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(replay::run(args)));
    outcome.unwrap_or_else(|error| {
        replay::complain(format_args!("{error}"));
        ExitCode::from(2)
    })
}
