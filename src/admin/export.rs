//! The whole state as JSON Lines.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Admin, AdminError, BindingFilter};
use crate::{
    actions::base64_bytes,
    bindings::ThreadBinding,
    state::{self, Entry},
};

pub(super) const VERSION: u32 = 1;

/// One line. The first names the version, and the last the count, so that a cut shows.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) enum Line {
    WaChannelExport {
        version: u32,
    },
    Binding(ThreadBinding),
    State(Record<Box<RawValue>>),
    /// A value that is not one line of JSON, which only a host's own can be.
    Bytes(Record<Base64>),
    End {
        records: u64,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Record<V> {
    pub(super) key: String,
    pub(super) value: V,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) expires_at: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Base64(#[serde(with = "base64_bytes")] pub(super) Arc<[u8]>);

impl Admin {
    /// The whole state, as lines of JSON without their line ends, read a page at a time.
    ///
    /// Beside a running host it is no snapshot: each record is as it was when it was read.
    pub fn export(&self) -> impl Stream<Item = Result<String, AdminError>> + use<> {
        let bindings = self.clone().with_progress(drop).bindings(BindingFilter::default());
        let state = state::entries(Arc::clone(&self.state), String::new()).err_into();
        let records = self.counted(bindings.map_ok(Line::Binding).chain(state.map_ok(state_line)));
        let start = stream::once(ready(Ok(Line::WaChannelExport { version: VERSION })));
        // After an error there is no last line, so that what was written cannot pass for whole.
        let body =
            records.map(Some).chain(stream::once(ready(None))).scan(Some(0), |count, record| {
                let line = count.map(|records| record.unwrap_or(Ok(Line::End { records })));
                *count = count.filter(|_| matches!(line, Some(Ok(_)))).map(|count| count + 1);
                ready(line)
            });
        start.chain(body).and_then(|line| {
            ready(serde_json::to_string(&line).map_err(|e| AdminError::Io(e.into())))
        })
    }
}

fn state_line((key, Entry { value, expires_at }): (String, Entry)) -> Line {
    let json = serde_json::from_slice::<Box<RawValue>>(&value).ok();
    match json.filter(|json| json.get().len() == value.len() && !json.get().contains(['\n', '\r']))
    {
        Some(value) => Line::State(Record { key, value, expires_at }),
        None => Line::Bytes(Record { key, value: Base64(value.into()), expires_at }),
    }
}
