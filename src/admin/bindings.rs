//! Listing, clearing and expiring thread bindings.

use std::{pin::pin, sync::Arc};

use futures::{
    Stream, StreamExt, TryStreamExt,
    future::{ready, try_join_all},
};
use serde::{Deserialize, Serialize};
use typed_builder::TypedBuilder;

use super::{Admin, AdminError};
use crate::{
    AccountId, MessageId, SessionKey,
    bindings::{ThreadBinding, ThreadLimits},
    runtime::paged,
    whatsapp::records::status,
};

const PAGE: usize = 512;

/// Which bindings an operation is about. What is left unset matches all.
#[derive(Clone, Debug, Default, TypedBuilder, Serialize, Deserialize)]
#[builder(field_defaults(default))]
pub struct BindingFilter {
    /// The account that sent the message.
    account: Option<AccountId>,
    /// The session that a quote of it reaches.
    session: Option<SessionKey>,
    /// The message's id, in whichever chat.
    stanza_id: Option<MessageId>,
}

/// Which limit [`Admin::expire_bindings`] applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Expiry {
    /// The idle limit alone.
    Idle,
    /// The age limit alone.
    MaxAge,
    /// Both.
    Either,
}

impl Expiry {
    fn of(self, limits: ThreadLimits) -> ThreadLimits {
        match self {
            Self::Idle => ThreadLimits { max_age: None, ..limits },
            Self::MaxAge => ThreadLimits { idle: None, ..limits },
            Self::Either => limits,
        }
    }
}

impl Admin {
    /// The bindings that match, expired or not, read a page at a time.
    pub fn bindings(
        &self,
        filter: BindingFilter,
    ) -> impl Stream<Item = Result<ThreadBinding, AdminError>> + use<> {
        let BindingFilter { account, session, stanza_id } = filter;
        let store = Arc::clone(&self.bindings);
        let all = paged(move |last: Option<&ThreadBinding>| {
            let (store, account) = (Arc::clone(&store), account.clone());
            let after = last.map(|binding| binding.key.clone());
            async move { store.list(account.as_ref(), after.as_ref(), PAGE).await }
        });
        self.counted(all).err_into().try_filter(move |binding| {
            ready(
                session.as_ref().is_none_or(|session| *session == binding.session_key)
                    && stanza_id.as_ref().is_none_or(|id| *id == binding.key.stanza_id),
            )
        })
    }

    /// Removes the bindings that match, and counts them.
    ///
    /// # Errors
    /// If the store fails. Those removed until then stay removed.
    pub async fn clear_bindings(&self, filter: BindingFilter) -> Result<u64, AdminError> {
        self.remove(self.bindings(filter), false).await
    }

    /// Removes the bindings that have reached a limit, or with `dry_run` only counts them.
    ///
    /// The limits are a binding's own, or else those that its account last ran with.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn expire_bindings(&self, expiry: Expiry, dry_run: bool) -> Result<u64, AdminError> {
        let mut last_limits = foldhash::HashMap::<_, ThreadLimits>::default();
        for account in self.accounts().await? {
            let state = self.records(&account);
            let limits = state.get::<Option<_>>(&status::thread_limits(&state)).await?;
            last_limits.extend(limits.flatten().map(|limits| (account, limits)));
        }
        let now = self.clock.now();
        let expired = self.bindings(BindingFilter::default()).try_filter_map(|mut binding| {
            let limits =
                binding.limits.take().or(last_limits.get(&binding.key.account_id).copied());
            let is_expired =
                limits.is_some_and(|limits| binding.is_expired(expiry.of(limits), now));
            ready(Ok(is_expired.then_some(binding)))
        });
        self.remove(expired, dry_run).await
    }

    async fn remove(
        &self,
        doomed: impl Stream<Item = Result<ThreadBinding, AdminError>>,
        dry_run: bool,
    ) -> Result<u64, AdminError> {
        let (mut pages, mut count) = (pin!(doomed.chunks(PAGE)), 0);
        while let Some(page) = pages.next().await {
            let page = page.into_iter().collect::<Result<Vec<_>, _>>()?;
            if dry_run {
                count += page.len();
                continue;
            }
            // All at once, so that they share a sync.
            let removals = page.iter().map(|binding| self.bindings.remove(&binding.key));
            count += try_join_all(removals).await?.into_iter().filter(|removed| *removed).count();
        }
        Ok(count as u64)
    }
}
