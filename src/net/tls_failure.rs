//! Puts a TLS failure into words that say what to change, and on which side.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError, Error};

use super::error::{Fault, Kind, quoted};
use super::legacy_x509::Version1;
use crate::config::security::{Certificate, date};

/// How the advice differs between the two sides.
pub(super) struct Peer {
    name: &'static str,
    /// Where the bridge's trust in this peer is set.
    trust: &'static str,
    /// Where the bridge's own certificate for this peer is set.
    own: &'static str,
    /// The extended key usage that its certificate needs.
    usage: &'static str,
    /// What else makes it refuse the bridge's certificate.
    also: &'static str,
}

pub(super) const CLIENT: Peer = Peer {
    name: "client",
    trust: "`listen.tls.client_ca`",
    own: "`[listen.tls]`",
    usage: "clientAuth",
    also: "and names the host that the client dials, `listen.advertised_host` included",
};

pub(super) const BROKER: Peer = Peer {
    name: "broker",
    trust: "`ca` or `truststore` in `[clusters.tls]`",
    own: "`[clusters.tls]` (`cert` and `key`, or `keystore`)",
    usage: "serverAuth",
    also: "and allows clientAuth",
};

impl Peer {
    /// Nothing if the error is not TLS's own.
    pub fn explain(&self, error: &io::Error, shown: Option<&Certificate>) -> Option<Fault> {
        let Self { name, own, also, .. } = self;
        Some(match error.get_ref()?.downcast_ref::<Error>()? {
            Error::InvalidCertificate(error) => self.bad_certificate(error, shown),
            Error::NoCertificatesPresented => Kind::Certificate.because(format!(
                "the {name} showed no certificate; give it a keystore whose certificate comes from \
                 a CA in {} (Java sends none from any other CA)",
                self.trust
            )),
            Error::AlertReceived(Alert::CertificateExpired) => Kind::Certificate.because(format!(
                "the {name} says that the bridge's certificate has expired; renew the one in {own}"
            )),
            Error::AlertReceived(
                alert @ (Alert::BadCertificate
                | Alert::UnknownCA
                | Alert::CertificateUnknown
                | Alert::CertificateRequired
                | Alert::CertificateRevoked
                | Alert::UnsupportedCertificate
                | Alert::DecryptError),
            ) => Kind::Certificate.because(format!(
                "the {name} did not accept the bridge's certificate (alert {alert:?}); check that \
                 {own} holds one that comes from a CA in the {name}'s truststore, has not expired \
                 {also}"
            )),
            Error::PeerIncompatible(_)
            | Error::AlertReceived(Alert::ProtocolVersion | Alert::HandshakeFailure) => Kind::Tls
                .because(format!(
                    "the {name} and the bridge agree on no way to do TLS; enable TLS 1.2 \
                     or 1.3 on the {name}, with ECDHE and AES-GCM or ChaCha20, and check the \
                     certificate in {own}"
                )),
            error => Kind::Tls.because(format!(
                "TLS failed ({error}); check that the {name} is set up for TLS on this port"
            )),
        })
    }

    fn bad_certificate(&self, error: &CertificateError, shown: Option<&Certificate>) -> Fault {
        use CertificateError::*;
        let Self { name, trust, usage, .. } = self;
        let Some(shown) = shown else {
            return Kind::Certificate
                .because(format!("the {name}'s certificate cannot be read; issue a new one"));
        };
        let issuer = quoted(&shown.issuer);
        let problem = match error {
            Revoked => return revoked(&shown.subject),
            Expired => format!("expired at {}; renew it", date(shown.not_after)),
            ExpiredContext { not_after, .. } => {
                format!("expired at {}; renew it", date(not_after.as_secs() as i64))
            }
            NotValidYet | NotValidYetContext { .. } => {
                format!("is not valid before {}; check both clocks", date(shown.not_before))
            }
            UnknownIssuer if Version1::parse(&shown.der).is_some() => format!(
                "is not trusted: it comes from {issuer}; as it is of X.509 version 1, that very CA \
                 must be in {trust} and have signed it with SHA-256 or better"
            ),
            UnknownIssuer | BadSignature => format!(
                "is not trusted: it comes from {issuer}; add that CA, marked `CA:TRUE`, to \
                 {trust}, or have the {name} send its intermediate certificates"
            ),
            NotValidForNameContext { expected, presented } => format!(
                "does not name the host {:?} (its subject alternative names are {}); dial a name \
                 that it holds, issue it again with this one, or set `verify_hostname = false` in \
                 `[clusters.tls]`",
                expected.to_str(),
                match &presented[..] {
                    [] => "missing".into(),
                    names => quoted(&names.join(", ").replace('"', "")),
                },
            ),
            InvalidPurpose | InvalidPurposeContext { .. } => {
                format!("is not meant for a {name}; issue it again with the key usage {usage}")
            }
            // rustls passes these on from its certificate library without a type of its own.
            Other(other) if format!("{other:?}").contains("UnsupportedCertVersion") => {
                format!("comes from a CA of X.509 version 1; add that CA to {trust}")
            }
            Other(other) if format!("{other:?}").contains("CaUsedAsEndEntity") => format!(
                "is not trusted: it is a CA's own; add this very certificate to {trust}, or issue \
                 one with `CA:FALSE`"
            ),
            UnsupportedSignatureAlgorithmContext { .. }
            | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
                "or one of its issuers has a signature that is not safe, such as SHA-1, MD5 or DSA; \
                 issue it again, signed with SHA-256 or better"
                    .into()
            }
            other if format!("{other:?}").contains("CriticalExtension") => {
                "or one of its issuers has an unknown extension that is marked critical; issue it \
                 again without that mark (`openssl x509 -text` shows it)"
                    .into()
            }
            Other(other) => format!("is refused ({}); issue it again", in_words(&other.0)),
            other => format!("is refused ({}); issue it again", in_words(other)),
        };
        let subject = quoted(&shown.subject);
        Kind::Certificate.because(format!("the {name}'s certificate {subject} {problem}"))
    }
}

/// The name of a library's error that has no text of its own, as words.
fn in_words(error: &impl std::fmt::Debug) -> String {
    let name = format!("{error:?}");
    let letters = name.chars().take_while(char::is_ascii_alphanumeric);
    let spaced = letters.flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain([c]));
    String::from_iter(spaced).trim().to_lowercase()
}

pub(super) fn revoked(subject: &str) -> Fault {
    Kind::Revoked.because(format!(
        "the client's certificate {} is revoked in `listen.tls.crl`; issue it a new one",
        quoted(subject)
    ))
}
