//! The server's end of the Noise socket.

use axum::extract::ws::{Message, WebSocket};
use wacore_noise::{NoiseCipher, NoiseHandshake, test_util::build_cert_chain_bytes};
use whatsapp_rust::{
    buffa::Message as _,
    prelude::wa,
    wacore::{
        framing::{FrameDecoder, encode_frame},
        libsignal::protocol::KeyPair,
    },
    wacore_binary::{
        Node,
        consts::{NOISE_PATTERN_XX, NOISE_PATTERN_XXFALLBACK, WA_CONN_HEADER},
        marshal::{marshal, unmarshal_ref},
        util::unpack,
    },
};

pub(crate) struct Socket {
    frames: Frames,
    inbound: (NoiseCipher, u32),
    outbound: (NoiseCipher, u32),
}

impl Socket {
    /// Returns the socket, and what the client says about itself.
    pub(crate) async fn accept(mut socket: WebSocket) -> Option<(Self, wa::ClientPayload)> {
        let opening = socket.recv().await?.ok()?.into_data();
        let mut frames = Frames { socket, decoder: FrameDecoder::new() };
        frames.decoder.feed(opening.strip_prefix(&WA_CONN_HEADER).expect("the protocol's header"));
        let hello = frames.handshake().await?.client_hello.unwrap();

        // A client that remembers a server key is told that the key has changed.
        let resumes = hello.r#static.is_some();
        let pattern = if resumes { NOISE_PATTERN_XXFALLBACK } else { NOISE_PATTERN_XX };
        let mut noise = NoiseHandshake::new(pattern, &WA_CONN_HEADER).unwrap();
        let [fresh, lasting] = [(); 2].map(|()| KeyPair::generate(&mut rand::rng()));
        let theirs = hello.ephemeral.unwrap();
        let mut reply = wa::HandshakeMessage::default();
        let offer = reply.server_hello.get_or_insert_default();

        noise.authenticate(&theirs);
        noise.authenticate(offer.ephemeral.insert(fresh.public_key.public_key_bytes().into()));
        noise.mix_shared_secret(fresh.private_key.serialize(), &theirs).unwrap();
        let identity = lasting.public_key.public_key_bytes();
        offer.r#static = noise.encrypt(identity).ok();
        noise.mix_shared_secret(lasting.private_key.serialize(), &theirs).unwrap();
        offer.payload = noise.encrypt(&build_cert_chain_bytes(identity.try_into().unwrap())).ok();
        frames.write(&reply.encode_to_vec()).await;

        let finish = frames.handshake().await?.client_finish.unwrap();
        let their_identity = noise.decrypt(&finish.r#static.unwrap()).unwrap();
        noise.mix_shared_secret(fresh.private_key.serialize(), &their_identity).unwrap();
        let login = noise.decrypt(&finish.payload.unwrap()).unwrap();
        let (inbound, outbound) = noise.finish().unwrap();
        let socket = Self { frames, inbound: (inbound, 0), outbound: (outbound, 0) };
        Some((socket, wa::ClientPayload::decode_from_slice(&login).unwrap()))
    }

    pub(crate) async fn read(&mut self) -> Option<Node> {
        let mut frame = self.frames.read().await?;
        let (cipher, count) = &mut self.inbound;
        cipher.decrypt_in_place_with_counter(*count, &mut frame).unwrap();
        *count += 1;
        Some(unmarshal_ref(&unpack(&frame).unwrap()).unwrap().to_owned())
    }

    pub(crate) async fn write(&mut self, node: &Node) {
        let (cipher, count) = &mut self.outbound;
        let frame = cipher.encrypt_with_counter(*count, &marshal(node).unwrap()).unwrap();
        *count += 1;
        self.frames.write(&frame).await;
    }
}

struct Frames {
    socket: WebSocket,
    decoder: FrameDecoder,
}

impl Frames {
    async fn read(&mut self) -> Option<Vec<u8>> {
        loop {
            if let Some(frame) = self.decoder.decode_frame() {
                return Some(frame.into());
            }
            if let Message::Binary(data) = self.socket.recv().await?.ok()? {
                self.decoder.feed(&data);
            }
        }
    }

    async fn handshake(&mut self) -> Option<wa::HandshakeMessage> {
        Some(wa::HandshakeMessage::decode_from_slice(&self.read().await?).unwrap())
    }

    /// If the client has gone, the next read says so.
    async fn write(&mut self, frame: &[u8]) {
        drop(self.socket.send(Message::binary(encode_frame(frame, None).unwrap())).await);
    }
}
