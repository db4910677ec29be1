//! What `--state` names: a directory, or a database.

use std::{convert::Infallible, path::PathBuf, str::FromStr, sync::Arc};

use crate::{
    BoxError, ThreadBindingStore,
    store::{SledStore, StateStore},
};

#[derive(Clone)]
pub(super) enum Location {
    Directory(PathBuf),
    Database(String),
}

/// Either store.
pub(super) trait Store: StateStore + ThreadBindingStore {}

impl<T: StateStore + ThreadBindingStore> Store for T {}

impl FromStr for Location {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let is_url = text.starts_with("postgres://") || text.starts_with("postgresql://");
        Ok(if is_url { Self::Database(text.into()) } else { Self::Directory(text.into()) })
    }
}

impl Location {
    pub(super) async fn exists(&self) -> Result<bool, BoxError> {
        match self {
            Self::Directory(dir) => Ok(SledStore::exists(dir)),
            #[cfg(feature = "postgres")]
            Self::Database(url) => Ok(crate::store::PostgresStore::exists(url).await?),
            #[cfg(not(feature = "postgres"))]
            Self::Database(_) => Err(NO_POSTGRES.into()),
        }
    }

    /// Opens the store, and creates it if need be.
    pub(super) async fn open(&self) -> Result<Arc<dyn Store>, BoxError> {
        match self {
            Self::Directory(dir) => Ok(Arc::new(SledStore::open(dir)?)),
            #[cfg(feature = "postgres")]
            Self::Database(url) => Ok(Arc::new(crate::store::PostgresStore::connect(url).await?)),
            #[cfg(not(feature = "postgres"))]
            Self::Database(_) => Err(NO_POSTGRES.into()),
        }
    }
}

#[cfg(not(feature = "postgres"))]
const NO_POSTGRES: &str = "this build has no `postgres` feature";

impl std::fmt::Display for Location {
    /// Leaves out a URL's user, password and parameters.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Directory(dir) => dir.display().fmt(f),
            Self::Database(url) => {
                let place =
                    url.rsplit_once('@').or(url.split_once("://")).map_or("", |(_, place)| place);
                write!(f, "the database {}", place.split('?').next().unwrap_or_default())
            }
        }
    }
}
