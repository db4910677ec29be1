//! A numbered workload, what the server and the host saw of it, and the rules that must hold.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wa_channel::{
    BoxError, MessageId, SendError, Session, ThreadBindingStore, Turn,
    sim::{SimulatedTransport, WireEvent},
    whatsapp::transport::InboundMessage,
};

use crate::{
    doubles::Ids,
    rig::{JOB, Outcome, bound_session, message, number},
};

const CHATS: usize = 3;

/// One send, which leaves in two parts: the reply to a message, or a job's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Item {
    Reply(usize),
    Job(usize),
}

impl Item {
    fn chat(self) -> String {
        let (Self::Reply(nth) | Self::Job(nth)) = self;
        number(nth % CHATS)
    }

    fn parts(self) -> [String; 2] {
        let name = match self {
            Self::Reply(nth) => format!("r{nth:07}"),
            Self::Job(nth) => format!("j{nth:07}"),
        };
        [format!("{name}a"), format!("{name}b")]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Fact {
    Acked(usize),
    Turn { messages: Vec<usize>, attempt: u32 },
    Wire { id: MessageId, chat: String, text: String },
    Told(Item, Outcome),
}

/// Where facts are kept, out of reach of whatever happens to the channel.
pub(crate) trait Witness: Fn(Fact) + Clone + Send + Sync + 'static {}
impl<F: Fn(Fact) + Clone + Send + Sync + 'static> Witness for F {}

pub(crate) fn settings(debounce_ms: u64) -> Value {
    let threads = json!({ "idleHours": 0, "maxAgeHours": 0 });
    json!({ "textChunkLimit": 16, "debounceMs": debounce_ms, "threadBindings": threads })
}

pub(crate) fn inbound(nth: usize) -> InboundMessage {
    message(&nth.to_string(), &Item::Reply(nth).chat(), nth.to_string())
}

pub(crate) fn watch(phone: &SimulatedTransport, witness: impl Witness) {
    phone.observe(move |event| match event {
        WireEvent::Acked(id) => witness(Fact::Acked(id.as_str().parse().unwrap())),
        WireEvent::Sent(sent) => witness(Fact::Wire {
            chat: sent.chat.to_string(),
            text: sent.payload.text().to_owned(),
            id: sent.id.unwrap(),
        }),
        _ => {}
    });
}

/// The agent. Its reply names the last message of the turn.
pub(crate) async fn answer(turn: &Turn, witness: &impl Witness) -> Result<(), BoxError> {
    let messages: Vec<usize> = turn.body().lines().map(|line| line.parse().unwrap()).collect();
    let item = Item::Reply(*messages.last().unwrap());
    witness(Fact::Turn { messages, attempt: turn.attempt() });
    Ok(tell(item, turn.reply(item.parts().join("\n\n")).await, witness)?)
}

/// A host's send, which the host repeats under the same key for as long as it is open.
pub(crate) async fn run_job(session: &Session, nth: usize, witness: &impl Witness) {
    let (item, once) = (Item::Job(nth), session.once(format!("job-{nth}")));
    drop(tell(item, once.send(item.chat(), item.parts().join("\n\n")).await, witness));
}

fn tell(item: Item, outcome: Outcome, witness: &impl Witness) -> Result<(), SendError> {
    if let Err(open @ (SendError::Store(_) | SendError::StillQueued | SendError::NotRunning)) =
        outcome
    {
        return Err(open);
    }
    witness(Fact::Told(item, outcome));
    Ok(())
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) acked: BTreeSet<usize>,
    pub(crate) turns: Vec<(Vec<usize>, u32)>,
    pub(crate) told: BTreeMap<Item, Vec<Outcome>>,
    /// For each text, where and under which id the server took it, and its place in the order.
    wire: BTreeMap<String, Vec<(String, MessageId, usize)>>,
    facts: usize,
}

impl Ledger {
    pub(crate) fn of(facts: impl IntoIterator<Item = Fact>) -> Self {
        let mut ledger = Self::default();
        facts.into_iter().for_each(|fact| ledger.add(fact));
        ledger
    }

    pub(crate) fn add(&mut self, fact: Fact) {
        self.facts += 1;
        match fact {
            Fact::Acked(nth) => drop(self.acked.insert(nth)),
            Fact::Turn { messages, attempt } => self.turns.push((messages, attempt)),
            Fact::Told(item, outcome) => self.told.entry(item).or_default().push(outcome),
            Fact::Wire { id, chat, text } => {
                self.wire.entry(text).or_default().push((chat, id, self.facts));
            }
        }
    }

