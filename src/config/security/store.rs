//! Opens a PEM file, a PKCS12 store or a JKS store, whatever its name says that it is.
//!
//! An error continues a sentence that starts with the file's name.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use p12_keystore::error::Error as Pkcs12Error;
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::PrivateKeyDer;
use secrecy::{ExposeSecret, SecretString};

use super::certificate::Certificate;

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const JCEKS_MAGIC: [u8; 4] = [0xce; 4];
/// Java 17 reads no newer form.
const CONVERT_KEY: &str =
    "convert it with `openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in OLD -out NEW`";

/// How to open a store, and what to take from it.
#[derive(Clone, Copy, Default)]
pub(super) struct Opening<'a> {
    pub password: Option<&'a SecretString>,
    /// Defaults to the store's.
    pub key_password: Option<&'a SecretString>,
    pub alias: Option<&'a str>,
    pub wants_key: bool,
}

#[derive(Default)]
pub(super) struct Store {
    pub key: Option<PrivateKeyDer<'static>>,
    /// The key's own certificate comes first, where the format says which it is.
    pub certificates: Vec<Certificate>,
    /// Those that a Java store marks as trusted.
    trusted: Vec<Certificate>,
}

impl Store {
    pub fn open(bytes: &[u8], how: Opening) -> Result<Self, String> {
        match bytes {
            [] => Err("is empty".into()),
            _ if bytes.starts_with(&JKS_MAGIC) => Self::jks(bytes, how),
            _ if bytes.starts_with(&JCEKS_MAGIC) => Err("is a JCEKS store: convert it with \
                `keytool -importkeystore -srcstoretype JCEKS -deststoretype PKCS12`"
                .into()),
            // A DER sequence with a long length, which no text starts with.
            [0x30, 0x80..=0x84, ..] => match Certificate::parse(bytes) {
                Ok(one) => Ok(Self { certificates: vec![one], ..Self::default() }),
                Err(_) => Self::pkcs12(bytes, how),
            },
            _ => Self::pem(bytes, how),
        }
    }

    /// The certificates to trust: the marked ones, or all in a store that marks none.
    pub fn into_cas(self) -> Result<Vec<Certificate>, String> {
        let cas = if self.trusted.is_empty() { self.certificates } else { self.trusted };
        if cas.is_empty() { Err("holds no certificate".into()) } else { Ok(cas) }
    }

    fn pem(bytes: &[u8], how: Opening) -> Result<Self, String> {
        // The parser's errors can quote a line of the key.
        let blocks = pem::parse_many(bytes).map_err(|_| "holds a damaged PEM block")?;
        if blocks.is_empty() {
            return Err("is not PKCS12 or JKS, and holds no whole PEM block (`-----BEGIN` to \
                `-----END`, in ASCII or UTF-8)"
                .into());
        }
        if bytes.windows(11).filter(|text| text == b"-----BEGIN ").count() > blocks.len() {
            return Err("ends within a PEM block: it is cut short or still being written".into());
        }
        let mut store = Self::default();
        for block in &blocks {
            if block.tag().ends_with("CERTIFICATE") {
                store.certificates.push(Certificate::parse(block.contents())?);
            } else if block.tag().ends_with("PRIVATE KEY") && how.wants_key {
                let key = pem_key(block, how.key_password.or(how.password))?;
                if store.key.replace(key).is_some() {
                    return Err("holds several private keys: keep one".into());
                }
            }
        }
        Ok(store)
    }

    fn pkcs12(bytes: &[u8], how: Opening) -> Result<Self, String> {
        let password = how.password.or(how.key_password);
        let text = password.map_or("", ExposeSecret::expose_secret);
        let archive = super::pkcs12::open(bytes, text).map_err(|error| match error {
            Pkcs12Error::MacError(_) if password.is_none() => "needs a password".into(),
            Pkcs12Error::MacError(_) => "does not open: the password is wrong".into(),
            other => format!(
                "cannot be read as PKCS12 ({other}): check that the file is whole and that its \
                 key has the store's password, or export it again with keytool or openssl"
            ),
        })?;
        let mut store = Self::default();
        let mut key_id = None;
        if how.wants_key {
            let aliases = archive.keys.iter().map(|bag| bag.friendly_name.as_deref().unwrap_or(""));
            if let Some(at) = choose(&aliases.collect::<Vec<_>>(), how.alias)? {
                let bag = &archive.keys[at];
                store.key = Some(PrivateKeyDer::Pkcs8(bag.key.as_der().to_vec().into()));
                key_id = bag.local_key_id.as_ref().map(|id| &id.0);
            }
        }
        for bag in &archive.certs {
            let certificate = Certificate::parse(bag.cert.as_der())?;
            store.trusted.extend(bag.trusted.then(|| certificate.clone()));
            let is_own = key_id.is_some() && bag.local_key_id.as_ref() == key_id;
            let at = if is_own { 0 } else { store.certificates.len() };
            store.certificates.insert(at, certificate);
        }
        Ok(store)
    }

