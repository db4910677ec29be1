//! Plays each input to a running channel, and waits until it has done all that it can.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use crate::{
    AccountId, Action, AgentId, BoxError, Config, MessageId, Peer, Running, SendError, SessionKey,
    ThreadBindingStore, Turn, WhatsAppChannel,
    hooks::{DropReason, Dropped, HookContext},
    runtime::Clock,
    sim::{SimulatedTransport, Simulation, WireEvent},
    store::StateStore,
    whatsapp::{
        ChannelError,
        transport::{InboundMessage, TransportEvent},
    },
};
use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;

use super::{events, output::Output, steps::Step};

pub(super) struct Stage {
    sim: Simulation,
    channel: WhatsAppChannel,
    running: Option<Running>,
    output: Output,
    answers: Arc<Mutex<VecDeque<String>>>,
    pruned: Arc<Mutex<HashSet<SessionKey>>>,
    sent: Arc<Mutex<HashSet<MessageId>>>,
    account: AccountId,
    /// The linked number of any account that is given none.
    me: Option<Peer>,
    prepared: HashSet<AccountId>,
    is_disabled: bool,
}

impl Stage {
    pub(super) async fn open(
        config: Config,
        store: impl StateStore + ThreadBindingStore + 'static,
        start: DateTime<Utc>,
        as_json: bool,
        account: AccountId,
        me: Option<Peer>,
    ) -> Result<Self, BoxError> {
        let sim = Simulation::starting_at(start)?;
        let output = Output::new(sim.clock().clone(), as_json);
        let listed = config.account_ids();
        let pruned = Arc::<Mutex<HashSet<_>>>::default();
        let gone = Arc::clone(&pruned);
        let channel = sim.channel(store).config(config).hooks(events::hooks(&output));
        let channel =
            channel.session_exists(async move |key| Ok(!gone.lock().contains(&key))).build()?;
        let (answers, prepared) = Default::default();
        let mut stage = Self {
            sim,
            channel,
            running: None,
            output,
            answers,
            pruned,
            sent: Arc::default(),
            account,
            me,
            prepared,
            is_disabled: false,
        };
        for account in listed.iter().chain([&stage.account.clone()]) {
            stage.prepare(account);
        }
        stage.start().await?;
        Ok(stage)
    }

    pub(super) fn output(&self) -> Output {
        self.output.clone()
    }

    pub(super) async fn receive(&self, messages: Vec<InboundMessage>) {
        if let Some(latest) = messages.iter().filter_map(|message| message.timestamp).max() {
            self.pass_time(Some(latest)).await;
        }
        if self.is_disabled {
            // No socket of a disabled account is connected, so the channel would never see these.
            let context = HookContext::new("whatsapp", self.account.clone());
            for message in messages {
                events::dropped(
                    &self.output,
                    &Dropped::new(context.clone(), message.id, DropReason::Disabled),
                );
            }
        } else if !messages.is_empty() {
            self.transport().receive(messages);
            self.sim.settle().await;
        }
    }

    /// Gives the channel what a webhook holds besides messages.
    pub(super) async fn report(&self, news: Vec<TransportEvent>, ignored: &[String]) {
        ignored.iter().for_each(|field| events::ignored(&self.output, &self.account, field));
        for event in news {
            match event {
                // The channel has no session to tell, but an operator wants to see it.
                TransportEvent::Receipt(receipt) if !self.sent.lock().contains(&receipt.id) => {
                    events::foreign_status(&self.output, &self.account, &receipt);
                }
                event => self.transport().emit(event),
            }
            self.sim.settle().await;
        }
    }

