//! What a client sends before it has logged in, and the files and replies that a login needs.

use std::path::Path;

use bytes::Bytes;

use crate::login::{Conversation, Mechanism, Proof, SigningKeys, Step, TokenRules};
use crate::routing::{Endpoints, PortRange, Sni};

/// The first byte picks the mechanism, and 0xff parts the messages. With no user, nobody gets in.
pub fn login(input: &[u8]) {
    let Some((choice, messages)) = input.split_first() else { return };
    let mut conversation = Conversation::new(Mechanism::ALL[..4].into(), Default::default());
    let name = Mechanism::ALL[usize::from(choice % 5)].name();
    let handshake = [
        b"\0\x11\0",
        &[choice / 5 % 2][..],
        b"\0\0\0\0\0\0\0",
        &[name.len() as u8],
        name.as_bytes(),
    ];
    let frames =
        [handshake.concat()].into_iter().chain(messages.split(|byte| *byte == 0xff).map(Vec::from));
    for frame in frames {
        match conversation.request(&Bytes::from(frame)) {
            Ok(Step::Prove(Proof::User(name))) => panic!("{name} has logged in"),
            Ok(Step::Prove(Proof::Token(token))) => check_token(&token),
            Ok(_) => {}
            Err(_) => drop(conversation.refuse()),
        }
    }
    SigningKeys::parse(messages);
    let text = String::from_utf8_lossy(messages);
    let _ = crate::config::security::parse_users(&text, Path::new("users.toml"));
    let sni = Some(Sni { domain: "k".into(), port: 1, advertised_port: 1, is_only: true });
    let ranges = vec![PortRange { first: 1, last: 9 }; 3];
    let (advertised_host, advertised_ports) = Default::default();
    Endpoints { advertised_host, ranges, advertised_ports, sni }.find(&text);
}

fn check_token(token: &str) {
    let key = br#"{"keys":[{"kty":"OKP","crv":"Ed25519","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}]}"#;
    let rules =
        TokenRules { issuer: "i".into(), audiences: vec!["a".into()], subject_claim: "sub".into() };
    assert!(SigningKeys::parse(key).unwrap().check(token, &rules, 0).is_err());
}
