//! One node's heartbeat.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_postgres::types::Json;

use super::{
    lease::HeldLease,
    sharing::{Sharing, Standing},
};
use crate::{
    AccountId, StoreError,
    state::{Lease, Node, Share},
    store::postgres::{
        PostgresStore,
        connection::{column, damaged, failed},
    },
};

/// A node that has not renewed for this long is dead to the others.
const LIFETIME: Duration = Duration::from_secs(6);
/// It stops acting this much sooner, by its own clock.
const MARGIN: Duration = Duration::from_secs(1);

pub(super) struct Member {
    store: PostgresStore,
    life: async_lock::Mutex<Option<Life>>,
}

/// A node that expires is gone for good, and comes back as another.
struct Life {
    id: i64,
    until: Arc<Mutex<Instant>>,
    wanted: Vec<String>,
    leases: BTreeMap<String, (Arc<HeldLease>, bool)>,
    sharing: Sharing,
}

impl Member {
    pub(super) fn new(store: PostgresStore) -> Self {
        Self { store, life: async_lock::Mutex::default() }
    }

    /// Says whether the node was still alive.
    async fn renew(
        &self,
        life: &mut Life,
        wanted: &[String],
        troubles: &[(AccountId, String)],
    ) -> Result<bool, StoreError> {
        let sql = "UPDATE wa_nodes SET expires_at = clock_timestamp() + make_interval(secs => $2),
                       wanted = coalesce($3, wanted), troubles = $4
                   WHERE id = $1 AND expires_at > clock_timestamp() RETURNING 1";
        let troubles: BTreeMap<_, _> =
            troubles.iter().map(|(id, text)| (id, text.replace('\0', ""))).collect();
        let (asked_at, changed) =
            (Instant::now(), Some(wanted).filter(|wanted| *wanted != life.wanted));
        let params: [&(dyn tokio_postgres::types::ToSql + Sync); 4] =
            [&life.id, &LIFETIME.as_secs_f64(), &changed, &Json(&troubles)];
        let is_alive = !self.store.database.query_urgently(sql, &params).await?.is_empty();
        // Counted from before the question, since the answer may have been long on its way.
        *life.until.lock() = if is_alive { asked_at + LIFETIME - MARGIN } else { asked_at };
        life.wanted = wanted.to_vec();
        Ok(is_alive)
    }

