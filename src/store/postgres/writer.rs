//! Groups writes: all that arrive during one transaction share the next.

use std::sync::Arc;

use serde::Serialize;
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::types::Json;

use super::connection::{Database, column, failed};
use crate::{StoreError, StoreErrorKind};

const QUEUE_LENGTH: usize = 4096;
/// A group is cut at either of these, well within the server's limit on a message.
const GROUP_CALLERS: usize = 512;
const GROUP_BYTES: usize = 32 << 20;

/// One step of `wa_write`.
#[derive(Default, Serialize)]
pub(super) struct Step {
    pub(super) op: &'static str,
    pub(super) key: String,
    #[serde(skip)]
    pub(super) value: Option<Vec<u8>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) at: Option<i64>,
    #[serde(flatten)]
    pub(super) binding: Option<BindingColumns>,
    /// Where `value` is in the group's array, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) blob: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct BindingColumns {
    pub(super) bound_at: i64,
    pub(super) idle: Option<i64>,
    pub(super) max_age: Option<i64>,
}

impl std::fmt::Debug for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.op)
    }
}

impl Step {
    pub(super) fn new(op: &'static str, key: impl Into<String>) -> Self {
        Self { op, key: key.into(), ..Self::default() }
    }
}

struct Caller {
    steps: Vec<Step>,
    result: oneshot::Sender<Result<i16, StoreError>>,
}

/// Its task ends with the last clone, once the queue is empty.
#[derive(Clone)]
pub(super) struct Writer(mpsc::Sender<Caller>);

impl Writer {
    pub(super) fn start(database: &Arc<Database>) -> Self {
        let (queue, mut queued) = mpsc::channel::<Caller>(QUEUE_LENGTH);
        let database = Arc::clone(database);
        tokio::spawn(async move {
            while let Some(first) = queued.recv().await {
                let (mut group, mut bytes, mut next) = (Vec::new(), 0, Some(first));
                while let Some(caller) = next.take() {
                    bytes += caller
                        .steps
                        .iter()
                        .flat_map(|step| &step.value)
                        .map(Vec::len)
                        .sum::<usize>();
                    group.push(caller);
                    if group.len() < GROUP_CALLERS && bytes < GROUP_BYTES {
                        next = queued.try_recv().ok();
                    }
                }
                write(&database, group).await;
            }
        });
        Self(queue)
    }

    /// Applies `steps` together and durably. Says whether their conditions held.
    pub(super) async fn write(&self, steps: Vec<Step>) -> Result<bool, StoreError> {
        // One caller's bad key must not fail the others in its group.
        if steps.iter().any(|step| step.key.contains('\0') || step.key.len() > 2600) {
            return Err(failed("a key holds NUL, or is over the limit of 2,600 bytes"));
        }
        let (result, written) = oneshot::channel();
        let gone = || failed("the runtime that the store was opened on has stopped");
        self.0.send(Caller { steps, result }).await.map_err(|_| gone())?;
        match written.await.map_err(|_| gone())?? {
            -1 => {
                Err(StoreError::new(StoreErrorKind::Locked, "another node has taken the account"))
            }
            result => Ok(result == 1),
        }
    }
}

async fn write(database: &Database, group: Vec<Caller>) {
    let (mut steps, mut blobs, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
    for caller in group {
        steps.push(Step::new("begin", ""));
        for mut step in caller.steps {
            step.blob = step.value.take().map(|value| {
                blobs.push(value);
                blobs.len()
            });
            steps.push(step);
        }
        waiting.push(caller.result);
    }
    let rows = database.query("SELECT wa_write($1, $2)", &[&Json(&steps), &blobs]).await;
    let results =
        rows.and_then(|rows| rows.first().map_or(Ok(Vec::new()), |row| column::<Vec<i16>>(row, 0)));
    for (at, caller) in waiting.into_iter().enumerate() {
        drop(caller.send(match &results {
            Ok(results) => {
                results.get(at).copied().ok_or_else(|| failed("the server gave no result"))
            }
            Err(error) => Err(error.duplicate()),
        }));
    }
}
