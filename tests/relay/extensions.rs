//! A host's own workflow, on nothing but the public API.

use serde_json::json;
use wa_channel::routing::{MatchedBy, Route};
use wa_channel::whatsapp::extension::{
    AccountView, Arrival, Brief, Desk, Errand, Extension, Job, Ledger, Standing,
};
use wa_channel::{BoxError, StoreError, async_trait};

use crate::harness::{HOUR, assert_has};
use crate::stage::{Exit, Mood, Stage};
use crate::wire::{ANA, OWNER, STRANGER, dm};

/// Gives a stranger who asks for a `ticket` a numbered one, and the owner a summary.
struct Helpdesk;

#[async_trait]
impl Extension for Helpdesk {
    fn name(&self) -> &str {
        "helpdesk"
    }

    fn takes_strangers(&self, _: &AccountView<'_>) -> bool {
        true
    }

    async fn claim(
        &self,
        arrival: &Arrival<'_>,
        ledger: &mut Ledger<'_>,
    ) -> Result<bool, StoreError> {
        if arrival.standing != Standing::Stranger || arrival.message.body() != "ticket" {
            return Ok(false);
        }
        let number = ledger.get::<u32>(&["last"]).await?.unwrap_or_default() + 1;
        ledger.put(&["last"], &number, HOUR);
        let agent = arrival.account.default_agent();
        let session = arrival.account.direct_session(&agent, arrival.person);
        let errand = Errand::builder().route(Route::new(agent, session, MatchedBy::Default));
        ledger.queue(errand.data(number.into()).messages(vec![arrival.message.clone()]).build());
        Ok(true)
    }

    async fn run<'a>(&self, job: &Job, desk: &'a dyn Desk) -> Result<Ledger<'a>, BoxError> {
        let ticket = format!("Ticket {}", job.data);
        desk.send(&job.messages[0].chat, &ticket, &job.data.to_string()).await?;
        let summary = desk.ask(Brief::builder().instructions("Summarise it.").build()).await?;
        let mut ledger = desk.ledger().await;
        let owner = desk.account().owner().ok_or("no owner")?;
        ledger.notify(owner, format!("{ticket}: {}", summary.unwrap_or_default()), None);
        Ok(ledger)
    }
}

async fn helpdesk() -> Stage {
    Stage::with(json!({ "dmPolicy": "pairing" }), |builder| builder.extension(Helpdesk)).await
}

#[tokio::test]
async fn it_keeps_records_asks_the_agent_and_sends_once_across_a_crash() {
    let mut stage = helpdesk().await;
    stage.set_mood(Mood::Hangs).await;
    stage.receive([dm(STRANGER, "ticket"), dm(STRANGER, "ticket")]).await;
    assert_has(stage.model.turns.only().prompt(), "<instructions>Summarise it.<");
    stage.restart(Exit::Abrupt).await;
    stage.set_mood(Mood::Helpful).await;
    assert_eq!(stage.texts(STRANGER), ["Ticket 1", "Ticket 2"]);
    assert_eq!(stage.texts(OWNER), ["Ticket 1: draft 1", "Ticket 2: draft 2"]);
}

#[tokio::test]
async fn what_it_leaves_goes_on_to_the_agent_only_if_the_policy_admits_it() {
    let stage = helpdesk().await;
    assert_eq!(stage.fate(dm(ANA, "ticket")).await, "turn");
    assert_eq!(stage.fate(dm(STRANGER, "hello")).await, "not-allowed");
    stage.assert_untouched(STRANGER);
}
