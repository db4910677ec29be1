//! Seeded runs with transport faults, store faults and restarts.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use wa_channel::{
    Running,
    TransportErrorKind::{Permanent, Retryable},
    Turn,
    runtime::Clock,
    sim::{SendFault, StoreFault},
};

use crate::{
    doubles::Ids,
    ledger::{self, Fact, Ledger, Witness},
    rig::{HOUR, Log, Rig, SECOND, error, job, refuse, setting},
};

const STEPS: usize = 60;

#[test]
fn faults_and_restarts_lose_reorder_and_double_nothing() {
    let first = setting("WA_SIM_FIRST_SEED").unwrap_or(0);
    for seed in first..first + setting("WA_SIM_SEEDS").unwrap_or(40) {
        // One thread and a seeded jitter make a run repeatable.
        fastrand::seed(seed);
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let facts = Log::default();
        let run = std::panic::AssertUnwindSafe(|| runtime.block_on(simulate(seed, &facts)));
        if std::panic::catch_unwind(run).is_err() {
            facts.all().iter().for_each(|fact| println!("{fact:?}"));
            panic!("repeat this with WA_SIM_FIRST_SEED={seed} WA_SIM_SEEDS=1");
        }
    }
}

async fn simulate(seed: u64, facts: &Log<Fact>) {
    let (mut rng, log) = (Rng::with_seed(!seed), facts.clone());
    let witness = move |fact| log.push(fact);
    let rig = Rig::on(Ids::for_seed(seed), &ledger::settings(seed / 2 % 2 * 500));
    ledger::watch(&rig.phone, witness.clone());
    let mut running = start(&rig, witness.clone()).await;
    let (mut messages, mut jobs) = (0, 0);
    for _ in 0..STEPS {
        match rng.u8(..20) {
            0..6 => {
                let burst = messages..messages + rng.usize(1..5);
                messages = burst.end;
                rig.phone.receive(burst.map(ledger::inbound));
            }
            6 if messages > 0 => rig.phone.receive([ledger::inbound(rng.usize(..messages))]),
            6..9 => {
                jobs += 1;
                for nth in Ledger::of(facts.all()).open_jobs(jobs) {
                    let (session, witness) = (job(&running), witness.clone());
                    rig.sim.spawn(async move { ledger::run_job(&session, nth, &witness).await });
                }
            }
            9..17 => inject_fault(&rig, &mut rng),
            kind => {
                if kind == 17 {
                    rig.run(running.stop_within(SECOND * rng.u32(..4))).await;
                } else {
                    rig.crash(running).await;
                }
                rig.sim.fail_store(None);
                pass_time(&rig, &mut rng).await;
                running = start(&rig, witness.clone()).await;
            }
        }
        pass_time(&rig, &mut rng).await;
    }

    rig.sim.fail_store(None);
    rig.sim.advance(HOUR).await;
    // Faults that are still queued may take some tries to use up.
    for _ in 0..STEPS {
        let Some(nth) = Ledger::of(facts.all()).open_jobs(jobs).pop() else { break };
        rig.run(ledger::run_job(&job(&running), nth, &witness)).await;
    }
    let health = running.health().remove(0);
    assert_eq!((health.busy_sessions, health.busy_chats), (0, 0), "a lane is stuck");
    let ledger = Ledger::of(facts.all());
    ledger.audit(rig.ids, (messages, jobs), &rig.disk).await;
    let mut attempts = BTreeMap::new();
    for (batch, attempt) in &ledger.turns {
        let before = attempts.insert(batch, *attempt);
        assert!(before < Some(*attempt), "{batch:?} ran again as attempt {attempt}");
    }
}

async fn start(rig: &Rig, witness: impl Witness) -> Running {
    let clock = rig.sim.clock().clone();
    let agent = async move |turn: Turn| {
        ledger::answer(&turn, &witness).await?;
        match fastrand::u8(..8) {
            0 => return Err("it failed after its reply".into()),
            1 => clock.sleep(2 * SECOND).await,
            _ => {}
        }
        Ok(())
    };
    rig.builder().turn_attempts(u32::MAX).build().unwrap().start(agent).await.unwrap()
}

fn inject_fault(rig: &Rig, rng: &mut Rng) {
    use StoreFault::{Bindings, Everything, WriteAnswers, Writes};
    match rng.u8(..8) {
        0..3 => {
            let faults = [
                SendFault::None,
                SendFault::LoseAnswer,
                SendFault::Hang,
                refuse(Retryable),
                refuse(Permanent),
            ];
            rig.phone.fail_sends([(); 2].map(|()| faults[rng.usize(..faults.len())].clone()));
        }
        3 => {
            rig.phone.fail_connects(vec![error(Retryable); rng.usize(..3)]);
            rig.phone.disconnect(error(Retryable));
        }
        4 => *rig.line.latency.lock() = SECOND * rng.u32(..2),
        5 => rig.sim.fail_store(None),
        _ => rig.sim.fail_store(rng.choice([Everything, Writes, WriteAnswers, Bindings])),
    }
}

/// Often only a few polls, so that the next step lands in the middle of the channel's work.
async fn pass_time(rig: &Rig, rng: &mut Rng) {
    match rng.u8(..20) {
        0..11 => {
            for _ in 0..rng.u8(..4) {
                tokio::task::yield_now().await;
            }
        }
        11..19 => rig.sim.advance(Duration::from_millis(rng.u64(..4000))).await,
        _ => rig.sim.advance(SECOND * rng.u32(..900)).await,
    }
}