    async fn be_born(&self, wanted: Vec<String>) -> Result<Life, StoreError> {
        let sql = "WITH buried AS (DELETE FROM wa_nodes WHERE expires_at < clock_timestamp() - interval '1 hour'
                                       AND NOT EXISTS (SELECT FROM wa_leases WHERE node = id))
                   INSERT INTO wa_nodes (name, expires_at, wanted)
                   VALUES (concat(host(inet_client_addr()), ' pid ', $1::bigint),
                           clock_timestamp() + make_interval(secs => $2), $3)
                   RETURNING id";
        let (until, process) = (Instant::now() + LIFETIME - MARGIN, i64::from(std::process::id()));
        let rows = self
            .store
            .database
            .query_urgently(sql, &[&process, &LIFETIME.as_secs_f64(), &wanted])
            .await?;
        let id = column(rows.first().ok_or_else(|| failed("the node got no id"))?, 0)?;
        Ok(Life {
            id,
            until: Arc::new(Mutex::new(until)),
            wanted,
            leases: BTreeMap::new(),
            sharing: Sharing::default(),
        })
    }

    /// Frees what the server has as ours and we do not: a release or a claim whose answer was lost.
    /// Ends what we have and the server does not: a claim that a failover has undone.
    async fn reconcile(&self, life: &mut Life) -> Result<(), StoreError> {
        life.leases.retain(|_, (lease, _)| lease.is_held());
        let sql = "WITH freed AS (UPDATE wa_leases SET node = NULL, epoch = epoch + 1
                                  WHERE node = $1 AND account <> ALL ($2))
                   SELECT unnest($2) EXCEPT SELECT account FROM wa_leases WHERE node = $1";
        let held: Vec<_> = life.leases.keys().collect();
        for row in self.store.database.query_urgently(sql, &[&life.id, &held]).await? {
            if let Some((lease, _)) = life.leases.remove(column::<&str>(&row, 0)?) {
                lease.is_over.store(true, SeqCst);
            }
        }
        Ok(())
    }

    async fn standings(&self, life: &Life) -> Result<Vec<Standing>, StoreError> {
        let sql = "WITH live AS (SELECT id, wanted FROM wa_nodes WHERE expires_at > clock_timestamp()),
                        demand AS (SELECT account, count(*) AS nodes, bool_or(id = $1) AS by_us
                                   FROM live, unnest(wanted) AS account GROUP BY account)
                   SELECT account, coalesce(node = $1, false), node IS NULL OR node NOT IN (SELECT id FROM live), nodes
                   FROM demand LEFT JOIN wa_leases USING (account) WHERE by_us";
        let rows = self.store.database.query_urgently(sql, &[&life.id]).await?;
        let standings = rows.iter().map(|row| {
            let (account, is_mine, is_free) = (column(row, 0)?, column(row, 1)?, column(row, 2)?);
            Ok(Standing { account, is_mine, is_free, wanted_by: column(row, 3)? })
        });
        standings.collect()
    }

    async fn take(&self, life: &mut Life, mut accounts: Vec<String>) -> Result<(), StoreError> {
        // A holder that was born after this statement began is not in its snapshot, so a holder that
        // cannot be found counts as alive. Epochs follow the clock, so that none is given out again
        // after a failover has lost it.
        let sql = "INSERT INTO wa_leases AS lease
                   SELECT account, $1, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
                   FROM unnest($2::text[]) AS account
                   ON CONFLICT (account) DO UPDATE SET node = $1, epoch = greatest(lease.epoch + 1, excluded.epoch)
                   WHERE lease.node IS NULL
                       OR (SELECT expires_at <= clock_timestamp() FROM wa_nodes WHERE id = lease.node)
                   RETURNING account, epoch";
        // In one order on every node, so that two claims cannot deadlock.
        accounts.sort();
        for row in self.store.database.query_urgently(sql, &[&life.id, &accounts]).await? {
            let name: String = column(&row, 0)?;
            let lease = HeldLease {
                store: self.store.clone(),
                account: name.parse().map_err(damaged)?,
                epoch: column(&row, 1)?,
                until: Arc::clone(&life.until),
                is_over: false.into(),
                lock_tries: Arc::default(),
            };
            life.leases.insert(name, (Arc::new(lease), false));
        }
        Ok(())
    }
}

#[async_trait]
impl Node for Member {
    async fn beat(
        &self,
        wanted: &[AccountId],
        troubles: &[(AccountId, String)],
    ) -> Result<Vec<Share>, StoreError> {
        let wanted: Vec<_> = wanted.iter().map(AccountId::to_string).collect();
        let mut slot = self.life.lock().await;
        if let Some(life) = &mut *slot
            && !self.renew(life, &wanted, troubles).await?
        {
            *slot = None;
        }
        let life = match slot.take() {
            Some(life) => slot.insert(life),
            None => slot.insert(self.be_born(wanted).await?),
        };
        self.reconcile(life).await?;
        let mut standings = self.standings(life).await?;
        // One that is being handed over stays surplus, and no longer counts towards our share.
        for standing in &mut standings {
            standing.is_mine &=
                life.leases.get(&standing.account).is_some_and(|(_, is_surplus)| !is_surplus);
        }
        let plan = life.sharing.plan(standings);
        if !plan.take.is_empty() {
            self.take(life, plan.take).await?;
        }
        let shares = life.leases.iter_mut().map(|(name, (lease, is_surplus))| {
            *is_surplus |= plan.surplus.contains(name);
            Share::new(lease.account.clone(), Arc::clone(lease) as _, *is_surplus)
        });
        Ok(shares.collect())
    }

    async fn leave(&self) -> Result<(), StoreError> {
        let Some(life) = self.life.lock().await.take() else { return Ok(()) };
        *life.until.lock() = Instant::now();
        let sql =
            "WITH freed AS (UPDATE wa_leases SET node = NULL, epoch = epoch + 1 WHERE node = $1)
                   DELETE FROM wa_nodes WHERE id = $1";
        self.store.database.query_urgently(sql, &[&life.id]).await.map(drop)
    }
}
