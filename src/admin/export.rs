//! The whole state as JSON Lines.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Admin, AdminError, BindingFilter};
use crate::{
    AccountId,
    actions::base64_bytes,
    bindings::ThreadBinding,
    state::{self, Entry},
    whatsapp::records::boot,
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
        let store = self.records(&AccountId::default());
        // Half of an import would otherwise come out as a whole export.
        let start = stream::once(async move {
            boot::check_not_half_imported(&store).await?;
            Ok(Line::WaChannelExport { version: VERSION })
        });
        // After an error there is no last line, so that what was written cannot pass for whole.
        let lines = start.chain(records).map(Some).chain(stream::once(ready(None)));
        let lines = lines.scan(Some(0_u64), |count, line| {
            let end = |lines: u64| Line::End { records: lines.saturating_sub(1) };
            let line = count.map(|lines| line.unwrap_or(Ok(end(lines))));
            *count = count.filter(|_| matches!(line, Some(Ok(_)))).map(|count| count + 1);
            ready(line)
        });
        lines.and_then(|line| {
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
