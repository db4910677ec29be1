//! The pool, and errors.

use std::fmt;

use bytes::BytesMut;
use deadpool_postgres::{Client, Hook, HookError, Manager, Pool, Runtime};
use tokio::runtime::Handle;
use tokio_postgres::{
    Config, Row,
    config::SslMode,
    types::{IsNull, ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::{self, TIMEOUT};
use crate::{BoxError, StoreError, StoreErrorKind};

const POOL_SIZE: usize = 16;
/// What every statement relies on, whatever the server, the database or the role is set to.
const SESSION: &str = "SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Database {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    pool: Pool,
    /// Heartbeats have a connection of their own, so that load cannot cost a node its leases.
    reserved: Pool,
    pub(super) runtime: Handle,
}

impl Database {
    pub(super) async fn open(url: &str) -> Result<Self, StoreError> {
        let runtime = Handle::try_current().map_err(failed)?;
        let (config, root_file) =
            url::parse(url).map_err(|error| failed(format!("the database URL: {error}")))?;
        let wants_tls = config.get_ssl_mode() != SslMode::Disable;
        let tls =
            blocking::unblock(move || url::tls(wants_tls, root_file)).await.map_err(failed)?;
        // The hosts are tried in turn, and each that is silent takes its whole time.
        let hosts = config.get_hosts().len().max(config.get_hostaddrs().len());
        let create_timeout = TIMEOUT.saturating_mul(hosts.try_into().unwrap_or(u32::MAX));
        let pool = |size| {
            let pool =
                Pool::builder(Manager::new(config.clone(), tls.clone())).runtime(Runtime::Tokio1);
            pool.max_size(size)
                .wait_timeout(Some(TIMEOUT))
                .create_timeout(Some(create_timeout))
                .post_create(Hook::async_fn(|client, _| {
                    Box::pin(async {
                        client.batch_execute(SESSION).await.map_err(HookError::Backend)
                    })
                }))
                .build()
                .map_err(failed)
        };
        Ok(Self { pool: pool(POOL_SIZE)?, reserved: pool(1)?, runtime, config, tls })
    }

    /// Every call is one statement in a transaction of its own, so a node that freezes holds no lock.
    pub(super) async fn query(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Vec<Row>, StoreError> {
        query(self.pool.get().await.map_err(failed)?, sql, params).await
    }

    pub(super) async fn query_urgently(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Vec<Row>, StoreError> {
        // Connecting can outlast a heartbeat, so it goes on for the next one.
        let reserved = self.reserved.clone();
        let client = self.runtime.spawn(async move { reserved.get().await });
        query(client.await.map_err(failed)?.map_err(failed)?, sql, params).await
    }

    /// Runs several statements as one message, and so as one transaction.
    pub(super) async fn script(&self, sql: &str) -> Result<(), StoreError> {
        self.pool.get().await.map_err(failed)?.batch_execute(sql).await.map_err(failed)
    }
}

async fn query(client: Client, sql: &str, params: Params<'_>) -> Result<Vec<Row>, StoreError> {
    let unlogged: Vec<_> = params.iter().copied().map(Unlogged).collect();
    let params: Vec<_> = unlogged.iter().map(|param| param as &(dyn ToSql + Sync)).collect();
    let statement = client.prepare_cached(sql).await.map_err(failed)?;
    loop {
        match client.query(&statement, &params).await {
            // The server has rolled it back, and let the other side through.
            Err(error)
                if error.code()
                    == Some(&tokio_postgres::error::SqlState::T_R_DEADLOCK_DETECTED) => {}
            rows => return rows.map_err(failed),
        }
    }
}

/// tokio-postgres logs each parameter, and ours hold phone numbers and messages.
struct Unlogged<'a>(&'a (dyn ToSql + Sync));

impl fmt::Debug for Unlogged<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}

impl ToSql for Unlogged<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        self.0.to_sql_checked(kind, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    tokio_postgres::types::to_sql_checked!();
}

/// The value of a column.
pub(super) fn column<'a, T>(row: &'a Row, index: usize) -> Result<T, StoreError>
where
    T: tokio_postgres::types::FromSql<'a>,
{
    row.try_get(index).map_err(damaged)
}

pub(super) fn failed(error: impl Into<BoxError>) -> StoreError {
    StoreError::new(StoreErrorKind::Io, explain(&*error.into()))
}

pub(super) fn damaged(error: impl Into<BoxError>) -> StoreError {
    StoreError::new(StoreErrorKind::Damaged, explain(&*error.into()))
}

/// tokio-postgres says only "db error" until it is asked for the source.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
