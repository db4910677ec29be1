//! What a database URL asks for: the hosts, and TLS.

use std::{sync::Arc, time::Duration};

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::BoxError;

/// For reaching one host, for a place in the pool, and for a server that has gone silent.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// Takes out the two TLS parameters of libpq that tokio-postgres does not know.
pub(super) fn parse(url: &str) -> Result<(Config, Option<String>), BoxError> {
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
    // A standby's reads are stale.
    if !kept.iter().any(|pair| pair.starts_with("target_session_attrs=")) {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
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

pub(super) fn tls(
    is_wanted: bool,
    root_file: Option<String>,
) -> Result<MakeRustlsConnect, BoxError> {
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
