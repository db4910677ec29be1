//! `wa-channel replay`: the real channel, on a simulated transport and clock, with a stand-in agent.

mod events;
mod output;
mod stage;
mod steps;
mod values;

use std::{fs::File, io::Read, path::PathBuf, pin::Pin, process::ExitCode, sync::Arc};

use chrono::{DateTime, Utc};
use futures::{FutureExt, StreamExt};

use self::{output::Output, stage::Stage, steps::Input};
use super::{
    location::{Location, Store},
    terminal::complain,
};
use crate::{AccountId, Address, BoxError, Config, store::MemoryStore};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The OpenClaw-style JSON5 config
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The account that the input is on [default: the config's default account]
    #[arg(long, value_name = "ID")]
    account: Option<AccountId>,
    /// The linked phone number; give it again for its LID
    #[arg(long = "self", value_name = "ADDRESS", value_parser = Address::parse_international)]
    me: Vec<Address>,
    /// Keep state in this directory, or at this postgres:// URL, instead of in memory
    #[arg(long, value_name = "DIR")]
    state: Option<Location>,
    /// Where the clock starts [default: the first value's timestamp, else now]
    #[arg(long, value_name = "RFC3339")]
    start: Option<DateTime<Utc>>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Baileys messages and steps, as JSON values [default: standard input]
    input: Option<PathBuf>,
}

pub(super) async fn run(args: Args) -> Result<ExitCode, BoxError> {
    let config = Config::from_path(&args.config)?;
    config.warnings().iter().for_each(|warning| complain(format_args!("warning: {warning}")));
    let me = steps::own_names(&args.me).map_err(|problem| format!("--self: {problem}"))?;
    let source: Box<dyn Read + Send> =
        match args.input.as_ref().filter(|path| path.as_os_str() != "-") {
            Some(path) => {
                Box::new(File::open(path).map_err(|e| format!("{}: {e}", path.display()))?)
            }
            None => Box::new(std::io::stdin()),
        };
    match &args.state {
        Some(state) => replay(&args, config, me, source, state.open().await?).await,
        None => replay(&args, config, me, source, Arc::new(MemoryStore::new())).await,
    }
}

async fn replay(
    args: &Args,
    config: Config,
    me: Option<crate::Peer>,
    source: Box<dyn Read + Send>,
    store: Arc<dyn Store>,
) -> Result<ExitCode, BoxError> {
    let mut inputs = steps::read_in_background(source).peekable();
    let start = match args.start {
        Some(start) => start,
        None => {
            #[cfg(unix)]
            serve_until(&store, Pin::new(&mut inputs).peek()).await;
            let first = Pin::new(&mut inputs).peek().await;
            first.and_then(|(_, input)| input.times().next()).unwrap_or_else(Utc::now)
        }
    };
    let account = args.account.clone().unwrap_or_else(|| config.default_account().clone());
    let mut stage = Stage::open(config, store, start, args.json, account, me).await?;
    let output: Output = stage.output();
    let mut all_read = true;
    while !output.has_failed() {
        // What is ready costs no flush. Before any wait, all that has happened is written out.
        let next = match inputs.next().now_or_never() {
            Some(next) => next,
            None => {
                output.flush();
                inputs.next().await
            }
        };
        let Some((line, Input { messages, events, ignored, step, problems })) = next else { break };
        for problem in problems {
            output.flush();
            complain(format_args!("line {line}: {problem}"));
            all_read = false;
        }
        stage.report(events, &ignored).await;
        stage.receive(messages).await;
        if let Some(step) = step {
            stage.take(step).await?;
        }
    }
    stage.close().await;
    output.flush();
    if let Some(failure) = output.failure() {
        complain(format_args!("{failure}"));
        all_read = false;
    }
    Ok(if all_read { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Serves the admin commands while the channel waits to learn its starting time. Those under way
/// finish first, since they act as on a store that no channel is running on.
#[cfg(unix)]
async fn serve_until(store: &Arc<dyn Store>, first_input: impl Future) {
    use crate::admin::{Admin, AdminSocket};

    if let Some(Ok(socket)) = store.directory().map(AdminSocket::bind) {
        socket.serve(Admin::new(Arc::clone(store)), first_input).await;
    }
}
