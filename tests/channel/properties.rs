//! Rules that hold for any input.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use wa_channel::routing::{ConfigResolver, Origin};
use wa_channel::whatsapp::baileys;
use wa_channel::{Address, Config, SessionKey, SessionKeyResolver};

use crate::harness::{file, parse, peer};
use crate::wire::{ANA, with_content};

/// JSON of any shape, made of keys that the parsers know.
fn shapes(keys: &'static str) -> impl Strategy<Value = Value> {
    let key = prop::sample::select(keys.split_whitespace().collect::<Vec<_>>());
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "[+0-9a-z@.*é ]{0,12}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 3, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((key.clone(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_an_error_or_an_address_that_reads_back(
        text in r"(whatsapp:|tel:|wa\.me/|US\.|\+|00|é)?[0-9]{0,12}[0-9 ().:_é-]{0,4}(@lid|@g\.us|@c\.us|@hosted|@é)?",
    ) {
        if let Ok(address) = Address::parse_international(&text) {
            prop_assert_eq!(address.jid().parse(), Ok(address.clone()));
            prop_assert!(peer(&address.to_string()).is(&address));
        }
    }

    #[test]
    fn all_spellings_of_a_number_agree(
        country in "[1-9][0-9]{0,2}", rest in "[0-9]{6,12}", gap in "[ .-]{0,2}", device in 0..99,
    ) {
        for spelling in [
            format!("+{country}{gap}(0){rest}"),
            format!("00{gap}{country}{gap}{rest}"),
            format!("whatsapp:+{gap}({country}){rest}"),
            format!("wa.me/{country}{rest}"),
            format!("{country}{rest}:{device}@s.whatsapp.net"),
        ] {
            prop_assert_eq!(parse::<Address>(&spelling).to_string(), format!("+{country}{rest}"));
        }
    }

    #[test]
    fn any_message_is_read_or_refused_once(
        content in shapes("conversation imageMessage ephemeralMessage message contextInfo stanzaId \
            quotedMessage protocolMessage key id type fileLength low high mentionedJid"),
        cut in 0..400_usize,
    ) {
        let text: String = with_content(ANA, content).0.to_string().chars().take(cut).collect();
        prop_assert_eq!(baileys::parse(&text).len(), 1);
    }

    #[test]
    fn any_config_loads_or_is_refused_with_a_path(
        key in "allowFrom|groups|accounts|threadBindings|ackReaction|actions|maxBacklogHours",
        value in shapes("* default tools allow idleHours emoji polls allowFrom debounceMs"),
    ) {
        if let Err(error) = file(json!({ key: value })).to_string().parse::<Config>() {
            prop_assert!(error.path.starts_with("channels.whatsapp."), "{error}");
        }
    }

    #[test]
    fn file_names_never_collide_even_where_case_is_ignored(
        stem in prop::sample::select(vec![0, 155, 400]),
        tails in prop::collection::hash_set("[aA3%:~/.é-]{1,4}", 2..40),
    ) {
        let name = |tail| parse::<SessionKey>(&format!("{}{tail}", "k".repeat(stem))).to_file_name();
        let names: std::collections::HashSet<_> =
            tails.iter().map(|tail| name(tail).to_lowercase()).collect();
        prop_assert_eq!(names.len(), tails.len());
    }

    #[test]
    fn two_people_never_share_a_session_by_default(
        people in prop::collection::hash_set(r"\+1555000[01]|1555000[01]@lid|US\.1555000[aA]", 2),
        accounts in prop::array::uniform2("default|work|dm|group"),
    ) {
        let resolver = ConfigResolver::new(&Config::default());
        let mut keys = people.iter().zip(&accounts).map(|(person, account)| {
            resolver.resolve(&Origin::direct(&parse(account), &peer(person))).session_key
        });
        prop_assert_ne!(keys.next(), keys.next());
    }
}
