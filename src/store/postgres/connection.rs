//! The pool, TLS, and errors.

use std::{sync::Arc, time::Duration};

use deadpool_postgres::{Manager, Pool, Runtime};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres::{
    Config, Row,
    config::{Host, SslMode},
    types::ToSql,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{BoxError, StoreError, StoreErrorKind};

const POOL_SIZE: usize = 16;
/// For connecting, for a place in the pool, and for a server that has gone silent.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Database {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    pool: Pool,
    /// Heartbeats have a connection of their own, so that load cannot cost a node its leases.
    reserved: Pool,
}

impl Database {
    pub(super) async fn open(url: &str) -> Result<Self, StoreError> {
        tokio::runtime::Handle::try_current().map_err(failed)?;
        let (config, root_file) =
            parse(url).map_err(|error| failed(format!("the database URL: {error}")))?;
        let wants_tls = config.get_ssl_mode() != SslMode::Disable;
        let tls = blocking::unblock(move || tls(wants_tls, root_file)).await.map_err(failed)?;
        let pool = |size| {
            let pool =
                Pool::builder(Manager::new(config.clone(), tls.clone())).runtime(Runtime::Tokio1);
            pool.max_size(size)
                .wait_timeout(Some(TIMEOUT))
                .create_timeout(Some(TIMEOUT))
                .build()
                .map_err(failed)
        };
        Ok(Self { pool: pool(POOL_SIZE)?, reserved: pool(1)?, config, tls })
    }

    /// Every call is one statement in a transaction of its own, so a node that freezes holds no lock.
    pub(super) async fn query(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Vec<Row>, StoreError> {
        query(&self.pool, sql, params).await
    }

    pub(super) async fn query_urgently(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Vec<Row>, StoreError> {
        query(&self.reserved, sql, params).await
    }

    /// Runs several statements as one message, and so as one transaction.
    pub(super) async fn script(&self, sql: &str) -> Result<(), StoreError> {
        self.pool.get().await.map_err(failed)?.batch_execute(sql).await.map_err(failed)
    }
}

async fn query(pool: &Pool, sql: &str, params: Params<'_>) -> Result<Vec<Row>, StoreError> {
    let client = pool.get().await.map_err(failed)?;
    let statement = client.prepare_cached(sql).await.map_err(failed)?;
    loop {
        match client.query(&statement, params).await {
            // The server has rolled it back, and let the other side through.
            Err(error)
                if error.code()
                    == Some(&tokio_postgres::error::SqlState::T_R_DEADLOCK_DETECTED) => {}
            rows => return rows.map_err(failed),
        }
    }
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

/// Takes out the two TLS parameters of libpq that tokio-postgres does not know.
fn parse(url: &str) -> Result<(Config, Option<String>), BoxError> {
    // tokio-postgres would read anything else as keywords, and quote it in the error.
    if !(url.starts_with("postgres://") || url.starts_with("postgresql://")) {
        return Err("it must start with postgres://".into());
    }
    let (base, query) = url.rsplit_once('?').unwrap_or((url, ""));
    let (mut kept, mut root_file, mut mode) = (Vec::new(), None, None);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            Some(("sslrootcert", path)) => {
                root_file =
                    Some(percent_encoding::percent_decode_str(path).decode_utf8()?.into_owned());
            }
            Some(("sslmode", "require" | "verify-ca" | "verify-full")) => {
                mode = Some(SslMode::Require)
            }
            Some(("sslmode", "disable")) => mode = Some(SslMode::Disable),
            Some(("sslmode", _)) => {
                return Err("sslmode must be disable, require or verify-full".into());
            }
            _ => kept.push(pair),
        }
    }
    let mut config: Config = format!("{base}?{}", kept.join("&")).parse()?;
    let is_local = config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(std::net::IpAddr::is_loopback);
    let default = if is_local && root_file.is_none() { SslMode::Disable } else { SslMode::Require };
    config.ssl_mode(mode.unwrap_or(default)).keepalives_idle(TIMEOUT).keepalives_interval(TIMEOUT);
    config.tcp_user_timeout(TIMEOUT * 3).connect_timeout(TIMEOUT);
    if config.get_application_name().is_none() {
        config.application_name("wa-channel");
    }
    Ok((config, root_file.filter(|file| file != "system")))
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

fn tls(is_wanted: bool, root_file: Option<String>) -> Result<MakeRustlsConnect, BoxError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match root_file {
        _ if !is_wanted => Vec::new(),
        Some(file) => {
            let certificates = CertificateDer::pem_file_iter(&file).and_then(Iterator::collect);
            certificates.map_err(|error| format!("{file}: {error}"))?
        }
        None => rustls_native_certs::load_native_certs().certs,
    });
    // Named, because with two providers in one program rustls would panic rather than choose.
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(MakeRustlsConnect::new(config.with_root_certificates(roots).with_no_client_auth()))
}
