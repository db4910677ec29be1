//! A person's phone: a client that never connects, and lends its Signal store.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use whatsapp_rust::{
    Client, EncType, Jid, NodeBuilder, TokioRuntime,
    buffa::Message as _,
    prelude::wa,
    store::persistence_manager::PersistenceManager,
    wacore::{messages::MessageUtils, prekeys::PreKeyUtils, store::in_memory::InMemoryBackend},
    wacore_binary::Node,
};

use crate::{DEVICE, OWNER, attr, bytes, node};

pub(crate) struct Phone(Arc<Client>);

impl Phone {
    pub(crate) async fn new() -> Self {
        let keys = PersistenceManager::new(Arc::new(InMemoryBackend::new())).await.unwrap();
        let client = Client::builder()
            .with_runtime(TokioRuntime)
            .with_persistence_manager(Arc::new(keys))
            .with_transport_factory(offline::Offline)
            .with_http_client(offline::Offline);
        Self(client.build().await.unwrap().into_client())
    }

    /// What a phone sends when it has scanned `qr_code`.
    pub(crate) fn approve(&self, qr_code: &str) -> Vec<u8> {
        let field = |at| BASE64_STANDARD.decode(qr_code.split(',').nth(at).unwrap()).unwrap();
        let (device_key, secret) = (field(2), field(3));
        let account = self.0.persistence_manager().get_device_snapshot().identity_key.clone();
        let details = wa::ADVDeviceIdentity { key_index: Some(1), ..Default::default() };
        let details = details.encode_to_vec();
        let signed = [&[6, 0], &details[..], &device_key].concat();
        let signature = account.private_key.calculate_signature(&signed, &mut rand::rng());
        let identity = wa::ADVSignedDeviceIdentity {
            details: Some(details),
            account_signature_key: Some(account.public_key.public_key_bytes().into()),
            account_signature: Some(signature.unwrap().to_vec()),
            ..Default::default()
        };
        let details = identity.encode_to_vec();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(&secret).unwrap().chain_update(&details);
        let (details, hmac) = (Some(details), Some(mac.finalize().into_bytes().to_vec()));
        wa::ADVSignedDeviceIdentityHMAC { details, hmac, ..Default::default() }.encode_to_vec()
    }

    /// The keys with which another device starts a session.
    pub(crate) fn public_keys(&self) -> Vec<Node> {
        let device = self.0.persistence_manager().get_device_snapshot();
        let signed = [
            node!("id").bytes(&device.signed_pre_key_id.to_be_bytes()[1..]),
            node!("value").bytes(device.signed_pre_key.public_key.public_key_bytes()),
            node!("signature").bytes(device.signed_pre_key_signature),
        ];
        let keys = [
            node!("registration").bytes(device.registration_id.to_be_bytes()),
            node!("identity").bytes(device.identity_key.public_key.public_key_bytes()),
            node!("skey").children(signed.map(NodeBuilder::build)),
        ];
        keys.map(NodeBuilder::build).into()
    }

    /// Returns the `<enc>` of `message` for the linked device, which published `device_keys`.
    pub(crate) async fn encrypt(&self, message: &wa::Message, device_keys: Vec<Node>) -> Node {
        let (signal, device) = (self.0.signal(), device());
        if !signal.validate_session(&device).await.unwrap() {
            let user = node!("user", "jid" => &device).children(device_keys).build();
            let answer = node!("iq").children([node!("list").children([user]).build()]).build();
            let keys = PreKeyUtils::parse_prekeys_response(&answer.as_node_ref(), &[].into());
            signal.install_prekey_bundle(&device, &keys.unwrap().bundles[&device]).await.unwrap();
        }
        let padded = MessageUtils::encode_and_pad(message);
        let (kind, sealed) = signal.encrypt_message(&device, &padded).await.unwrap();
        let kind = if kind == EncType::PreKeyMessage { "pkmsg" } else { "msg" };
        node!("enc", "v" => "2", "type" => kind).bytes(sealed).build()
    }

    pub(crate) async fn decrypt(&self, enc: &Node) -> wa::Message {
        let is_first = attr(enc, "type") == "pkmsg";
        let kind = if is_first { EncType::PreKeyMessage } else { EncType::Message };
        let signal = self.0.signal();
        let message = decode(&signal.decrypt_message(&device(), kind, &bytes(enc)).await.unwrap());
        if let Some(shared) = message.sender_key_distribution_message.as_option() {
            let group = shared.group_id.as_ref().unwrap().parse().unwrap();
            let key = shared.axolotl_sender_key_distribution_message.as_ref().unwrap();
            signal.process_sender_key_distribution(&group, &OWNER.by_lid(), key).await.unwrap();
        }
        message
    }

    pub(crate) async fn decrypt_in_group(&self, group: &Jid, enc: &Node) -> wa::Message {
        let (signal, sealed) = (self.0.signal(), bytes(enc));
        decode(&signal.decrypt_group_message(group, &OWNER.by_lid(), &sealed).await.unwrap())
    }
}

fn device() -> Jid {
    OWNER.by_lid().with_device(DEVICE)
}

fn decode(padded: &[u8]) -> wa::Message {
    wa::Message::decode_from_slice(MessageUtils::unpad_message_ref(padded, 2).unwrap()).unwrap()
}

mod offline {
    use std::sync::Arc;

    use whatsapp_rust::{
        anyhow::{Result, bail},
        async_channel::Receiver,
        async_trait,
        http::{HttpClient, HttpRequest, HttpResponse},
        transport::{Transport, TransportEvent, TransportFactory},
    };

    pub(super) struct Offline;

    #[async_trait]
    impl TransportFactory for Offline {
        async fn create_transport(&self) -> Result<(Arc<dyn Transport>, Receiver<TransportEvent>)> {
            bail!("a mock phone has no network")
        }
    }

    #[async_trait]
    impl HttpClient for Offline {
        async fn execute(&self, _: HttpRequest) -> Result<HttpResponse> {
            bail!("a mock phone has no network")
        }
    }
}
