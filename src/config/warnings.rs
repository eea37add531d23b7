//! What an operator should know of a valid config.

use std::time::{Duration, SystemTime};

use super::listen::Listen;
use super::security::{Certificate, Expiry, Sasl, date};
use super::top::Config;

const WARN_BEFORE_EXPIRY: Duration = Duration::from_secs(14 * 24 * 3600);

/// Every certificate that the config names. The system's own CAs are left out.
pub(crate) fn certificates(config: &Config) -> Vec<Expiry> {
    let mut all: Vec<Expiry> = Vec::new();
    let mut add = |role: &str, certificates: &[Certificate]| {
        for Certificate { subject, not_after, .. } in certificates {
            // A renewed CA keeps its subject, and lasts as long as its newest certificate.
            match all.iter_mut().find(|seen| seen.role == role && seen.subject == *subject) {
                Some(seen) => seen.not_after = seen.not_after.max(*not_after),
                None => all.push(Expiry {
                    role: role.into(),
                    subject: subject.clone(),
                    not_after: *not_after,
                }),
            }
        }
    };
    if let Some(tls) = &config.listen.security.tls {
        add("listen", &tls.own.chain);
        add("client_ca", &tls.client_cas);
    }
    for cluster in &config.clusters {
        if let Some(oauth) = cluster.security.sasl.as_ref().and_then(Sasl::token_endpoint) {
            add(&format!("{}_token_ca", cluster.code), &oauth.cas);
        }
        let Some(tls) = &cluster.security.tls else { continue };
        add(&format!("{}_ca", cluster.code), &tls.cas);
        add(&format!("{}_client", cluster.code), tls.own.as_ref().map_or(&[], |own| &own.chain));
    }
    all
}

/// What an operator should know, but does not stop the bridge.
pub(crate) fn warnings(config: &Config) -> Vec<String> {
    let now = time::OffsetDateTime::from(SystemTime::now()).unix_timestamp();
    let soon = now + WARN_BEFORE_EXPIRY.as_secs() as i64;
    let expiring = certificates(config).into_iter().filter(|expiry| expiry.not_after < soon);
    let expiring = expiring.map(|Expiry { role, subject, not_after }| {
        let verb = if not_after < now { "expired" } else { "expires" };
        format!("the certificate {subject} ({role}) {verb} at {}: renew it", date(not_after))
    });
    let clusters = config.clusters.iter().flat_map(|cluster| {
        let notes = cluster.security.warnings().into_iter();
        notes.map(|note| format!("cluster {}: {note}", cluster.code))
    });
    expiring.chain(clusters).chain(of_listen(&config.listen)).collect()
}

fn of_listen(listen: &Listen) -> Option<String> {
    let security = &listen.security;
    let Some(tls) = &security.tls else {
        let has_tokens = security.logins.as_ref()?.oauth.is_some() && !listen.bind.is_loopback();
        return has_tokens
            .then(|| "without `[listen.tls]`, clients' tokens travel in the clear".into());
    };
    let domain = &listen.endpoints.sni.as_ref()?.domain;
    let wildcard = format!("*.{domain}");
    let names = &tls.own.chain[0].alternative_names;
    (!names.iter().any(|name| name.eq_ignore_ascii_case(&wildcard))).then(|| {
        format!(
            "the certificate in `[listen.tls]` does not name {wildcard}, which clients of \
             `[listen.sni]` check; `hermes-bridge certs server --domain {domain}` adds it"
        )
    })
}