    fn jks(bytes: &[u8], how: Opening) -> Result<Self, String> {
        // The reader trusts lengths before it reaches the checksum, knows only Latin-1 passwords
        // and always wants one, though Java opens a truststore without. So the checksum is
        // checked here, and the reader gets one for the empty password.
        let (body, sum) = bytes.split_at(bytes.len().saturating_sub(SHA1_OUTPUT_LEN));
        let checksum = |password: &[u8]| {
            let input = [password, jks::common::WHITENER_MESSAGE, body].concat();
            digest(&SHA1_FOR_LEGACY_USE_ONLY, &input)
        };
        if how.password.is_some_and(|password| checksum(&utf16(password)).as_ref() != sum) {
            return Err("does not open: the password is wrong, or the file is damaged".into());
        }
        let damaged = |error| format!("cannot be read as JKS ({error})");
        let mut jks = jks::KeyStore::with_options(jks::KeyStoreOptions {
            ordered_aliases: true,
            case_exact_aliases: true,
            password_bytes: <[u8]>::to_vec,
            ..Default::default()
        });
        jks.load(&[body, checksum(&[]).as_ref()].concat()[..], &[]).map_err(damaged)?;

        let aliases = jks.aliases();
        let (keys, others): (Vec<&str>, Vec<&str>) =
            aliases.iter().map(String::as_str).partition(|alias| jks.is_private_key_entry(alias));
        let mut store = Self::default();
        let chosen = if how.wants_key { choose(&keys, how.alias)? } else { None };
        if let Some(at) = chosen {
            let password = how.key_password.or(how.password).ok_or("needs a password")?;
            let entry = jks.get_private_key_entry(keys[at], &utf16(password));
            let entry =
                entry.map_err(|_| "holds a key with another password: set the key's own")?;
            store.key = Some(PrivateKeyDer::Pkcs8(entry.private_key.into()));
        }
        for alias in chosen.map_or(&keys[..], |at| &keys[at..=at]) {
            for link in jks.get_raw_private_key_entry(alias).map_err(damaged)?.certificate_chain {
                store.certificates.push(Certificate::parse(&link.content)?);
            }
        }
        for alias in others {
            let entry = jks.get_trusted_certificate_entry(alias).map_err(damaged)?;
            store.trusted.push(Certificate::parse(&entry.certificate.content)?);
        }
        store.certificates.extend_from_slice(&store.trusted);
        Ok(store)
    }
}

/// The index of the key to use. Java ignores the case of an alias.
fn choose(aliases: &[&str], wanted: Option<&str>) -> Result<Option<usize>, String> {
    match (aliases, wanted) {
        ([], _) => Ok(None),
        ([_], None) => Ok(Some(0)),
        (_, None) => Err(format!("holds the keys {aliases:?}: choose one with `key_alias`")),
        (_, Some(wanted)) => {
            let at = aliases.iter().position(|alias| alias.eq_ignore_ascii_case(wanted));
            at.map(Some).ok_or(format!("holds no key of that alias, only {aliases:?}"))
        }
    }
}

fn pem_key(
    block: &pem::Pem,
    password: Option<&SecretString>,
) -> Result<PrivateKeyDer<'static>, String> {
    if block.headers().get("DEK-Info").is_some() {
        return Err(format!("holds a key in OpenSSL's old encrypted form: {CONVERT_KEY}"));
    }
    let der = block.contents().to_vec();
    match block.tag() {
        "PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs8(der.into())),
        "RSA PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs1(der.into())),
        "EC PRIVATE KEY" => Ok(PrivateKeyDer::Sec1(der.into())),
        "ENCRYPTED PRIVATE KEY" => {
            let password = password.ok_or("holds an encrypted key: set the key's password")?;
            let sealed = EncryptedPrivateKeyInfoRef::try_from(&der[..]).ok();
            let sealed = sealed.filter(|key| key.encryption_algorithm.pbes2().is_some());
            let key = match sealed {
                Some(sealed) => {
                    sealed.decrypt(password.expose_secret()).ok().map(|key| key.as_bytes().into())
                }
                None => match super::pkcs12::decrypt_key(&der, password.expose_secret()) {
                    Err(Pkcs12Error::UnsupportedEncryptionScheme) => {
                        return Err(format!(
                            "holds a key under a cipher that is not safe: {CONVERT_KEY}"
                        ));
                    }
                    key => key.ok(),
                },
            };
            let key: Vec<u8> =
                key.ok_or("holds a key that does not open: the password is wrong")?;
            Ok(PrivateKeyDer::Pkcs8(key.into()))
        }
        other => Err(format!("holds a {other:?}: use an RSA, EC or Ed25519 key in PKCS8 form")),
    }
}

fn utf16(password: &SecretString) -> Vec<u8> {
    password.expose_secret().encode_utf16().flat_map(u16::to_be_bytes).collect()
}
