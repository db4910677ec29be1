//! One client, from `connect` until the channel drops the connection or the account has to stop.
//! The client reconnects by itself, so a run spans many sockets.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use whatsapp_rust::{
    Client, pair_code::PairCodeOptions, store::SqliteStore,
    wacore::iq::devices::RemoveCompanionDeviceSpec,
};

use super::{
    Linking,
    credentials::{Credentials, Opened},
    erasure,
    errors::{self, not_connected},
    inbound::{Events, Reader},
    link::Link,
    listener::Listener,
    names,
    polls::Polls,
    presence,
    tasks::Tasks,
    timers::Timers,
};
use crate::{
    Address, TransportError, TransportErrorKind,
    hooks::LinkState,
    runtime::unless,
    whatsapp::{
        SocketLock,
        transport::{Connection, TransportEvent},
    },
};

const QUEUE_LENGTH: usize = 64;
const SAVE_INTERVAL: Duration = Duration::from_secs(30);
/// The client's loop does not notice a disconnect while it is opening a socket.
const LOOP_EXIT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Run {
    pub(super) client: Arc<Client>,
    pub(super) link: Arc<Link>,
    pub(super) polls: Polls,
    pub(super) timers: Arc<Timers>,
    credentials: Credentials,
    database: SqliteStore,
    tasks: Tasks,
    events: Events,
    finished: CancellationToken,
}

impl Run {
    pub(super) async fn start(
        linking: &Linking,
        credentials: &Credentials,
    ) -> Result<(Arc<Self>, Connection), TransportError> {
        if tokio::runtime::Handle::try_current().is_err() {
            return Err(errors::permanent("a linked device needs a tokio runtime"));
        }
        let Opened { keys, database, lock } = credentials.open().await?;
        let timers = Arc::new(Timers::open(database.clone()).await?);
        let (link, tasks) = (Arc::new(Link::new()), Tasks::default());
        let tasks_guard = tasks.guard();
        let (events, mut batches) = mpsc::channel(QUEUE_LENGTH);
        let polls = Polls::new(credentials.polls_dir());
        let reader =
            Reader { events: events.clone(), polls: polls.clone(), timers: Arc::clone(&timers) };
        let builder = Client::builder()
            .with_runtime(tasks.clone())
            .with_persistence_manager(Arc::new(keys))
            .with_background_saver_interval(SAVE_INTERVAL)
            .with_skip_history_sync(true)
            .with_inbound_durability_hook(reader.clone());
        let built = linking.network.attach(builder, Arc::clone(&link)).build().await;
        let client = built.map_err(errors::permanent)?.into_client();

        let (listener, notices) =
            Listener::new(Arc::clone(&link), Arc::clone(&timers), linking.phone.is_some());
        client.subscribe_handler(Arc::clone(&listener) as _).detach();
        tasks.start(reader.forward(Arc::clone(&client), Arc::clone(&listener), notices));
        tasks.start(presence::stay_offline(Arc::clone(&client)));
        let (erased, told) = (database.clone(), Arc::clone(&listener));
        tasks.start(async move { erasure::keep_log_empty(&erased, &told.rows_deleted).await });
        if let Some(phone) = linking.phone.clone() {
            tasks.start(request_phone_codes(Arc::clone(&client), listener, phone));
        }

        let batches = stream::poll_fn(move |context| batches.poll_recv(context));
        let mut connection = Connection::new(batches.flat_map(stream::iter)).still_connecting();
        connection.me = names::me(&client);
        let (credentials, finished) = (credentials.clone(), CancellationToken::new());
        let run = Arc::new(Self {
            client,
            link,
            polls,
            timers,
            credentials,
            database,
            tasks,
            events,
            finished,
        });
        run.tasks.start(Arc::clone(&run).report(run.link.watch()));
        let driving = Arc::clone(&run).drive(lock);
        tokio::spawn(async move {
            let _tasks_guard = tasks_guard;
            driving.await;
        });
        Ok((run, connection))
    }

    pub(super) fn check_ready(&self) -> Result<(), TransportError> {
        match self.link.state() {
            LinkState::Connected if self.client.is_logged_in() => Ok(()),
            // What is permanent for the link says nothing against a message.
            LinkState::Stopped(Some(cause)) if cause.kind != TransportErrorKind::Permanent => {
                Err(cause)
            }
            _ => Err(not_connected()),
        }
    }

    /// The client's own `logout` reports success whatever the server says.
    pub(super) async fn remove_device(&self) -> Result<(), TransportError> {
        let me = self.client.pn().ok_or_else(not_connected)?;
        match self.client.execute(RemoveCompanionDeviceSpec::new(&me)).await {
            Ok(()) => self.link.fail(errors::unlinked()),
            // The server may end the stream instead of answering.
            Err(_) if matches!(self.link.state(), LinkState::Stopped(_)) => {}
            Err(error) => return Err(errors::of_query(&error)),
        }
        Ok(())
    }

    /// Returns once the client has written all that it will.
    pub(super) async fn stop(&self) {
        self.link.set(LinkState::Stopped(None));
        self.finished.cancelled().await;
    }

    async fn drive(self: Arc<Self>, lock: SocketLock) {
        let finished = self.finished.clone().drop_guard();
        let (client, link) = (Arc::clone(&self.client), Arc::clone(&self.link));
        let client_loop = self.tasks.start(async move {
            client.run().await;
            link.fail(errors::retryable("the client stopped"));
        });
        let stopped = self.link.until(|state| matches!(state, LinkState::Stopped(_)));
        unless(self.events.closed(), stopped).await;
        self.link.set(LinkState::Stopped(None));
        let cause = self.wind_down(client_loop).await;
        drop((lock, finished));
        drop(self.events.send(vec![Err(cause)]).await);
    }

    /// Returns why the run ended.
    async fn wind_down(&self, client_loop: JoinHandle<Option<()>>) -> TransportError {
        self.client.disconnect().await;
        drop(timeout(LOOP_EXIT_TIMEOUT, client_loop).await);
        self.tasks.end().await;
        // The saver may have been cut off between marking the device clean and writing it.
        let keys = self.client.persistence_manager();
        keys.modify_device(|_| ()).await;
        if keys.flush().await.is_err() {
            tracing::warn!("a linked device could not save its credentials");
        }
        erasure::empty_log(&self.database).await;
        let LinkState::Stopped(Some(cause)) = self.link.state() else { return not_connected() };
        // These keys will never log in again, and would keep the next start from linking.
        if cause.kind == TransportErrorKind::LoggedOut
            && let Err(error) = self.credentials.delete().await
        {
            return errors::permanent(format!("cannot delete the unlinked credentials: {error}"));
        }
        cause
    }

    async fn report(self: Arc<Self>, mut states: watch::Receiver<LinkState>) {
        while states.changed().await.is_ok() {
            let state = states.borrow_and_update().clone();
            match state {
                // `drive` reports it, once the credentials are settled.
                LinkState::Stopped(_) => return,
                LinkState::Connected => presence::go_offline(&self.client).await,
                _ => {}
            }
            let me = names::me(&self.client).map(TransportEvent::LinkedAs);
            let events = me.into_iter().chain([TransportEvent::Link(state)]);
            drop(self.events.send(events.map(Ok).collect()).await);
        }
    }
}

async fn request_phone_codes(client: Arc<Client>, listener: Arc<Listener>, phone: Address) {
    loop {
        listener.wants_phone_code.notified().await;
        client.cancel_pair_code().await;
        let options = PairCodeOptions { phone_number: phone.user().into(), ..Default::default() };
        // The code, or the failure, comes as an event too.
        drop(client.pair_with_code(options).await);
    }
}