    /// The jobs of which nothing is known to have left.
    pub(crate) fn open_jobs(&self, jobs: usize) -> Vec<usize> {
        let last = |nth| self.told.get(&Item::Job(nth)).and_then(|told| told.last());
        (0..jobs)
            .filter(|nth| matches!(last(*nth), None | Some(Err(SendError::Failed(_)))))
            .collect()
    }

    /// Checks a run that has been left to finish.
    pub(crate) async fn audit(
        &self,
        ids: Ids,
        (messages, jobs): (usize, usize),
        store: &impl ThreadBindingStore,
    ) {
        assert_eq!(self.acked, (0..messages).collect(), "not every message was acknowledged");
        assert_eq!(self.open_jobs(jobs), [0; 0], "a job never heard how its send ended");
        self.check_turns(messages);
        self.check_wire(ids);
        for (item, outcomes) in &self.told {
            self.check_outcomes(*item, outcomes, store).await;
        }
    }

    fn check_turns(&self, messages: usize) {
        for chat in 0..CHATS {
            let mut batches: Vec<&Vec<usize>> = Vec::new();
            for (batch, _) in self.turns.iter().filter(|(batch, _)| batch[0] % CHATS == chat) {
                if !batches.contains(&batch) {
                    batches.push(batch);
                }
            }
            let taken: Vec<_> = batches.iter().copied().flatten().copied().collect();
            let offered: Vec<_> = (chat..messages).step_by(CHATS).collect();
            assert_eq!(taken, offered, "each message must be in one turn, in order");
            let replies: Vec<_> = batches.iter().map(|b| Item::Reply(b[b.len() - 1])).collect();
            for reply in &replies {
                assert!(self.told.contains_key(reply), "the turn of {reply:?} never finished");
            }
            let parts = replies.iter().flat_map(|reply| reply.parts());
            let takes = parts.filter_map(|part| self.wire.get(&part)).flatten();
            let places: Vec<_> = takes.map(|(_, id, place)| (id, *place)).collect();
            let mut firsts = places.clone();
            firsts.dedup_by_key(|(id, _)| *id);
            assert!(firsts.is_sorted_by_key(|(_, place)| *place), "out of order: {places:?}");
        }
    }

    fn check_wire(&self, ids: Ids) {
        for (text, takes) in &self.wire {
            let is_one_message = takes.iter().all(|(_, id, _)| *id == takes[0].1);
            let may_repeat = ids == Ids::Ours && is_one_message;
            assert!(takes.len() == 1 || may_repeat, "{text} was sent twice: {takes:?}");
        }
    }

    async fn check_outcomes(&self, item: Item, told: &[Outcome], store: &impl ThreadBindingStore) {
        // Only a send of which nothing left may be tried afresh, so any other result is final.
        let mut finals = told.iter().skip_while(|told| matches!(told, Err(SendError::Failed(_))));
        let last = told.last().unwrap();
        assert!(finals.all(|told| told == last), "{item:?} changed its result: {told:?}");
        let (accepted, doubtful) = match last {
            Ok(sent) => {
                assert_eq!(sent.ids.len(), 2, "{item:?} was reported without all its parts");
                (&sent.ids[..], 0)
            }
            Err(SendError::Partial { sent, .. }) => (&sent[..], 0),
            Err(SendError::Unknown { sent, .. }) => (&sent[..], 1),
            Err(SendError::Failed(_)) => (&[][..], 0),
            Err(other) => panic!("{item:?} ended as {other:?}"),
        };
        let takes = item.parts().map(|part| self.wire.get(&part).map(|takes| &takes[0]));
        for (id, take) in accepted.iter().zip(takes) {
            let take = take.map(|(chat, id, _)| (chat, id));
            assert_eq!(take, Some((&item.chat(), id)), "{item:?} was reported and not sent");
            let session = match item {
                Item::Reply(_) => format!("agent:main:whatsapp:dm:{}", item.chat()),
                Item::Job(_) => JOB.to_owned(),
            };
            let bound = bound_session(store, &item.chat(), id).await;
            assert_eq!(bound, Some(session), "{item:?} lost its binding");
        }
        let unreported = &takes[accepted.len() + doubtful..];
        assert!(unreported.iter().all(Option::is_none), "{item:?} left, though told {last:?}");
    }
}