    pub(super) async fn take(&mut self, step: Step) -> Result<(), BoxError> {
        match step {
            Step::Send { session, agent, to, text } => {
                self.perform(session, agent, Action::text(text).to(to));
            }
            Step::React { session, agent, to, message_id, emoji } => {
                self.perform(session, agent, Action::react(message_id, emoji).to(to));
            }
            Step::Poll { session, agent, to, question, options } => {
                self.perform(session, agent, Action::poll(question, options).to(to));
            }
            Step::Answer { text } => self.answers.lock().push_back(text),
            Step::Wait { seconds } => {
                let end = TimeDelta::from_std(seconds).ok();
                let end = end.and_then(|wait| self.sim.clock().now().checked_add_signed(wait));
                self.pass_time(Some(end.unwrap_or(DateTime::<Utc>::MAX_UTC))).await;
            }
            Step::Restart {} => {
                self.stop().await;
                self.start().await?;
            }
            Step::Prune { session } => drop(self.pruned.lock().insert(session)),
            Step::Approve { peer } => {
                if let Some(running) = self.running.as_ref().filter(|_| !self.is_disabled) {
                    running.admin().approve(&self.account, &peer).await?;
                }
            }
            Step::Alias { lid, phone } => {
                self.transport().emit(TransportEvent::Alias { hidden: lid, phone });
            }
            Step::Account { id, me } => {
                self.prepare(&id);
                self.account = id;
                me.into_iter().for_each(|me| self.transport().link_as(me));
                self.start_account().await?;
            }
        }
        self.sim.settle().await;
        Ok(())
    }

    /// Lets what is batched or paced come out, and stops.
    pub(super) async fn close(mut self) {
        self.pass_time(None).await;
        self.stop().await;
    }

    async fn start(&mut self) -> Result<(), BoxError> {
        let (output, answers) = (self.output(), Arc::clone(&self.answers));
        let agent = async move |turn: Turn| {
            events::turn(&output, &turn);
            let answer = answers.lock().pop_front();
            if let Some(answer) = answer {
                // The `message_sent` hook prints any refusal.
                drop(turn.reply(answer).await);
            }
            Ok(())
        };
        self.running = Some(self.channel.start(agent).await?);
        self.start_account().await?;
        self.sim.settle().await;
        Ok(())
    }

    async fn start_account(&mut self) -> Result<(), ChannelError> {
        let Some(running) = &self.running else { return Ok(()) };
        let started = running.start_account(&self.account).await;
        self.is_disabled = matches!(started, Err(ChannelError::Disabled(_)));
        if self.is_disabled { Ok(()) } else { started }
    }

    async fn stop(&mut self) {
        if let Some(running) = self.running.take() {
            self.sim.run(running.stop()).await;
        }
    }

    fn transport(&self) -> SimulatedTransport {
        self.sim.transport(&self.account)
    }

    fn prepare(&mut self, account: &AccountId) {
        if self.prepared.insert(account.clone()) {
            let (transport, output, account) =
                (self.sim.transport(account), self.output(), account.clone());
            let sent = Arc::clone(&self.sent);
            transport.observe(move |event| {
                events::wire(&output, &account, &event);
                if let WireEvent::Sent(message) = event {
                    sent.lock().extend(message.id);
                }
            });
            self.me.iter().for_each(|me| transport.link_as(me.clone()));
        }
    }

    fn perform(&self, session: SessionKey, agent: Option<AgentId>, action: Action) {
        let Some(running) = &self.running else { return };
        let session = running.session(session).on_account(self.account.clone());
        let session = agent.map_or_else(|| session.clone(), |agent| session.as_agent(agent));
        let (output, account) = (self.output(), self.account.clone());
        self.sim.spawn(async move {
            // With no account to send on, no hook hears of it.
            if let Err(error @ SendError::NotRunning) = session.perform(action).await {
                events::not_sent(&output, &HookContext::new("whatsapp", account), &error);
            }
        });
    }

    /// Moves the clock to `end`, or until nothing is queued. Queued work happens at its own time.
    async fn pass_time(&self, end: Option<DateTime<Utc>>) {
        let clock = self.sim.clock();
        let is_busy = || {
            let mut accounts = self.running.iter().flat_map(Running::health);
            accounts.any(|account| account.busy_sessions + account.busy_chats > 0)
        };
        while let Some(next) = clock.next_wake().filter(|next| end.is_none_or(|end| *next < end))
            && is_busy()
            && !self.output.has_failed()
        {
            clock.advance_to(next);
            self.sim.settle().await;
        }
        end.into_iter().for_each(|end| clock.advance_to(end));
        self.sim.settle().await;
    }
}
