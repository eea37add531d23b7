//! Checks a client's bearer token, a JWT, against its issuer's keys.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde_json::Value;

use super::users::check_name;

/// How far the issuer's clock may be ahead, in seconds.
const CLOCK_SKEW: u64 = 30;
const MAX_KEYS: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct TokenRules {
    pub issuer: String,
    /// Any one will do.
    pub audiences: Vec<String>,
    pub subject_claim: String,
}

/// Each with its id.
pub(crate) struct SigningKeys(Vec<(Option<String>, DecodingKey)>);

impl SigningKeys {
    /// Nothing if the JWKS holds no public key for signatures.
    pub fn parse(jwks: &[u8]) -> Option<Self> {
        let set: Value = serde_json::from_slice(jwks).ok()?;
        // One key of an unknown kind must not hide the others.
        let usable = set["keys"].as_array()?.iter().filter_map(|key| {
            let jwk: Jwk = serde_json::from_value(key.clone()).ok()?;
            let key = DecodingKey::from_jwk(&jwk).ok()?;
            let signs = jwk.common.public_key_use.is_none_or(|to| to == PublicKeyUse::Signature);
            (signs && key.family() != AlgorithmFamily::Hmac).then_some((jwk.common.key_id, key))
        });
        Some(Self(usable.take(MAX_KEYS).collect())).filter(|keys| !keys.0.is_empty())
    }

    /// Whether the token names a key that is not among these, as after a rotation.
    pub fn lacks_key_of(&self, token: &str) -> bool {
        jsonwebtoken::decode_header(token).is_ok_and(|header| self.key(&header.kid).is_none())
    }

    fn key(&self, id: &Option<String>) -> Option<&DecodingKey> {
        let is_meant = |own: &Option<_>| own == id || (id.is_none() && self.0.len() == 1);
        self.0.iter().find(|(own, _)| is_meant(own)).map(|(_, key)| key)
    }

    /// Gives the token's subject, and its expiry in seconds since 1970. No error quotes the token.
    pub fn check(
        &self,
        token: &str,
        rules: &TokenRules,
        now: u64,
    ) -> Result<(String, u64), String> {
        let header = jsonwebtoken::decode_header(token).or(Err("the token is not a signed JWT"))?;
        let key = self.key(&header.kid).ok_or("the token's key is not at `jwks_url`")?;
        let mut validation = Validation::new_for_family(key.family());
        validation.validate_exp = false;
        validation.set_required_spec_claims(&["iss", "aud"]);
        validation.set_issuer(&[&rules.issuer]);
        validation.set_audience(&rules.audiences);
        let decoded = jsonwebtoken::decode::<Value>(token, key, &validation);
        let claims = decoded.map_err(|error| explain(error.kind(), rules))?.claims;

        let expires = seconds(&claims["exp"]).ok_or("the token has no `exp`")?;
        if expires <= now {
            return Err("the token has expired".into());
        } else if seconds(&claims["nbf"]).is_some_and(|from| from > now + CLOCK_SKEW) {
            return Err("the token is not valid yet; check both clocks".into());
        }
        let subject = claims[&rules.subject_claim].as_str().filter(|own| check_name(own).is_ok());
        let lacking =
            || format!("the token has no name in `{}`; set `subject_claim`", rules.subject_claim);
        Ok((subject.ok_or_else(lacking)?.into(), expires))
    }
}

fn explain(error: &ErrorKind, rules: &TokenRules) -> String {
    match error {
        ErrorKind::InvalidIssuer => format!("the token's `iss` is not {}", rules.issuer),
        ErrorKind::InvalidAudience => {
            format!("the token's `aud` is not {}", rules.audiences.join(" or "))
        }
        ErrorKind::MissingRequiredClaim(claim) => format!("the token has no `{claim}`"),
        _ => "the token's signature does not match its key".into(),
    }
}

fn seconds(claim: &Value) -> Option<u64> {
    claim.as_f64().map(|seconds| seconds as u64)
}

/// When a token says that it expires, if it is a JWT. Nothing is checked.
pub(crate) fn token_expiry(token: &str) -> Option<u64> {
    seconds(&jsonwebtoken::dangerous::insecure_decode_claims::<Value>(token).ok()?["exp"])
}
