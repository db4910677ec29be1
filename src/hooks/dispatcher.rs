//! The channel's guard around any registry.

use std::{cell::Cell, future::poll_fn, pin::pin, sync::Arc};

use super::{Event, Flow, HookRegistry, Intercepted, Watched};
use crate::{actions::SendError, error::contain, telemetry};

/// Any registry, made to fail closed if it panics.
#[derive(Clone)]
pub(crate) struct Dispatcher(pub(crate) Arc<dyn HookRegistry>);

impl Dispatcher {
    pub(crate) async fn watch(&self, event: &impl Watched) {
        let _ = self.run(event.as_event()).await;
    }

    pub(crate) async fn watch_any(&self, event: &dyn AnyWatched) {
        let _ = self.run(event.event()).await;
    }

    /// Returns the reason if the event was cancelled.
    pub(crate) async fn intercept(&self, event: &mut impl Intercepted) -> Result<(), String> {
        match self.run(event.as_event()).await {
            Flow::Continue => Ok(()),
            Flow::Cancel(reason) => Err(reason),
        }
    }

    async fn run(&self, event: Event<'_>) -> Flow {
        count(&event);
        let flow = contain(async { Ok(self.0.dispatch(event).await) }).await;
        flow.unwrap_or_else(|error| Flow::Cancel(format!("the hook registry {error}")))
    }
}

fn count(event: &Event<'_>) {
    match event {
        Event::MessageReceived(_) => telemetry::count("wa_channel_messages_total", None),
        Event::Dropped(event) => {
            telemetry::count("wa_channel_drops_total", Some(("reason", &event.reason)))
        }
        Event::Note(event) => {
            telemetry::count("wa_channel_notes_total", Some(("code", &event.code)))
        }
        Event::MessageSent(event) => {
            let outcome = match &event.result {
                Ok(_) => "accepted",
                Err(SendError::Refused(_)) => "refused",
                Err(SendError::Partial { .. }) => "partial",
                Err(SendError::Unknown { .. }) => "unknown",
                Err(_) => "failed",
            };
            telemetry::count("wa_channel_sends_total", Some(("outcome", &outcome)));
        }
        _ => {}
    }
}

/// A watched event of any type, held back for later.
pub(crate) trait AnyWatched: Send + Sync {
    fn event(&self) -> Event<'_>;
}

impl<E: Watched> AnyWatched for E {
    fn event(&self) -> Event<'_> {
        self.as_event()
    }
}

thread_local! {
    static NESTING: Cell<u8> = const { Cell::new(0) };
}

/// How many send hooks the caller is running inside.
pub(crate) fn nesting() -> u8 {
    NESTING.get()
}

/// Runs `hooks` so that [`nesting`] gives `depth` inside them, on whichever thread polls them.
pub(crate) async fn nested<T>(depth: u8, hooks: impl Future<Output = T>) -> T {
    let mut hooks = pin!(hooks);
    poll_fn(|waker| {
        let outer = NESTING.replace(depth);
        let poll = hooks.as_mut().poll(waker);
        NESTING.set(outer);
        poll
    })
    .await
}
