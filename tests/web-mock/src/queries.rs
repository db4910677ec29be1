//! Answers to the client's `<iq>` queries. Whatever is not listed gets an empty success.

use whatsapp_rust::{Jid, NodeBuilder, wacore_binary::Node};

use crate::{ANA, GROUP, OWNER, Person, Server, attr, node};

pub(crate) fn answer(server: &Server, query: &Node) -> Node {
    let iq = node!("iq", "id" => attr(query, "id"), "from" => "s.whatsapp.net");
    let Some(asked) = query.children().and_then(<[_]>::first) else {
        return iq.attr("type", "result").build();
    };
    if let Some(code) = server.read(|state| state.refused_queries.get(&*asked.tag).copied()) {
        let error = node!("error", "code" => code, "text" => "refused");
        return iq.attr("type", "error").children([error.build()]).build();
    }
    let found = match (&*attr(query, "xmlns"), &*asked.tag) {
        ("encrypt", "count") => Some(node!("count", "value" => "800")),
        ("encrypt", "key") => {
            Some(list(asked.get_children_by_tag("user").map(|user| keys_of(server, user))))
        }
        ("encrypt", "registration") => {
            server.change(|state| state.device_keys = query.children().unwrap().into());
            None
        }
        ("usync", _) => {
            let users = asked.get_optional_child("list").unwrap().get_children_by_tag("user");
            Some(node!("usync").children([node!("result").build(), list(users.map(user)).build()]))
        }
        ("w:sync:app:state", _) => {
            let empty = |asked| node!("collection", "name" => attr(asked, "name")).build();
            Some(node!("sync").children(asked.get_children_by_tag("collection").map(empty)))
        }
        ("w:m", _) => {
            let host = node!("host", "hostname" => "media.invalid").build();
            Some(node!("media_conn", "auth" => "token", "ttl" => "3600").children([host]))
        }
        ("w:g2", _) => Some(group(server.read(|state| state.group_timer))),
        ("md", "link_code_companion_reg") => {
            let reference = node!("link_code_pairing_ref").bytes(*b"reference").build();
            Some(node!("link_code_companion_reg").children([reference]))
        }
        ("md", "remove-companion-device") => {
            server.change(|state| state.is_linked = false);
            None
        }
        _ => None,
    };
    iq.attr("type", "result").children(found.map(NodeBuilder::build)).build()
}

fn list(items: impl Iterator<Item = Node>) -> NodeBuilder {
    node!("list").children(items)
}

fn keys_of(server: &Server, asked: &Node) -> Node {
    let jid: Jid = attr(asked, "jid").parse().unwrap();
    let keys = server.phone(Person::named(&jid.user).unwrap()).public_keys();
    node!("user", "jid" => jid).children(keys).build()
}

fn user(asked: &Node) -> Node {
    let number = asked.get_optional_child("contact").and_then(Node::content_as_string);
    let jid = match number {
        Some(number) => Jid::pn(number.trim_start_matches('+')),
        None => attr(asked, "jid").parse().unwrap(),
    };
    let facts = match Person::named(&jid.user) {
        Some(person) => {
            let devices = node!("device-list").children([node!("device", "id" => "0").build()]);
            vec![
                node!("contact", "type" => "in"),
                node!("lid", "val" => person.by_lid()),
                node!("devices").children([devices.build()]),
            ]
        }
        None => vec![node!("contact", "type" => "out")],
    };
    node!("user", "jid" => jid).children(facts.into_iter().map(NodeBuilder::build)).build()
}

fn group(timer: Option<u32>) -> NodeBuilder {
    let members = [OWNER, ANA].map(|member| {
        node!("participant", "jid" => member.by_lid(), "phone_number" => member.by_number()).build()
    });
    let timer =
        timer.map(|seconds| node!("ephemeral", "expiration" => seconds.to_string()).build());
    let group = node!("group", "id" => GROUP, "subject" => "Team", "addressing_mode" => "lid");
    group.children(members.into_iter().chain(timer))
}
