//! Addresses, ids and session keys as text.

use wa_channel::config::AllowList;
use wa_channel::{AccountId, Address, AddressKind, AgentId, MessageId, SessionKey};

use crate::harness::{assert_has, parse, peer};
use crate::wire::{ANA, ANA_LID, GROUP};

#[test]
fn a_number_is_read_as_people_paste_it() {
    for spelling in [
        "+44 7700 900123",
        "+44 (0)7700-900.123",
        "0044 (7700) 900123",
        "\u{202a}+44\u{a0}7700\u{2011}900123\u{202c}",
        "WhatsApp:+447700900123",
        "tel:+44-7700-900123",
        "https://wa.me/447700900123",
        "447700900123:12@S.WhatsApp.NET",
        "447700900123@c.us",
    ] {
        let address: Address = parse(spelling);
        assert_eq!(address.to_string(), "+447700900123", "{spelling}");
        assert_eq!(address.jid(), "447700900123@s.whatsapp.net");
    }
}

#[test]
fn digits_are_never_salvaged() {
    for text in [
        "",
        "+",
        "+123456",
        "+1234567890123456",
        "07700 900123",
        "+1555000000O",
        "+15550000002 x12",
        "+15550000002, +15550000003",
        "+1555000 +1555001",
        "telegram:15550000002",
        "15550000002@example.com",
        "status@broadcast",
    ] {
        assert!(Address::parse_international(text).is_err(), "{text:?}");
    }
    assert_has("5550000002".parse::<Address>().unwrap_err(), "country code");
}

#[test]
fn the_server_decides_what_an_id_names() {
    for (text, kind, shown) in [
        ("900000000000002:3@LID", AddressKind::Hidden, ANA_LID),
        ("15550000002@hosted.lid", AddressKind::Hidden, "15550000002@hosted.lid"),
        ("US.15550000AbC", AddressKind::Hidden, "US.15550000AbC"),
        (GROUP, AddressKind::Group, GROUP),
        ("15550000002-1600000000@g.us", AddressKind::Group, "15550000002-1600000000@g.us"),
        ("1203630001@newsletter", AddressKind::Newsletter, "1203630001@newsletter"),
    ] {
        let address: Address = parse(text);
        assert_eq!((address.kind(), address.to_string().as_str()), (kind, shown));
    }
    assert!(!peer("15550000002@lid").is(&parse(ANA)));
}

#[test]
fn a_prefixed_wildcard_is_the_wildcard() {
    assert_eq!(AllowList::parse(["whatsapp:*"]), Ok(AllowList::anyone()));
}

#[test]
fn names_are_trimmed_and_lower_cased_and_ids_have_a_limit() {
    assert_eq!(parse::<AccountId>(" Work "), "work");
    assert_eq!(parse::<AgentId>("COACH"), "coach");
    assert_eq!(parse::<SessionKey>(&"k".repeat(512)).as_str().len(), 512);
    assert_has("k".repeat(513).parse::<SessionKey>().unwrap_err(), "512");
    assert_has("k".repeat(513).parse::<MessageId>().unwrap_err(), "512");
    assert!("".parse::<SessionKey>().is_err() && "a\0b".parse::<SessionKey>().is_err());
}

#[test]
fn a_hosts_own_key_is_kept_as_given() {
    for (text, agent) in
        [("session:Standup", None), ("agent:wa-relay:whatsapp:+15551234567", Some("wa-relay"))]
    {
        let key: SessionKey = parse(text);
        assert_eq!((key.as_str(), key.agent()), (text, agent.map(parse)));
    }
}

#[test]
fn a_file_name_is_one_harmless_path_component() {
    for key in
        ["..", "../../x", "a\\b", "con", "lpt1", "nul.txt", "-rf", "trailing ", &"é".repeat(256)]
    {
        let name = parse::<SessionKey>(key).to_file_name();
        assert!(name != key && name.len() <= 255 && !name.starts_with('-'), "{name}");
        assert!(name.is_ascii() && !name.contains(['/', '\\', ':', '.', ' ']), "{name}");
    }
}
