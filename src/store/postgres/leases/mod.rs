//! Nodes and their leases. The server's clock and row locks decide who holds what.

mod lease;
mod node;
mod sharing;

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::{
    PostgresStore,
    connection::{column, damaged},
    state::storing,
};
use crate::{
    StoreError,
    state::{Cluster, Entry, Holder, Node},
};

#[async_trait]
impl Cluster for PostgresStore {
    fn join(&self) -> Arc<dyn Node> {
        Arc::new(node::Member::new(self.clone()))
    }

    async fn append(&self, prefix: &str, entry: Entry) -> Result<(), StoreError> {
        self.writer.write(vec![storing("append", prefix, entry)]).await.map(drop)
    }

    fn appended(&self, prefix: &str) -> BoxFuture<'static, ()> {
        self.listener.appended(prefix)
    }

    async fn holders(&self) -> Result<Vec<Holder>, StoreError> {
        let sql =
            "SELECT account, name, troubles ->> account FROM wa_leases JOIN wa_nodes ON id = node
                   WHERE expires_at > clock_timestamp() ORDER BY account";
        let rows = self.database.query(sql, &[]).await?;
        let holders = rows.iter().map(|row| {
            let account = column::<&str>(row, 0)?.parse().map_err(damaged)?;
            Ok(Holder::new(account, column::<&str>(row, 1)?, column(row, 2)?))
        });
        holders.collect()
    }
}
