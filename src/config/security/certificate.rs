//! What the bridge reads from an X.509 certificate: its names, its issuer and its dates.

use std::net::IpAddr;
use std::time::{Duration, UNIX_EPOCH};

use rustls::pki_types::CertificateDer;
use x509_parser::prelude::{GeneralName, parse_x509_certificate};

use super::names::{Spelling, hex};

/// When one configured certificate runs out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Expiry {
    /// `listen`, `client_ca`, `<code>_ca`, `<code>_client` or `<code>_token_ca`.
    pub role: String,
    pub subject: String,
    /// In Unix seconds.
    pub not_after: i64,
}

/// What a revocation list knows a certificate by: its issuer's encoded name and its serial number.
pub(crate) type Serial = (Vec<u8>, Vec<u8>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Certificate {
    pub der: CertificateDer<'static>,
    /// As RFC 4514 and Kafka's ACLs write it: `CN=orders,O=Acme`.
    pub subject: String,
    pub issuer: String,
    /// All that an access rule may call its holder, the name to show first.
    pub names: Vec<String>,
    /// Those of `names` that are not from the subject.
    pub alternative_names: Vec<String>,
    pub serial: Serial,
    /// Whether it may issue others. Version 1 cannot say, so there a self-signed one may, as in Java.
    pub is_ca: bool,
    pub not_before: i64,
    pub not_after: i64,
    /// The whole SubjectPublicKeyInfo.
    pub(super) key_info: Vec<u8>,
}

impl Certificate {
    pub fn parse(der: &[u8]) -> Result<Self, String> {
        let (_, x509) = parse_x509_certificate(der)
            .map_err(|error| format!("holds a certificate that cannot be read ({error})"))?;
        let subject = Spelling::Own.write(x509.subject());

        // A common name such as `CN=admin,O=Acme` must not pass for another holder's subject.
        let common = x509.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
        let common = common.filter(|name| !name.contains('=')).map(String::from);
        let alternatives = x509.subject_alternative_name().ok().flatten();
        let alternatives = alternatives.iter().flat_map(|names| &names.value.general_names);
        let alternative_names: Vec<_> = alternatives.filter_map(alternative).collect();
        let subjects = Spelling::ALL.map(|spelling| spelling.write(x509.subject()));
        let mut names = Vec::new();
        for name in common.into_iter().chain(subjects).chain(alternative_names.clone()) {
            if !name.is_empty() && !names.contains(&name) {
                names.push(name);
            }
        }

        Ok(Self {
            der: der.to_vec().into(),
            subject,
            issuer: Spelling::Own.write(x509.issuer()),
            names,
            alternative_names,
            serial: (x509.issuer().as_raw().to_vec(), x509.serial.to_bytes_be()),
            is_ca: x509.is_ca() || (x509.version.0 == 0 && x509.subject() == x509.issuer()),
            not_before: x509.validity().not_before.timestamp(),
            not_after: x509.validity().not_after.timestamp(),
            key_info: x509.public_key().raw.to_vec(),
        })
    }

    /// The serial number as `openssl x509 -serial` prints it.
    pub fn serial_hex(&self) -> String {
        hex(&self.serial.1)
    }

    pub fn pem(&self) -> String {
        pem::encode(&pem::Pem::new("CERTIFICATE", self.der.to_vec()))
    }
}

/// Unix seconds as an RFC 3339 date, held to the years that the format covers.
pub(crate) fn date(seconds: i64) -> impl std::fmt::Display {
    let seconds = seconds.clamp(0, 253_402_300_799) as u64;
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds))
}

fn alternative(name: &GeneralName) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) | GeneralName::RFC822Name(name) => {
            (!name.contains('=')).then(|| name.into())
        }
        GeneralName::URI(uri) => {
            let (scheme, _) = uri.split_once(':')?;
            (!scheme.contains('=')).then(|| uri.into())
        }
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            let address = v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SanType};

    use super::*;

    fn names(subject: &[(DnType, &str)], alternatives: Vec<SanType>) -> Vec<String> {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        for (kind, value) in subject {
            params.distinguished_name.push(kind.clone(), *value);
        }
        params.subject_alt_names = alternatives;
        let certificate = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
        Certificate::parse(certificate.der()).unwrap().names
    }

    #[test]
    fn a_holder_answers_to_common_name_subject_and_alternative_names() {
        let subject = [(DnType::OrganizationName, "Acme, Inc"), (DnType::CommonName, "orders")];
        let alternatives = vec![
            SanType::URI("spiffe://acme/orders".try_into().unwrap()),
            SanType::IpAddress([10, 0, 0, 7].into()),
        ];
        let expected = [
            "orders",
            r"CN=orders,O=Acme\, Inc",
            r"CN=orders, O=Acme\, Inc",
            r#"CN=orders, O="Acme, Inc""#,
            r#"O = "Acme, Inc", CN = orders"#,
            "/O=Acme, Inc/CN=orders",
            "spiffe://acme/orders",
            "10.0.0.7",
        ];
        assert_eq!(names(&subject, alternatives), expected);
    }

    #[test]
    fn no_field_can_pass_for_another_subject() {
        for forged in ["admin,O=Acme", "CN=admin,O=Acme"] {
            let alternatives = vec![
                SanType::DnsName("CN=admin,O=Acme".try_into().unwrap()),
                SanType::URI("CN=admin,O=Acme".try_into().unwrap()),
            ];
            let names = names(&[(DnType::CommonName, forged)], alternatives);
            assert_eq!(names[0], format!("CN={}", forged.replace(',', r"\,")));
            let real = self::names(
                &[(DnType::OrganizationName, "Acme"), (DnType::CommonName, "admin")],
                Vec::new(),
            );
            assert!(names.iter().all(|name| !real.contains(name)), "{names:?}");
        }
    }
}
