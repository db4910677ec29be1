//! A WhatsApp server on loopback, with real Noise, Signal and media encryption, and the phones
//! behind it. It is built from the client's reading of the protocol, so it cannot show that
//! WhatsApp agrees.

mod http;
mod noise;
mod phone;
mod queries;
mod server;
mod time;

pub use server::{Sent, Server, State};
pub use time::{eventually, patiently, skip};
use whatsapp_rust::{Jid, wacore_binary::Node};

/// Somebody with a WhatsApp account.
#[derive(Clone, Copy, PartialEq)]
pub struct Person {
    pub number: &'static str,
    pub lid: &'static str,
}

/// The account that the device is linked to.
pub const OWNER: Person = Person { number: "15550000001", lid: "900000000000001" };
pub const ANA: Person = Person { number: "15550000002", lid: "900000000000002" };
/// A group of the two, addressed by LID.
pub const GROUP: &str = "120363000000000001@g.us";
const DEVICE: u16 = 7;

impl Person {
    pub fn by_number(self) -> Jid {
        Jid::pn(self.number)
    }

    pub fn by_lid(self) -> Jid {
        Jid::lid(self.lid)
    }

    fn named(user: &str) -> Option<Self> {
        [OWNER, ANA].into_iter().find(|person| person.number == user || person.lid == user)
    }
}

/// A stanza's attribute, or nothing.
pub fn attr(node: &Node, name: &str) -> String {
    node.attrs.get(name).map(|value| value.as_str().into_owned()).unwrap_or_default()
}

fn bytes(node: &Node) -> Vec<u8> {
    node.as_node_ref().content_bytes().expect("a node with bytes").to_vec()
}

/// `node!("tag", "name" => value, ..)` starts a stanza.
#[macro_export]
macro_rules! node {
    ($tag:literal $(, $name:literal => $value:expr)* $(,)?) => {
        whatsapp_rust::NodeBuilder::new($tag)$(.attr($name, $value))*
    };
}
