//! The server's side of SCRAM (RFC 5802), as Kafka's broker speaks it.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::users::{Hash, Users, Verifier};

/// An exchange that awaits the client's proof.
pub(super) struct Challenged {
    pub name: String,
    verifier: Verifier,
    /// The client's first message up to its name, which it repeats as its channel binding.
    header: String,
    nonce: String,
    /// Both messages so far, as they are signed.
    transcript: String,
}

/// Also gives the server's first message. Nothing if the client's is malformed.
pub(super) fn challenge(
    first: &str,
    hash: Hash,
    users: &Users,
    own_nonce: &str,
) -> Option<(Challenged, String)> {
    let (binding, rest) = first.split_once(',')?;
    let (acting_as, bare) = rest.split_once(',')?;
    let mut attributes = bare.split(',');
    let (name, nonce) =
        (attributes.next()?.strip_prefix("n=")?, attributes.next()?.strip_prefix("r=")?);
    let is_own = acting_as.is_empty() || acting_as.strip_prefix("a=") == Some(name);
    if !matches!(binding, "n" | "y") || !is_own {
        return None;
    }
    let name = name.replace("=2C", ",").replace("=3D", "=");
    let (verifier, nonce) = (users.verifier(&name, hash), format!("{nonce}{own_nonce}"));
    let salt = BASE64_STANDARD.encode(&verifier.salt);
    let reply = format!("r={nonce},s={salt},i={}", verifier.iterations);
    let (header, transcript) = (format!("{binding},{acting_as},"), format!("{bare},{reply}"));
    Some((Challenged { name, verifier, header, nonce, transcript }, reply))
}

impl Challenged {
    /// Gives the server's last message, if the proof holds.
    pub fn verify(&self, last: &str) -> Option<String> {
        let (signed, proof) = last.rsplit_once(",p=")?;
        let mut attributes = signed.split(',');
        let header = BASE64_STANDARD.decode(attributes.next()?.strip_prefix("c=")?).ok()?;
        // librdkafka before 2.6.1 puts its own nonce in front once more, and Kafka allows that.
        let has_nonce = attributes.next()?.strip_prefix("r=")?.ends_with(&self.nonce);

        let Verifier { hash, stored_key, server_key, .. } = &self.verifier;
        let transcript = format!("{},{signed}", self.transcript);
        let (proof, mask) =
            (BASE64_STANDARD.decode(proof).ok()?, hash.hmac(stored_key, transcript.as_bytes()));
        let key = Vec::from_iter(proof.iter().zip(&mask).map(|(proof, mask)| proof ^ mask));
        let holds = self.verifier.accepts_key(&key) && proof.len() == mask.len();
        (holds && has_nonce && header == self.header.as_bytes()).then(|| {
            format!("v={}", BASE64_STANDARD.encode(hash.hmac(server_key, transcript.as_bytes())))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
    const NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";

    fn users() -> Users {
        let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
        let user = Hash::ALL
            .map(|h| Verifier::derive(h, "pencil", salt.clone(), 4096.try_into().unwrap()));
        Users { by_name: [("user".into(), user)].into(), salt_key: "key".into() }
    }

    #[test]
    fn the_example_of_rfc_7677_passes_and_no_change_of_it_does() {
        let (exchange, _) = challenge(FIRST, Hash::Sha256, &users(), NONCE).unwrap();
        let last = format!(
            "c=biws,r=rOprNGfwEbeRWgbNEkqO{NONCE},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
        );
        assert_eq!(
            exchange.verify(&last).unwrap(),
            "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
        );
        for at in 0..last.len() {
            assert_eq!(exchange.verify(&format!("{}~{}", &last[..at], &last[at + 1..])), None);
        }
    }

    #[test]
    fn an_unknown_name_gets_a_steady_challenge_of_the_same_form() {
        let reply = |name: &str| {
            challenge(&FIRST.replace("user", name), Hash::Sha256, &users(), NONCE).unwrap().1
        };
        assert_eq!(reply("nobody"), reply("nobody"));
        assert_ne!(reply("nobody"), reply("other"));
        assert!(
            reply("nobody").len() == reply("user").len() && reply("nobody").ends_with("i=4096")
        );
    }
}
