//! The `wa-channel` subcommands, for a host to mount in its own clap CLI.
//!
//! ```no_run
//! use clap::Parser;
//!
//! #[derive(Parser)]
//! enum MyHost {
//!     Serve,
//!     #[command(flatten)]
//!     WhatsApp(wa_channel::cli::Command),
//! }
//!
//! #[tokio::main]
//! async fn main() -> std::process::ExitCode {
//!     match MyHost::parse() {
//!         MyHost::Serve => std::process::ExitCode::SUCCESS,
//!         MyHost::WhatsApp(command) => command.run().await,
//!     }
//! }
//! ```

mod arguments;
mod check;
mod explain;
mod location;
mod reach;
mod render;
mod replay;
mod terminal;

use std::process::ExitCode;

pub use arguments::Command;

use self::{arguments::Subcommand, terminal::complain};

/// The exit code for a bad config, state directory or command line.
const MISUSE: u8 = 2;

impl Command {
    /// Runs the command on the current tokio runtime. It prints, and blocks while it does.
    pub async fn run(self) -> ExitCode {
        let outcome = match self.0 {
            Subcommand::Replay(args) => replay::run(args).await,
            Subcommand::Check(args) => check::run(&args),
            Subcommand::Admin(command) => reach::run(command).await,
        };
        outcome.unwrap_or_else(|error| {
            complain(format_args!("{error}"));
            ExitCode::from(MISUSE)
        })
    }
}
