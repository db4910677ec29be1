//! The `wa-channel` command.

use std::process::ExitCode;

use clap::Parser;
use wa_channel::cli::Command;

/// Tools for people who run a wa-channel host
#[derive(Parser)]
#[command(name = "wa-channel", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> std::io::Result<ExitCode> {
    let command = Cli::parse().command;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(command.run()))
}
