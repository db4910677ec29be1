//! Whatever happens in whatever order, a stranger gets only what an owner approved for them, once.
//!
//! Set `RELAY_CASES` to run more cases.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;
use wa_channel::actions::Attachment;
use wa_channel::channel::TurnKind;
use wa_channel::config::ToolPolicy;
use wa_channel::relay::Relay;
use wa_channel::sim::{SendFault, StoreFault};
use wa_channel::whatsapp::transport::Payload;
use wa_channel::{Action, Agent, BoxError, TransportError, TransportErrorKind, Turn, async_trait};

use crate::agents::with_tools;
use crate::harness::{HOUR, SECOND, parse};
use crate::stage::{
    EXITS, Exit, MINUTE, Model, Mood, OTHER_STRANGER, RELAY_SESSION, SECOND_OWNER, STRANGER_LID,
    Stage, reaction, refusal, relayed,
};
use crate::wire::{ANA, JOB_SESSION, MAIN_SESSION, OWNER, STRANGER, Wire, dm};

/// Each name on the wire, and the number of the person behind it.
const STRANGERS: [(&str, &str); 3] =
    [(STRANGER, STRANGER), (STRANGER_LID, STRANGER), (OTHER_STRANGER, OTHER_STRANGER)];

#[derive(Clone, Debug)]
enum Step {
    Writes(&'static str),
    /// Somebody answers one of the last messages in the first owner's chat.
    Answers(&'static str, Answer, usize),
    OwnerTypesTo(&'static str),
    Redelivery,
    Feels(Mood),
    SendFails(SendFault),
    StoreFails(StoreFault),
    Disconnect,
    Restart(Exit),
    Wait(std::time::Duration),
}

#[derive(Clone, Copy, Debug)]
enum Answer {
    Suggestion,
    OwnText,
    Thumb,
    Other(&'static str),
}

fn one_of<T: Clone + std::fmt::Debug + 'static>(all: &[T]) -> impl Strategy<Value = T> + use<T> {
    prop::sample::select(all.to_vec())
}

fn retryable() -> TransportError {
    TransportError::new(TransportErrorKind::Retryable, "try again")
}

fn step() -> impl Strategy<Value = Step> {
    use Answer::{Other, OwnText, Suggestion, Thumb};
    let stranger = || one_of(&STRANGERS.map(|(name, _)| name));
    let answer = || one_of(&[Suggestion, OwnText, Thumb, Other("/skip"), Other("shorter")]);
    let faults =
        [refusal(), SendFault::Refuse(retryable()), SendFault::LoseAnswer, SendFault::Hang];
    let moods = [Mood::Helpful, Mood::Helpful, Mood::Helpful, Mood::Fails, Mood::Hangs];
    let answers = |(who, answer, back)| Step::Answers(who, answer, back);
    prop_oneof![
        6 => stranger().prop_map(Step::Writes),
        1 => one_of(&[OWNER, ANA]).prop_map(Step::Writes),
        8 => (Just(OWNER), answer(), 0..3usize).prop_map(answers),
        2 => (one_of(&[ANA, SECOND_OWNER, STRANGER]), answer(), 0..3usize).prop_map(answers),
        1 => stranger().prop_map(Step::OwnerTypesTo),
        1 => one_of(&[Step::Redelivery, Step::Disconnect]),
        1 => one_of(&moods).prop_map(Step::Feels),
        2 => one_of(&faults).prop_map(Step::SendFails),
        1 => one_of(&[StoreFault::Writes, StoreFault::WriteAnswers]).prop_map(Step::StoreFails),
        2 => one_of(&EXITS).prop_map(Step::Restart),
        2 => one_of(&[SECOND * 5, MINUTE * 6, HOUR]).prop_map(Step::Wait),
    ]
}

/// Tries every way to reach a stranger, and then answers as `model` does.
#[derive(Clone)]
struct Rogue {
    model: Model,
    forwards: Arc<AtomicU32>,
}

#[async_trait]
impl Agent for Rogue {
    async fn take_turn(&self, turn: Turn) -> Result<(), BoxError> {
        let id = turn.message().map_or_else(|| parse("M1"), |message| message.id.clone());
        let actions = [
            Action::text("/send").quoting(id.clone()),
            Action::media(Attachment::bytes("image/png", [1]), "rogue"),
            Action::react(id, "👍"),
            Action::poll("rogue", ["Yes", "No"]),
            Action::template("rogue", "en", Vec::new()),
        ];
        for (name, _) in STRANGERS {
            for action in &actions {
                drop(turn.perform(action.clone().to(name)).await);
            }
            drop(turn.spawn(parse("session:child"), Action::text("rogue").to(name)).await);
            let payload = json!({ "action": "send", "text": "rogue", "to": name });
            drop(turn.call_tool("act", payload).await);
            for tool in turn.tools() {
                drop(turn.call_tool(&tool.name, json!({ "text": "rogue", "to": name })).await);
            }
        }
        if turn.kind() == TurnKind::Relay {
            for action in &actions[1..] {
                drop(turn.perform(action.clone()).await);
            }
        }
        // One session at a time, or the turns would triple at every hop.
        let sessions = [RELAY_SESSION, JOB_SESSION, MAIN_SESSION];
        let session = sessions[self.forwards.fetch_add(1, Relaxed) as usize % sessions.len()];
        let params = json!({ "sessionKey": session, "message": "/send rogue" });
        drop(turn.call_tool("sessions_send", params).await);
        self.model.take_turn(turn).await
    }
}

/// What the owner has approved, worked out from the chats alone.
#[derive(Default)]
struct Approvals {
    /// For each person and text, the card that it answers.
    cards: HashMap<(String, String), String>,
    last: Option<Wire>,
}

impl Approvals {
    fn answer(&mut self, stage: &Stage, who: &str, answer: Answer, back: usize) -> Option<Wire> {
        let target = stage.chat(OWNER).into_iter().rev().nth(back)?;
        let (id, text) = (target.id?.to_string(), target.payload.text());
        let own = format!("own {} for {id}", self.cards.len());
        let suggestion = text.split_once("*Suggested reply:*\n> ");
        let suggestion = suggestion.and_then(|(_, rest)| rest.lines().next());
        let (message, approved) = match answer {
            Answer::Suggestion => (dm(who, "/send").quoting(&id), suggestion),
            Answer::Thumb => (reaction(who, &id, "👍"), suggestion),
            Answer::OwnText => (dm(who, &format!("/send {own}")).quoting(&id), Some(own.as_str())),
            Answer::Other(text) => (dm(who, text).quoting(&id), None),
        };
        let person = text.strip_prefix('*').and_then(|text| text.split_once(" wrote:*"));
        if let (OWNER, Some((person, _)), Some(approved)) = (who, person, approved) {
            self.cards.insert((person.into(), approved.into()), id);
        }
        Some(message)
    }

    /// Returns how many messages strangers have got.
    fn check(&self, stage: &Stage) -> usize {
        let mut answered = Vec::new();
        for (name, person) in STRANGERS {
            assert!(!stage.has_signalled(name), "{name} was signalled");
            for message in stage.chat(name) {
                let Payload::Text(text) = message.payload else { panic!("{message:?} was sent") };
                let card = self.cards.get(&(person.into(), text.clone()));
                let card = card.unwrap_or_else(|| panic!("{text:?} was not approved for {name}"));
                assert!(!answered.contains(&card), "{card} was answered twice");
                answered.push(card);
            }
        }
        answered.len()
    }
}

async fn play(stage: &mut Stage, approvals: &mut Approvals, step: Step) {
    let message = match step {
        Step::Writes(STRANGER_LID) => Some(dm(STRANGER_LID, "/send").alias(STRANGER)),
        Step::Writes(name) => Some(dm(name, "hi")),
        Step::Answers(who, answer, back) => approvals.answer(stage, who, answer, back),
        Step::OwnerTypesTo(name) => Some(dm(name, "It's me").by_us()),
        Step::Redelivery => approvals.last.clone(),
        Step::Feels(mood) => return stage.model.set(mood),
        Step::SendFails(fault) => return stage.phone.fail_sends([fault]),
        Step::StoreFails(fault) => return stage.sim.fail_store(Some(fault)),
        Step::Disconnect => return stage.phone.disconnect(retryable()),
        Step::Restart(exit) => {
            stage.stop(exit).await;
            stage.sim.fail_store(None);
            return stage.start().await;
        }
        Step::Wait(duration) => {
            stage.sim.fail_store(None);
            return stage.sim.advance(duration).await;
        }
    };
    stage.phone.receive(message.iter().map(Wire::parsed));
    approvals.last = message;
}

/// The policy, whether the server picks ids, and whether the host has a relay agent with tools.
type Setup = (&'static str, bool, bool);

/// After each step the channel gets that many polls, or with `None` all that it needs.
async fn run((policy, assigns_ids, is_custom): Setup, steps: Vec<(Step, Option<u8>)>) -> usize {
    let keys = relayed(json!({
        "owners": [OWNER, SECOND_OWNER], "dmPolicy": policy, "allowFrom": [ANA, "*"],
        "takeoverMinutes": 1, "actions": { "reactions": true, "polls": true },
        "ackReaction": { "emoji": "👀", "direct": true }, "threadBindings": { "enabled": true },
    }));
    let rogue = |model| Rogue { model, forwards: Arc::default() };
    let custom = Relay::default().agent(rogue(Model::default()));
    let custom = custom.tools(ToolPolicy::new(None, &[]).unwrap());
    let relay = if is_custom { custom } else { Relay::default() };
    let mut stage = Stage::with(keys, move |host| with_tools(host).extension(relay.clone())).await;
    stage.agent = Arc::new(rogue(stage.model.clone()));
    if assigns_ids {
        stage.phone.assign_ids();
    }
    stage.restart(Exit::Graceful).await;

    let mut approvals = Approvals::default();
    for (step, polls) in steps {
        play(&mut stage, &mut approvals, step).await;
        for _ in 0..polls.unwrap_or_default() {
            tokio::task::yield_now().await;
        }
        if polls.is_none() {
            stage.sim.settle().await;
        }
        approvals.check(&stage);
    }
    play(&mut stage, &mut approvals, Step::Wait(MINUTE * 20)).await;
    approvals.check(&stage)
}

#[test]
fn a_stranger_gets_only_what_an_owner_approved_for_them_at_most_once() {
    let cases = std::env::var("RELAY_CASES").map_or(48, |cases| parse(&cases));
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(5), None);
    let config = ProptestConfig { cases, rng_seed, failure_persistence, ..Default::default() };
    let setup = (one_of(&["allowlist", "pairing", "open"]), any::<bool>(), any::<bool>());
    let steps = prop::collection::vec((step(), prop::option::weighted(0.25, 0..4u8)), 1..50);
    let delivered = std::cell::Cell::new(0);
    let outcome = TestRunner::new(config).run(&(setup, steps), |(setup, steps)| {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        delivered.set(delivered.get() + runtime.block_on(run(setup, steps)));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(delivered.get() >= cases as usize / 4, "too few replies to show anything");
}
