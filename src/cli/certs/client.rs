//! One client's folder: PKCS12 stores and `client.properties` for Java, PEM files and `kcat.conf` for the rest.

use std::path::Path;

use anyhow::bail;
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use uuid::Uuid;

use super::authority::Authority;
use super::files::{self, PUBLIC, SECRET};

const KEYSTORE: &str = "keystore.p12";
const TRUSTSTORE: &str = "truststore.p12";
const FILES: [&str; 7] =
    ["key.pem", KEYSTORE, "client.properties", "cert.pem", "ca.pem", TRUSTSTORE, "kcat.conf"];

pub(super) fn write(
    authority: &Authority,
    name: &str,
    days: u16,
    out: &Path,
) -> anyhow::Result<()> {
    if let Some(file) = files::existing(out, &FILES) {
        bail!(
            "{} exists, and is never overwritten; to renew, choose another folder with --out",
            out.join(file).display()
        );
    }
    let (own, key) = authority.issue_client(name, days)?;
    let password = Uuid::new_v4().simple().to_string();

    let ca = Certificate::from_der(&authority.certificate.der)?;
    let chain = [Certificate::from_der(&own.der)?, ca.clone()];
    let private = PrivateKey::from_der(key.serialized_der())?;
    let chain = PrivateKeyChain::new(own.serial.1.clone(), private, chain);
    let store = |alias: &str, entry| {
        let mut store = KeyStore::new();
        store.add_entry(alias, entry);
        store.writer(&password).write()
    };
    let dir = std::path::absolute(out)?;
    let contents: [(u32, Vec<u8>); FILES.len()] = [
        (SECRET, key.serialize_pem().into()),
        (SECRET, store(&name.to_lowercase(), KeyStoreEntry::PrivateKeyChain(chain))?),
        (SECRET, properties(&dir, &password).into()),
        (PUBLIC, own.pem().into()),
        (PUBLIC, authority.certificate.pem().into()),
        (PUBLIC, store("hermes-bridge-ca", KeyStoreEntry::Certificate(ca))?),
        (PUBLIC, librdkafka_settings(&dir).into()),
    ];
    let mut named = FILES.into_iter().zip(contents);
    named.try_for_each(|(file, (mode, content))| files::create(&out.join(file), mode, content))
}

fn properties(dir: &Path, password: &str) -> String {
    let mut text = "security.protocol=SSL\n".to_owned();
    for (store, file) in [("keystore", KEYSTORE), ("truststore", TRUSTSTORE)] {
        let location = escaped(&dir.join(file).to_string_lossy());
        text += &format!("ssl.{store}.type=PKCS12\nssl.{store}.location={location}\n");
        text += &format!("ssl.{store}.password={password}\n");
    }
    text + &format!("ssl.key.password={password}\n")
}

fn librdkafka_settings(dir: &Path) -> String {
    let files = [("ca", "ca.pem"), ("certificate", "cert.pem"), ("key", "key.pem")];
    let lines =
        files.map(|(key, file)| format!("ssl.{key}.location={}\n", dir.join(file).display()));
    format!("security.protocol=SSL\n{}", lines.concat())
}

/// Java wants four digits in an escape. The writer of `java-properties` leaves out leading zeros.
fn escaped(value: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') if byte != b'\\' => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    value.encode_utf16().map(unit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_may_have_any_letters() {
        let dir = Path::new("/home/łukasz/документы/a\\b c");
        let keys = java_properties::read(properties(dir, "secret").as_bytes()).unwrap();
        assert_eq!(Path::new(&keys["ssl.keystore.location"]), dir.join(KEYSTORE));
    }
}
