//! Takes an admin request to the running host, or else to the store itself.

use std::{
    io::{self, IsTerminal},
    path::Path,
    process::ExitCode,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::BoxStream};

use super::{
    arguments::AdminCommand,
    location::Location,
    render::Printer,
    terminal::{Progress, complain, unless_closed},
};
use crate::{
    BoxError, StoreErrorKind,
    admin::{
        Admin,
        protocol::{Operation, Reply, Request, replies},
    },
    store::SledStore,
};

/// How long a store may be open with no socket: while a host starts or stops, or another command runs.
const PATIENCE: Duration = Duration::from_secs(10);
/// A command reads each page once, so a larger cache would only cost memory.
const CACHE_BYTES: u64 = 2 << 20;

pub(super) async fn run(command: AdminCommand) -> Result<ExitCode, BoxError> {
    let (store, mut request) = command.into_request();
    let is_new = !store.state.exists().await?;
    let mut spool = None;
    if let Operation::Import(path) = &mut request.operation {
        // An import reads its file twice, and a host may have another working directory.
        if !path.is_file() {
            *path = spool.insert(spooled(path)?).path().into();
        }
        *path = path.canonicalize()?;
        if is_new && let Err(error) = Admin::check_export(&path).await {
            return Ok(failed(&error.to_string()));
        }
    } else if is_new {
        return Err(format!("{} holds no wa-channel store", store.state).into());
    }
    let mut printer = Printer::new(&request.operation, store.json);
    let (mut replies, mut progress) = (reach(&store.state, request).await?, Progress::default());
    // Rows that go to the terminal are their own sign of progress.
    let mut shows_progress = true;
    let problem = loop {
        match replies.next().await {
            Some(Reply::Progress(records)) if shows_progress => progress.show(records),
            Some(Reply::Progress(_)) => {}
            Some(Reply::Row(json)) => {
                if shows_progress && printer.is_empty() && io::stdout().is_terminal() {
                    progress.wipe();
                    shows_progress = false;
                }
                if let Err(error) = printer.row(&json) {
                    return Ok(unless_closed(Err(error)).map(|()| ExitCode::SUCCESS)?);
                }
            }
            Some(Reply::Done) => break None,
            Some(Reply::Failed(problem)) => break Some(problem),
            None => break Some("the host stopped before it had answered".into()),
        }
    };
    drop(progress);
    unless_closed(printer.finish(problem.is_none()))?;
    Ok(problem.map_or(ExitCode::SUCCESS, |problem| failed(&problem)))
}

fn failed(problem: &str) -> ExitCode {
    complain(format_args!("{problem}"));
    ExitCode::FAILURE
}

fn spooled(source: &Path) -> Result<tempfile::NamedTempFile, BoxError> {
    let mut spool = tempfile::NamedTempFile::new()?;
    let copied = match source.to_str() {
        Some("-") => io::copy(&mut io::stdin(), &mut spool),
        _ => std::fs::File::open(source).and_then(|mut file| io::copy(&mut file, &mut spool)),
    };
    copied.map_err(|error| format!("{}: {error}", source.display()))?;
    Ok(spool)
}

async fn reach(state: &Location, request: Request) -> Result<BoxStream<'static, Reply>, BoxError> {
    let Location::Directory(dir) = state else {
        return Ok(replies(Admin::new(state.open().await?), request).boxed());
    };
    let start = Instant::now();
    loop {
        #[cfg(unix)]
        if let Ok(host) = crate::admin::AdminSocket::connect(dir) {
            return Ok(ask_host(host, &request).await?);
        }
        // Opening waits for the lock a little, so this loop does not spin.
        match SledStore::with_cache(dir, CACHE_BYTES) {
            Err(error) if error.kind() == StoreErrorKind::Locked && start.elapsed() < PATIENCE => {}
            opened => return Ok(replies(Admin::new(opened?), request).boxed()),
        }
    }
}

#[cfg(unix)]
async fn ask_host(
    mut host: async_io::Async<std::os::unix::net::UnixStream>,
    request: &Request,
) -> io::Result<BoxStream<'static, Reply>> {
    use futures::{AsyncBufReadExt, AsyncWriteExt, future::ready, io::BufReader};

    host.write_all((serde_json::to_string(request)? + "\n").as_bytes()).await?;
    let lines = BufReader::with_capacity(1 << 16, host).lines();
    Ok(lines.scan((), |(), line| ready(line.ok().and_then(|line| Reply::decode(&line)))).boxed())
}
