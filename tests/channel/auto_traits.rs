//! `Send` and `Sync` are part of the API, and a private change can lose them. The compiler checks.

use std::error::Error;

use wa_channel::admin::{Admin, AdminError, BindingFilter, Expiry};
use wa_channel::bindings::{ThreadBinding, ThreadRouter};
use wa_channel::channel::{Download, MediaError, Tool, ToolError};
use wa_channel::config::ConfigError;
use wa_channel::message::{Content, Media};
use wa_channel::relay::Decision;
use wa_channel::routing::{ConfigResolver, Origin};
use wa_channel::sim::Simulation;
use wa_channel::whatsapp::AccessPolicy;
use wa_channel::*;

fn send(_: impl Send) {}

const fn shared<T: Send + Sync + 'static>() {}

const fn error<T: Error + Send + Sync + 'static>() {}

/// Stands for any argument, in closures that are never called.
fn any<T>() -> T {
    unreachable!()
}

const _: () = {
    shared::<(ChannelBuilder, WhatsAppChannel, Running, Turn, Session, Admin, Simulation)>();
    shared::<(Config, Hooks, Tool, Action, AccessPolicy, ConfigResolver, ThreadRouter)>();
    error::<AdminError>();
    error::<ChannelError>();
    error::<ConfigError>();
    error::<MediaError>();
    error::<SendError>();
    error::<StoreError>();
    error::<ToolError>();
    error::<TransportError>();
};

const _: fn(WhatsAppChannel, Running) = |channel, running| {
    send(channel.start(async |_: Turn| Ok(())));
    send((running.start_account(any()), running.stop_account(any()), running.reload(any())));
    send((running.stop(), any::<Running>().stop_within(any())));
};

const _: fn(Turn, Session, &Media) = |turn, session, media| {
    send((turn.reply(""), turn.perform(any()), turn.spawn(any(), any()), turn.follow_up()));
    send((turn.call_tool("", any()), turn.download(media), any::<Download>().bytes()));
    send((session.send("", ""), session.perform(any()), session.sessions_send(any(), "")));
};

const _: fn(ThreadRouter, ThreadBinding, &Origin<'_>, &Content) =
    |router, binding, origin, content| {
        send((
            router.record(binding),
            router.route(origin, content, any()),
            router.sweep(any(), any()),
        ));
        send((router.spawn(any(), any()), router.spawned(any())));
    };

const _: fn(Admin, &AccountId, &Address) = |admin, account, person| {
    send((
        admin.accounts(),
        admin.status(),
        admin.export(),
        admin.import(""),
        Admin::check_export(""),
    ));
    send((admin.bindings(BindingFilter::default()), admin.clear_bindings(any())));
    send((admin.expire_bindings(Expiry::Either, false), admin.dead_letters(account)));
    send((admin.retry_dead_letter(account, ""), admin.discard_dead_letter(account, "")));
    send((admin.pairing(account), admin.approve_code(account, ""), admin.approve(account, person)));
    send((
        admin.revoke(account, person),
        admin.pause(account, person),
        admin.resume(account, person),
    ));
    send((admin.relay_cards(account), admin.decide(account, any(), Decision::Skip)));
};

const _: fn(Simulation) = |sim| send((sim.settle(), sim.advance(any()), sim.run(async {})));
