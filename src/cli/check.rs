//! `wa-channel check`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use serde_json::json;

use super::{
    explain::{Explanation, explain},
    terminal::{Page, complain, unless_closed},
};
use crate::{BoxError, Config};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The OpenClaw-style JSON5 config
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode, BoxError> {
    let config = Config::from_path(&args.config);
    if args.json {
        let mut report = json!(config.as_ref().map(explain).unwrap_or_default());
        report["valid"] = config.is_ok().into();
        report["errors"] = config.as_ref().err().iter().map(ToString::to_string).collect();
        report["warnings"] = config.as_ref().map(Config::warnings).unwrap_or_default().into();
        unless_closed(writeln!(io::stdout(), "{report}"))?;
    }
    let config = config?;
    if !args.json {
        config.warnings().iter().for_each(|warning| complain(format_args!("warning: {warning}")));
        unless_closed(print(&explain(&config)))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(explanation: &Explanation) -> io::Result<()> {
    let mut page = Page::new();
    page.line("The config is valid.")?;
    explanation.rules.iter().try_for_each(|rule| page.line(rule))?;
    page.line("")?;
    if !explanation.reach.is_empty() {
        page.row(&["ACCOUNT", "WHO", "AGENT", "SESSION"])?;
        for reach in &explanation.reach {
            page.row(&[
                reach.account.as_str(),
                &reach.who,
                reach.agent_id.as_str(),
                &reach.session_key,
            ])?;
        }
        page.line("")?;
    }
    for shared in &explanation.shared_sessions {
        page.line(&format!("{} is shared by: {}.", shared.session_key, shared.who.join(", ")))?;
    }
    if explanation.shared_sessions.is_empty() {
        page.line("No two chats share a session.")?;
    }
    page.flush()
}
