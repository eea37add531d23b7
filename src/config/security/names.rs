//! A distinguished name, in each spelling that an operator may copy into an access rule.
//!
//! Each escapes its own separators, so that two different subjects never read the same.

use x509_parser::asn1_rs::ToDer;
use x509_parser::objects::{oid_registry, oid2abbrev};
use x509_parser::prelude::{AttributeTypeAndValue, X509Name};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    /// RFC 4514, as the bridge shows it.
    Own,
    OwnSpaced,
    /// RFC 2253 as Java writes it, and so Kafka's principals.
    Java,
    Keytool,
    /// `openssl x509 -subject -nameopt RFC2253`.
    OpenSsl,
    /// `openssl x509 -subject` up to 3.1: `O = Acme, CN = orders`.
    OpenSslSpaced,
    /// `openssl req -subj`: `/O=Acme/CN=orders`.
    OpenSslPath,
}

/// An attribute's id, with keytool's and OpenSSL's names for it.
const ATTRIBUTES: [(&str, &str, &str); 19] = [
    ("2.5.4.3", "CN", "CN"),
    ("2.5.4.6", "C", "C"),
    ("2.5.4.7", "L", "L"),
    ("2.5.4.8", "ST", "ST"),
    ("2.5.4.9", "STREET", "street"),
    ("2.5.4.10", "O", "O"),
    ("2.5.4.11", "OU", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC", "DC"),
    ("1.2.840.113549.1.9.1", "EMAILADDRESS", "emailAddress"),
    ("2.5.4.4", "SURNAME", "SN"),
    ("2.5.4.5", "SERIALNUMBER", "serialNumber"),
    ("2.5.4.12", "T", "title"),
    ("2.5.4.15", "OID.2.5.4.15", "businessCategory"),
    ("2.5.4.17", "OID.2.5.4.17", "postalCode"),
    ("2.5.4.42", "GIVENNAME", "GN"),
    ("2.5.4.43", "INITIALS", "initials"),
    ("2.5.4.46", "DNQ", "dnQualifier"),
    ("2.5.4.97", "OID.2.5.4.97", "organizationIdentifier"),
];
/// RFC 2253 has names for so many of them.
const IN_RFC_2253: usize = 9;

impl Spelling {
    pub const ALL: [Self; 7] = [
        Self::Own,
        Self::OwnSpaced,
        Self::Java,
        Self::Keytool,
        Self::OpenSsl,
        Self::OpenSslSpaced,
        Self::OpenSslPath,
    ];

    pub fn write(self, name: &X509Name) -> String {
        let parts = name
            .iter()
            .map(|part| Vec::from_iter(part.iter().map(|own| self.attribute(own))).join("+"));
        let mut parts = Vec::from_iter(parts);
        if !matches!(self, Self::OpenSslSpaced | Self::OpenSslPath) {
            parts.reverse();
        }
        match self {
            Self::Own | Self::Java | Self::OpenSsl => parts.join(","),
            Self::OpenSslPath => parts.iter().map(|part| format!("/{part}")).collect(),
            _ => parts.join(", "),
        }
    }

    fn attribute(self, attribute: &AttributeTypeAndValue) -> String {
        let id = attribute.attr_type().to_id_string();
        let known = ATTRIBUTES.iter().position(|(own, ..)| *own == id);
        let key = match self {
            Self::Own | Self::OwnSpaced => oid2abbrev(attribute.attr_type(), oid_registry()).ok(),
            Self::Java => known.filter(|at| *at < IN_RFC_2253).map(|at| ATTRIBUTES[at].1),
            Self::Keytool => known.map(|at| ATTRIBUTES[at].1),
            _ => known.map(|at| ATTRIBUTES[at].2),
        };
        let value = match attribute.as_str() {
            Ok(text) if key.is_some() || self != Self::Java => self.escaped(text),
            _ if self == Self::Java => {
                format!(
                    "#{}",
                    hex(&attribute.attr_value().to_der_vec().unwrap_or_default()).to_lowercase()
                )
            }
            _ => format!("#{}", hex(attribute.as_slice())),
        };
        let equals = if self == Self::OpenSslSpaced { " = " } else { "=" };
        format!("{}{equals}{value}", key.unwrap_or(&id))
    }

    fn escaped(self, value: &str) -> String {
        let is_quoted = matches!(self, Self::Keytool | Self::OpenSslSpaced)
            && value.contains([',', '+', '<', '>', ';']);
        let special = match self {
            _ if is_quoted => "\"\\",
            Self::Java => ",+\"\\<>;=#",
            Self::OpenSslPath => "/+\\",
            _ => ",+\"\\<>;",
        };
        let mut text = String::new();
        for (at, c) in value.char_indices() {
            if special.contains(c) || (at == 0 && "# ".contains(c)) {
                text.push('\\');
            }
            if !c.is_ascii() && matches!(self, Self::OpenSsl | Self::OpenSslSpaced) {
                text.extend(c.to_string().bytes().map(|byte| format!("\\{byte:02X}")));
            } else if c.is_control() {
                text.extend(c.escape_unicode());
            } else {
                text.push(c);
            }
        }
        if is_quoted { format!("\"{text}\"") } else { text }
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02X}")).collect()
}
