//! The bridge's SCRAM login, by `rsasl`.
//!
//! Kafka hashes a password's bytes as they are, with no SASLprep, and so does this. Every client's
//! connection logs in, so the slow hash is kept for the next one.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::pbkdf2;
use rsasl::callback::{Context, Request, SessionCallback, SessionData};
use rsasl::mechanisms::scram::properties::{Iterations, Salt, SaltedPassword};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig, Session, SessionError};
use rsasl::property::AuthId;
use secrecy::{ExposeSecret, SecretString};

use crate::login::Mechanism;

/// With fewer, the proof would give a false broker a cheap way to guess the password. Kafka stores
/// at most 16,384, and far more is a way to burn the bridge's CPU.
const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=100_000;

pub(super) struct Scram {
    mechanism: Mechanism,
    config: Arc<SASLConfig>,
}

struct Credentials {
    algorithm: (pbkdf2::Algorithm, usize),
    username: String,
    password: SecretString,
    /// The last salt and number of iterations, and the password's hash under them.
    salted: Mutex<(Vec<u8>, u32, Vec<u8>)>,
}

impl SessionCallback for Credentials {
    fn callback(
        &self,
        _: &SessionData,
        context: &Context,
        request: &mut Request,
    ) -> Result<(), SessionError> {
        request.satisfy::<AuthId>(&self.username)?;
        let iterations = context.get_ref::<Iterations>().filter(|count| ITERATIONS.contains(count));
        if let Some((salt, count)) =
            context.get_ref::<Salt>().zip(iterations.copied().and_then(NonZeroU32::new))
        {
            let mut known = self.salted.lock().unwrap_or_else(PoisonError::into_inner);
            if (&known.0[..], known.1) != (salt, count.get()) {
                *known = (salt.into(), count.get(), vec![0; self.algorithm.1]);
                pbkdf2::derive(
                    self.algorithm.0,
                    count,
                    salt,
                    self.password.expose_secret().as_bytes(),
                    &mut known.2,
                );
            }
            request.satisfy::<SaltedPassword>(&known.2)?;
        }
        Ok(())
    }
}

impl Scram {
    /// Nothing for a mechanism of another kind.
    pub fn new(mechanism: Mechanism, username: &str, password: &SecretString) -> Option<Self> {
        let algorithm = match mechanism {
            Mechanism::ScramSha256 => (pbkdf2::PBKDF2_HMAC_SHA256, 32),
            Mechanism::ScramSha512 => (pbkdf2::PBKDF2_HMAC_SHA512, 64),
            _ => return None,
        };
        let credentials = Credentials {
            algorithm,
            username: username.into(),
            password: password.clone(),
            salted: Mutex::default(),
        };
        Some(Self {
            mechanism,
            config: SASLConfig::builder().with_defaults().with_callback(credentials).ok()?,
        })
    }

    pub fn start(&self) -> Result<Exchange, String> {
        let name =
            Mechname::parse(self.mechanism.name().as_bytes()).map_err(|error| error.to_string())?;
        SASLClient::new(self.config.clone())
            .start_suggested(&[name])
            .map(Exchange)
            .map_err(|error| error.to_string())
    }
}

pub(super) struct Exchange(Session);

impl Exchange {
    /// Gives the answer to the broker's message. A hash takes milliseconds, which other connections
    /// should not wait for.
    pub async fn step(mut self, input: Option<bytes::Bytes>) -> Result<(Self, Vec<u8>), String> {
        let step = move || {
            let mut output = Vec::new();
            match self.0.step(input.as_deref(), &mut output) {
                Ok(_) => Ok((self, output)),
                Err(error) if error.is_missing_prop() => {
                    Err("the user must be stored with 4,096 to 100,000 iterations; store it again"
                        .into())
                }
                Err(error) => Err(format!("{error}; check the broker's address")),
            }
        };
        tokio::task::spawn_blocking(step).await.unwrap_or(Err("the bridge is stopping".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_foreign_nonce_extreme_iterations_and_a_false_proof_are_refused() {
        let scram = Scram::new(Mechanism::ScramSha256, "user", &"pencil".into()).unwrap();
        let prove = async |change: [&str; 2]| {
            let (exchange, first) = scram.start().unwrap().step(None).await.unwrap();
            let nonce =
                String::from_utf8(first).unwrap().strip_prefix("n,,n=user,r=").unwrap().to_owned();
            let challenge = format!("r={nonce}x,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096");
            exchange.step(Some(challenge.replacen(change[0], change[1], 1).into())).await
        };
        for change in
            [["r=", "r=x"], ["i=4096", "i=1"], ["i=4096", "i=4000000000"], [",s=W", ",t=W"]]
        {
            assert!(prove(change).await.is_err(), "{change:?}");
        }
        let false_proof = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
        assert!(prove(["", ""]).await.unwrap().0.step(Some(false_proof.into())).await.is_err());
    }
}
