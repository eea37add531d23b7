//! The CA's folder: its key, the certificates that it has issued and its revocation list.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DistinguishedName,
    DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose,
    RevokedCertParams,
};
use time::{Duration, OffsetDateTime};
use uuid::Uuid;

use super::files::{self, PUBLIC, SECRET};
use crate::config::security::Certificate;

pub(super) const CA_CERT: &str = "ca.pem";
const CA_KEY: &str = "ca.key";
pub(super) const SERVER_CERT: &str = "bridge.pem";
pub(super) const SERVER_KEY: &str = "bridge.key";
pub(super) const CRL: &str = "crl.pem";
const ISSUED: &str = "issued";

const CA_DAYS: u16 = 7300;
/// Certificates start this much in the past, for peers whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::hours(1);

pub(super) struct Authority {
    dir: PathBuf,
    pub certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
    /// Two commands at once must not lose each other's revocations.
    _lock: File,
}

impl Authority {
    pub fn create(dir: &Path) -> anyhow::Result<Self> {
        if let Some(file) = files::existing(dir, &[CA_KEY, CA_CERT, SERVER_KEY, SERVER_CERT, CRL]) {
            bail!(
                "{} exists, and is never overwritten; renew the bridge's certificate with `certs \
                 server`, or choose another --dir",
                dir.join(file).display()
            );
        }
        // A name of its own keeps an old and a new CA apart while both are trusted.
        let mut params =
            params(&format!("hermes-bridge CA {:08x}", Uuid::new_v4().as_fields().0), CA_DAYS);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate()?;
        files::create(&dir.join(CA_KEY), SECRET, key.serialize_pem())?;
        files::create(&dir.join(CA_CERT), PUBLIC, params.self_signed(&key)?.pem())?;
        files::create(&dir.join(SERVER_KEY), SECRET, KeyPair::generate()?.serialize_pem())?;
        let authority = Self::open(dir)?;
        authority.write_crl(Vec::new())?;
        Ok(authority)
    }

    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let path = dir.join(CA_KEY);
        let lock = File::open(&path).with_context(|| {
            let fix = "run `hermes-bridge certs init`, or name the CA's folder with --dir";
            format!("cannot read {}; {fix}", path.display())
        })?;
        lock.lock().with_context(|| format!("cannot lock {}", path.display()))?;
        let certificate = read_certificate(&dir.join(CA_CERT))?;
        let issuer = Issuer::from_ca_cert_der(&certificate.der, read_key(&path)?)?;
        Ok(Self { dir: dir.into(), certificate, issuer, _lock: lock })
    }

    /// The key stays, so a running bridge never sees a certificate without its key. Returns the
    /// hosts, which are the present certificate's if none is given.
    pub fn issue_server(
        &self,
        mut hosts: Vec<String>,
        domain: Option<String>,
        days: u16,
    ) -> anyhow::Result<Vec<String>> {
        let path = self.dir.join(SERVER_CERT);
        if hosts.is_empty() && path.exists() {
            hosts = read_certificate(&path)?.alternative_names;
        }
        if hosts.is_empty() {
            hosts.extend(["localhost", "127.0.0.1", "::1"].map(String::from));
        }
        let wildcard = domain.map(|domain| format!("*.{}", domain.trim_start_matches("*.")));
        hosts.extend(wildcard.filter(|wildcard| !hosts.contains(wildcard)));
        let mut params = params("hermes-bridge", days);
        params.subject_alt_names = CertificateParams::new(&hosts[..])?.subject_alt_names;
        let key = read_key(&self.dir.join(SERVER_KEY))?;
        let certificate = self.sign(params, ExtendedKeyUsagePurpose::ServerAuth, &key)?;
        files::replace(&path, certificate.pem()).map(|()| hosts)
    }

    /// Records the certificate before anyone can use it, so that it can always be revoked.
    pub fn issue_client(&self, name: &str, days: u16) -> anyhow::Result<(Certificate, KeyPair)> {
        let key = KeyPair::generate()?;
        let certificate =
            self.sign(params(name, days), ExtendedKeyUsagePurpose::ClientAuth, &key)?;
        let record = self.dir.join(ISSUED).join(certificate.serial_hex() + ".pem");
        files::create(&record, PUBLIC, certificate.pem())?;
        Ok((certificate, key))
    }

    fn sign(
        &self,
        mut params: CertificateParams,
        usage: ExtendedKeyUsagePurpose,
        key: &KeyPair,
    ) -> anyhow::Result<Certificate> {
        params.not_after = params.not_after.min(self.not_after()?);
        ensure!(params.not_after > OffsetDateTime::now_utc(), "the CA has expired; make a new one");
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        Certificate::parse(params.signed_by(key, &self.issuer)?.der()).map_err(anyhow::Error::msg)
    }

    /// The clients' certificates, by name and then by age.
    pub fn issued(&self) -> anyhow::Result<Vec<Certificate>> {
        let (dir, mut all) = (self.dir.join(ISSUED), Vec::new());
        if dir.exists() {
            for entry in dir.read_dir().with_context(|| format!("cannot read {}", dir.display()))? {
                let path = entry?.path();
                if path.extension().is_some_and(|extension| extension == "pem") {
                    all.push(read_certificate(&path)?);
                }
            }
        }
        all.retain(|own| !own.names.is_empty());
        all.sort_by_key(|own| (own.subject.clone(), own.not_before));
        Ok(all)
    }

    pub fn revoked(&self) -> anyhow::Result<Vec<RevokedCertParams>> {
        let path = self.dir.join(CRL);
        let damaged = || format!("{} is not a revocation list; restore it", path.display());
        let block = pem::parse(files::read(&path)?).with_context(damaged)?;
        let (_, list) = x509_parser::parse_x509_crl(block.contents()).ok().with_context(damaged)?;
        let entries = list.iter_revoked_certificates();
        Ok(entries
            .map(|old| entry(old.serial().to_bytes_be(), old.revocation_date.to_datetime()))
            .collect())
    }

    pub fn revoke(&self, certificates: &[Certificate]) -> anyhow::Result<()> {
        let mut revoked = self.revoked()?;
        for Certificate { serial: (_, serial), .. } in certificates {
            if revoked.iter().all(|old| old.serial_number.as_ref() != serial) {
                revoked.push(entry(serial.clone(), OffsetDateTime::now_utc()));
            }
        }
        self.write_crl(revoked)
    }

    fn write_crl(&self, revoked: Vec<RevokedCertParams>) -> anyhow::Result<()> {
        let list = CertificateRevocationListParams {
            this_update: OffsetDateTime::now_utc() - CLOCK_SKEW,
            // Nothing renews the list on a schedule, so it lasts as long as the CA.
            next_update: self.not_after()?,
            // Entries are only ever added, so their count rises with each change.
            crl_number: (revoked.len() as u64 + 1).into(),
            issuing_distribution_point: None,
            revoked_certs: revoked,
            key_identifier_method: KeyIdMethod::Sha256,
        };
        files::replace(&self.dir.join(CRL), list.signed_by(&self.issuer)?.pem()?)
    }

    fn not_after(&self) -> anyhow::Result<OffsetDateTime> {
        Ok(OffsetDateTime::from_unix_timestamp(self.certificate.not_after)?)
    }
}

fn params(common_name: &str, days: u16) -> CertificateParams {
    let (mut params, now) = (CertificateParams::default(), OffsetDateTime::now_utc());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + Duration::days(days.into()));
    // The default serial number comes from the key, and would repeat in a renewal.
    params.serial_number = Some(Uuid::new_v4().as_bytes().to_vec().into());
    params
}

fn entry(serial: Vec<u8>, revocation_time: OffsetDateTime) -> RevokedCertParams {
    let serial_number = serial.into();
    RevokedCertParams { serial_number, revocation_time, reason_code: None, invalidity_date: None }
}

fn read_key(path: &Path) -> anyhow::Result<KeyPair> {
    // The parser's error can quote a line of the key.
    let key = KeyPair::from_pem(&files::read(path)?).ok();
    key.with_context(|| format!("{} is not an unencrypted PKCS8 key in PEM", path.display()))
}

fn read_certificate(path: &Path) -> anyhow::Result<Certificate> {
    let block = pem::parse(files::read(path)?).ok();
    let certificate = block.and_then(|block| Certificate::parse(block.contents()).ok());
    certificate.with_context(|| format!("{} is not a certificate in PEM", path.display()))
}
