//! SASL mechanisms.

/// What stands before a name in access rules, so that no login takes a certificate's rights.
pub(crate) const USER_PREFIX: &str = "login:";
pub(crate) const OAUTH_PREFIX: &str = "oauth:";

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Mechanism {
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
    OAuthBearer,
    /// Only for the bridge's own login to Kafka.
    Gssapi,
}

impl Mechanism {
    pub const ALL: [Self; 5] =
        [Self::Plain, Self::ScramSha256, Self::ScramSha512, Self::OAuthBearer, Self::Gssapi];

    pub fn name(self) -> &'static str {
        ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"][self as usize]
    }
}
