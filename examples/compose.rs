//! The access policy, the resolver, the thread router and the hooks, with no channel around them.
//!
//! This is what a gateway that has its own pipeline would take: `cargo run --example compose`.

use std::sync::Arc;

use wa_channel::{
    BoxError, Config, Flow, Hooks, Peer,
    bindings::{BindingKey, ThreadBinding, ThreadRouter},
    chrono::Utc,
    hooks::{HookContext, MessageReceived, MessageSending},
    message::Message,
    routing::{ConfigResolver, Origin},
    store::MemoryStore,
    whatsapp::{AccessPolicy, baileys, format, transport::Inbound},
};

const CONFIG: &str = r#"{
    channels: { whatsapp: { allowFrom: ["+15550000002", "+15550000003"], threadBindings: {} } },
}"#;

const ARRIVALS: &str = r#"[
    { "key": { "remoteJid": "15550000002@s.whatsapp.net", "id": "M1" }, "message": {
        "extendedTextMessage": { "text": "The parser", "contextInfo": { "stanzaId": "OUT1" } } } },
    { "key": { "remoteJid": "15550000003@s.whatsapp.net", "id": "M2" }, "message": { "conversation": "Hi" } },
    { "key": { "remoteJid": "15550000004@s.whatsapp.net", "id": "M3" }, "message": { "conversation": "Buy" } }
]"#;

fn main() -> Result<(), BoxError> {
    futures::executor::block_on(run())
}

async fn run() -> Result<(), BoxError> {
    let config: Config = CONFIG.parse()?;
    let account = config.default_account();
    let context = HookContext::new("my-gateway", account.clone());
    let policy = AccessPolicy::new(&config, account);
    let resolver = ConfigResolver::new(&config);
    let router = ThreadRouter::new(config.thread_bindings(account), MemoryStore::new(), resolver);

    let hooks = Hooks::new();
    hooks.intercept(async |out: &mut MessageSending| {
        out.content.push_str(" _(stand-up bot)_");
        Ok(Flow::Continue)
    });
    hooks.for_channel("my-gateway").watch(async |event: &MessageReceived| {
        let session = event.context.session.as_ref().ok_or("no session")?;
        println!("{:?} goes to {session}", event.message.body());
        Ok(())
    });

    // Out: hooks, formatting, the gateway's own socket, and then the binding.
    let mut out = MessageSending::new(context.clone(), "What did you **ship**?".into());
    if hooks.dispatch(&mut out).await == Flow::Continue {
        println!("sending {:?}", format::from_markdown(&out.content, 4000));
        let (chat, stanza_id) = ("+15550000002".parse()?, "OUT1".parse()?);
        let key = BindingKey { account_id: account.clone(), chat, stanza_id };
        let session = "session:standup".parse()?;
        router.record(ThreadBinding::new(key, session, config.default_agent(), Utc::now())).await?;
    }

    // In: parsing, the policy, the route, and then hooks.
    for inbound in baileys::parse(ARRIVALS) {
        let (inbound, now) = (inbound?, Utc::now());
        let (sender, content) = match (policy.admit(&inbound, now), inbound.payload) {
            (Ok(sender), Inbound::Content(content)) => (sender, content),
            (Ok(_), _) => continue,
            (Err(reason), _) => {
                println!("{} is dropped: {reason}", inbound.id);
                continue;
            }
        };
        let chat =
            if inbound.chat.is_group() { Peer::from(inbound.chat.clone()) } else { sender.clone() };
        let mut origin = Origin::in_chat(account, &chat, &sender);
        origin.from_owner = policy.is_owner(&sender);
        let route = router.route(&origin, &content, now).await.route;
        let message = Arc::new(Message::new(inbound.id, inbound.chat, sender, now, content));
        let context = context.clone().with_message(&message).with_route(&route);
        let _ = hooks.dispatch(&MessageReceived::new(context, message)).await;
    }
    Ok(())
}
