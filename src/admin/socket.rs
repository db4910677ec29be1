//! The Unix socket through which commands reach a host that has the store open.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io, iter,
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use async_io::Async;
use futures::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, StreamExt, io::BufReader, stream};

use super::{
    Admin,
    protocol::{Operation, Reply, Request, replies},
};
use crate::runtime::{Clock, SystemClock, within};

const MAX_CONNECTIONS: usize = 16;
/// A request holds at most one text to send, of 1 MiB before JSON's escapes.
const MAX_REQUEST_BYTES: u64 = 8 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct AdminSocket {
    listener: Async<UnixListener>,
    path: PathBuf,
    inode: u64,
}

impl AdminSocket {
    /// The caller has the store open, so any socket that is there is a dead host's.
    pub(crate) fn bind(state_dir: impl AsRef<Path>) -> io::Result<Self> {
        // The directory is what keeps others out: a socket is open to all until it is changed.
        let dir = state_dir.as_ref().join("admin");
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        fs::set_permissions(&dir, Permissions::from_mode(0o700))?;
        let path = dir.join("socket");
        drop(fs::remove_file(&path));
        let listener = by_short_path(&dir, |path| Async::<UnixListener>::bind(path))?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, inode: fs::metadata(&path)?.ino(), path })
    }

    /// Fails if no host is serving.
    #[cfg(feature = "cli")]
    pub(crate) fn connect(state_dir: &Path) -> io::Result<Async<UnixStream>> {
        Async::new(by_short_path(&state_dir.join("admin"), |path| UnixStream::connect(path))?)
    }

    /// Serves until `stop` completes, and then answers the clients that had connected by then.
    pub(crate) async fn serve(self, admin: Admin, stop: impl Future) {
        let queued = stream::once(async {
            self.unlink();
            let accept = || self.listener.get_ref().accept().ok();
            stream::iter(iter::from_fn(accept)).map(|(client, _)| Async::new(client))
        });
        let clients = self.listener.incoming().take_until(stop).chain(queued.flatten());
        let answering = clients.for_each_concurrent(MAX_CONNECTIONS, |client| async {
            match client {
                // An error here is the client's going away.
                Ok(client) => drop(answer(&admin, &client).await),
                // Such as having no file descriptors left, which trying again at once would not mend.
                Err(_) => SystemClock.sleep(Duration::from_secs(1)).await,
            }
        });
        answering.await;
    }

    fn unlink(&self) {
        // A channel that started after this one was cut off may have made a new one.
        if fs::metadata(&self.path).is_ok_and(|socket| socket.ino() == self.inode) {
            drop(fs::remove_file(&self.path));
        }
    }
}

impl Drop for AdminSocket {
    fn drop(&mut self) {
        self.unlink();
    }
}

async fn answer(admin: &Admin, mut client: &Async<UnixStream>) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::new(client.take(MAX_REQUEST_BYTES)), String::new());
    let read = within(&SystemClock, REQUEST_TIMEOUT, reader.read_line(&mut line)).await;
    read.ok_or(io::ErrorKind::TimedOut)??;
    let Ok(request) = serde_json::from_str::<Request>(&line) else {
        let problem = "the running host does not know this request; it may be another release";
        return client.write_all(Reply::Failed(problem.into()).encode().as_bytes()).await;
    };
    // An import that stopped with its client would leave the accounts stopped.
    let must_finish = matches!(request.operation, Operation::Import(_));
    let mut replies = pin!(replies(admin.clone(), request).ready_chunks(256));
    while let Some(replies) = replies.next().await {
        let text: String = replies.iter().map(Reply::encode).collect();
        match client.write_all(text.as_bytes()).await {
            Err(error) if !must_finish => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// A socket's path may have only about 100 bytes. On Linux an open directory has a short name.
fn by_short_path<T>(dir: &Path, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = dir.join("socket");
    if cfg!(target_os = "linux") && path.as_os_str().len() > 100 {
        let dir = File::open(dir)?;
        return open(Path::new(&format!(
            "/proc/self/fd/{}/socket",
            std::os::fd::AsRawFd::as_raw_fd(&dir)
        )));
    }
    open(&path)
}
