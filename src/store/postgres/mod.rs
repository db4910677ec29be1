//! The store on PostgreSQL, for a channel that runs on several machines.

mod bindings;
mod connection;
mod leases;
mod listener;
mod schema;
mod state;
mod url;
mod writer;

use std::{fmt, sync::Arc};

use self::{connection::Database, listener::Listener, writer::Writer};
use crate::StoreError;

/// Keeps state and bindings in PostgreSQL. Channels that share a database share its accounts out
/// among themselves, and take over those of one that dies. Clones share the connections.
///
/// ```no_run
/// # async fn open() -> Result<(), wa_channel::BoxError> {
/// use wa_channel::{WhatsAppChannel, store::PostgresStore};
///
/// let store = PostgresStore::connect("postgres://desk@db.example.com/desk").await?;
/// let builder = WhatsAppChannel::builder().store(store);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PostgresStore {
    database: Arc<Database>,
    writer: Writer,
    listener: Arc<Listener>,
}

impl PostgresStore {
    /// Connects, on the current tokio runtime, and creates or upgrades the `wa_*` tables.
    ///
    /// Unless the URL has an `sslmode`, any host but this machine must offer TLS. A certificate is
    /// always verified: against the file in `sslrootcert`, or else the system's roots.
    ///
    /// # Errors
    /// If the URL is malformed, the server cannot be reached, or a newer release made the tables.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let database = Arc::new(Database::open(url).await?);
        schema::migrate(&database).await?;
        let listener = Arc::new(Listener::start(Arc::clone(&database)));
        Ok(Self { writer: Writer::start(&database), listener, database })
    }

    /// Whether the database at `url` holds a store. It creates nothing.
    ///
    /// # Errors
    /// If the URL is malformed, or the server cannot be reached.
    pub async fn exists(url: &str) -> Result<bool, StoreError> {
        schema::exists(&Database::open(url).await?).await
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}
