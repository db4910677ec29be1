//! The command line, and the request that each admin command makes.

use std::path::PathBuf;

use clap::{ArgMatches, Args, FromArgMatches};

use super::{check, location::Location, replay};
use crate::{
    AccountId, Address, MessageId, SessionKey,
    admin::{
        BindingFilter, Expiry,
        protocol::{Operation, Request},
    },
    relay::CardId,
};

/// Every `wa-channel` subcommand. It is a [`clap::Subcommand`].
pub struct Command(pub(super) Subcommand);

#[derive(clap::Subcommand)]
pub(super) enum Subcommand {
    /// Runs logged messages through the real channel, and says what became of each
    Replay(replay::Args),
    /// Checks a config, and says who can reach which agent and who shares a session
    Check(check::Args),
    #[command(flatten)]
    Admin(AdminCommand),
}

#[derive(clap::Subcommand)]
pub(super) enum AdminCommand {
    /// Shows each account's link, queues, dead letters, pauses and recent drops
    Status(Store),
    /// Lists, clears and expires reply-quote bindings
    #[command(subcommand)]
    Threadbindings(Bindings),
    /// Lists, retries and discards the turns that kept failing
    #[command(subcommand)]
    Deadletters(DeadLetters),
    /// Lists, approves and revokes senders under `dmPolicy: "pairing"`
    #[command(subcommand)]
    Pairing(Pairing),
    /// Lists and answers the relay's cards
    #[command(subcommand)]
    Relay(Relay),
    /// Stops the agent from answering in a chat
    Pause(About<Chat>),
    /// Ends any pause of a chat
    Resume(About<Chat>),
    /// Writes the whole state to standard output, as JSON Lines
    Export(Store),
    /// Fills a new store from an export
    Import {
        /// The export [default: standard input]
        file: Option<PathBuf>,
        #[command(flatten)]
        store: Store,
    },
}

#[derive(Args)]
pub(super) struct Store {
    /// The host's state directory, or its postgres:// URL
    #[arg(long, value_name = "DIR")]
    pub(super) state: Location,
    /// Print one JSON object a line
    #[arg(long)]
    pub(super) json: bool,
}

/// A subject on one account.
#[derive(Args)]
pub(super) struct About<T: Args> {
    #[command(flatten)]
    subject: T,
    /// The account, where the store has several
    #[arg(long, value_name = "ID")]
    account: Option<AccountId>,
    #[command(flatten)]
    store: Store,
}

#[derive(Args)]
pub(super) struct Everything {}

#[derive(Args)]
pub(super) struct Chat {
    /// A phone number with its country code, or a WhatsApp id
    #[arg(value_parser = Address::parse_international)]
    address: Address,
}

#[derive(clap::Subcommand)]
pub(super) enum Bindings {
    /// Lists bindings, expired or not
    List(About<OfSession>),
    /// Removes the bindings of a message or of a session
    Clear(About<ToClear>),
    /// Removes the bindings that have reached the limits that the host last ran with
    Expire {
        /// Apply only the idle limit
        #[arg(long, conflicts_with = "max_age")]
        idle: bool,
        /// Apply only the age limit
        #[arg(long)]
        max_age: bool,
        /// Only count them
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        store: Store,
    },
}

#[derive(Args)]
pub(super) struct OfSession {
    /// Only this session's
    #[arg(long, value_name = "KEY")]
    session: Option<SessionKey>,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
pub(super) struct ToClear {
    /// The message's id, in whichever chat
    #[arg(long, value_name = "ID")]
    stanza_id: Option<MessageId>,
    /// The session
    #[arg(long, value_name = "KEY")]
    session: Option<SessionKey>,
}

#[derive(clap::Subcommand)]
pub(super) enum DeadLetters {
    /// Lists them, oldest first
    List(About<Everything>),
    /// Queues one again
    Retry(About<Letter>),
    /// Removes one for good
    Discard(About<Letter>),
}

#[derive(Args)]
pub(super) struct Letter {
    /// The dead letter's id
    id: String,
}

#[derive(clap::Subcommand)]
pub(super) enum Pairing {
    /// Lists pending codes and approved senders
    List(About<Everything>),
    /// Approves a sender
    Approve(About<CodeOrSender>),
    /// Takes back an approval or a pending code
    Revoke(About<Chat>),
}

#[derive(Args)]
pub(super) struct CodeOrSender {
    /// Their code, or their number with + and its country code
    who: String,
}

#[derive(clap::Subcommand)]
pub(super) enum Relay {
    /// Lists the cards that can still be answered, and the messages that were held back
    List(About<Everything>),
    /// Approves a card's suggestion, or your own text
    Send(About<Approval>),
    /// Closes a card, and sends nothing
    Skip(About<OfCard>),
}

#[derive(Args)]
pub(super) struct OfCard {
    /// The card's id
    card: CardId,
}

#[derive(Args)]
pub(super) struct Approval {
    /// The card's id
    card: CardId,
    /// The text to send [default: the suggestion]
    text: Option<String>,
}

impl<T: Args> About<T> {
    fn request(
        self,
        operation: impl FnOnce(T, Option<AccountId>) -> Operation,
    ) -> (Store, Request) {
        let operation = operation(self.subject, self.account.clone());
        (self.store, Request { account: self.account, operation })
    }
}

impl AdminCommand {
    pub(super) fn into_request(self) -> (Store, Request) {
        let whole = |store, operation| (store, Request { account: None, operation });
        let filter = |account, session, stanza_id| {
            BindingFilter::builder().account(account).session(session).stanza_id(stanza_id).build()
        };
        match self {
            Self::Status(store) => whole(store, Operation::Status),
            Self::Export(store) => whole(store, Operation::Export),
            Self::Import { file, store } => {
                whole(store, Operation::Import(file.unwrap_or("-".into())))
            }
            Self::Threadbindings(Bindings::List(about)) => about
                .request(|of, account| Operation::ListBindings(filter(account, of.session, None))),
            Self::Threadbindings(Bindings::Clear(about)) => about.request(|of, account| {
                Operation::ClearBindings(filter(account, of.session, of.stanza_id))
            }),
            Self::Threadbindings(Bindings::Expire { idle, max_age, dry_run, store }) => {
                let expiry = match (idle, max_age) {
                    (true, _) => Expiry::Idle,
                    (_, true) => Expiry::MaxAge,
                    _ => Expiry::Either,
                };
                whole(store, Operation::ExpireBindings { expiry, dry_run })
            }
            Self::Deadletters(DeadLetters::List(about)) => {
                about.request(|_, _| Operation::ListDeadLetters)
            }
            Self::Deadletters(DeadLetters::Retry(about)) => {
                about.request(|it, _| Operation::RetryDeadLetter(it.id))
            }
            Self::Deadletters(DeadLetters::Discard(about)) => {
                about.request(|it, _| Operation::DiscardDeadLetter(it.id))
            }
            Self::Pairing(Pairing::List(about)) => about.request(|_, _| Operation::ListPairing),
            // A code can be all digits, so only what has a + or an @ is taken as an address.
            Self::Pairing(Pairing::Approve(about)) => about.request(|it, _| {
                it.who.parse().map_or(Operation::ApproveCode(it.who), Operation::Approve)
            }),
            Self::Pairing(Pairing::Revoke(about)) => {
                about.request(|it, _| Operation::Revoke(it.address))
            }
            Self::Relay(Relay::List(about)) => about.request(|_, _| Operation::ListCards),
            Self::Relay(Relay::Send(about)) => {
                about.request(|it, _| Operation::SendCard(it.card, it.text))
            }
            Self::Relay(Relay::Skip(about)) => about.request(|it, _| Operation::SkipCard(it.card)),
            Self::Pause(about) => about.request(|it, _| Operation::Pause(it.address)),
            Self::Resume(about) => about.request(|it, _| Operation::Resume(it.address)),
        }
    }
}

// Written out, so that the variants stay private and can change.
impl FromArgMatches for Command {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Subcommand::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

impl clap::Subcommand for Command {
    fn augment_subcommands(command: clap::Command) -> clap::Command {
        Subcommand::augment_subcommands(command)
    }

    fn augment_subcommands_for_update(command: clap::Command) -> clap::Command {
        Subcommand::augment_subcommands_for_update(command)
    }

    fn has_subcommand(name: &str) -> bool {
        Subcommand::has_subcommand(name)
    }
}

impl std::fmt::Debug for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Command").finish_non_exhaustive()
    }
}
