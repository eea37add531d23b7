//! The `sasl.*` keys.

use std::collections::BTreeMap;

use secrecy::SecretString;

use super::Properties;
use crate::config::security::jaas::Jaas;
use crate::config::security::sasl::{
    ClientCredentials, Kerberos, OAuth, Sasl, SentAs, TokenSource, check_url,
};
use crate::config::security::tls_keys::load_cas;
use crate::login::Mechanism;

const JAAS: &str = "sasl.jaas.config";

/// Those of the JAAS login module. Reading one removes it.
type Options = BTreeMap<String, String>;

impl Properties<'_> {
    pub(super) fn read_sasl(&mut self) -> Option<Sasl> {
        let name = self.take("sasl.mechanism").unwrap_or("GSSAPI".into()).to_uppercase();
        let Some(mechanism) = Mechanism::ALL.into_iter().find(|known| known.name() == name) else {
            let expected = "must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI; for \
                            AWS_MSK_IAM, use OAUTHBEARER with `token_command` in `[clusters.sasl]`";
            return self.refuse("sasl.mechanism", expected);
        };
        let mut options = Options::new();
        if let Some(text) = self.take(JAAS) {
            let jaas = self.check(JAAS, Jaas::parse(&text))?;
            let modules: &[&str] = match mechanism {
                Mechanism::Gssapi => &["Krb5LoginModule"],
                _ => &["PlainLoginModule", "ScramLoginModule", "OAuthBearerLoginModule"],
            };
            if !modules.contains(&&*jaas.module) {
                let modules = modules.join(", ");
                return self.refuse(
                    JAAS,
                    format!("must name one of {modules}, as `sasl.mechanism` is {name}"),
                );
            }
            options = jaas.options;
        }
        let login = match mechanism {
            Mechanism::OAuthBearer => Sasl::OAuth(self.oauth(&mut options)?),
            Mechanism::Gssapi => Sasl::Kerberos(self.kerberos(&mut options)?),
            _ => {
                let username = options.remove("username").or(self.take("sasl.username"));
                let password = options.remove("password").or(self.take("sasl.password"));
                let Some((username, password)) = username.zip(password) else {
                    return self.refuse(JAAS, "needs a `username` and a `password`");
                };
                Sasl::Password { mechanism, username, password: password.into() }
            }
        };
        if options.remove("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return self.refuse(JAAS, "has the option \"tokenauth\", which is not supported");
        }
        // After a misplaced quote, part of a password reads as an option's name, so none is named.
        options.retain(|name, _| {
            !["serviceName", "useKeyTab", "storeKey", "debug"].contains(&&**name)
        });
        self.unused.extend(
            (!options.is_empty())
                .then(|| format!("an unknown option in {JAAS} (check the quotes of its values)")),
        );
        self.check(JAAS, login.checked().map_err(|problem| format!("is refused: {problem}")))
    }

    fn kerberos(&mut self, options: &mut Options) -> Option<Kerberos> {
        let mut either = |key: &str, option| {
            options.remove(option).or(self.take(&format!("sasl.kerberos.{key}")))
        };
        let service = either("service.name", "serviceName").unwrap_or("kafka".into());
        let Some((principal, keytab)) =
            either("principal", "principal").zip(either("keytab", "keyTab"))
        else {
            let fix = "needs a `principal` and a `keyTab` for Kerberos, which is the default `sasl.mechanism`";
            return self.refuse(JAAS, fix);
        };
        self.load(JAAS, &keytab, |_| Ok(()))?;
        Some(Kerberos { principal, keytab: self.path(&keytab), service })
    }

    fn oauth(&mut self, options: &mut Options) -> Option<OAuth> {
        let key = "sasl.login.callback.handler.class";
        if self.take(key).is_some_and(|class| !class.ends_with(".OAuthBearerLoginCallbackHandler"))
        {
            return self.refuse(key, "is not supported: only Kafka's own handler is");
        }
        let extensions = options.extract_if(.., |name, _| name.starts_with("extension_"));
        let mut extensions: Options =
            extensions.map(|(name, value)| (name["extension_".len()..].into(), value)).collect();
        let listed = self.take("sasl.oauthbearer.extensions").unwrap_or_default();
        let listed = listed.split(',').filter_map(|pair| pair.split_once('='));
        extensions.extend(listed.map(|(name, value)| (name.trim().into(), value.trim().into())));

        let key = "sasl.oauthbearer.token.endpoint.url";
        let url = self.take(key).or_else(|| self.refuse(key, "is missing"))?;
        let source = match url.strip_prefix("file://").or(url.strip_prefix("file:")) {
            Some(location) => TokenSource::File(self.path(location)),
            None => {
                self.check(key, check_url(&url))?;
                TokenSource::Endpoint(self.client_credentials(url, options)?)
            }
        };
        Some(OAuth { source, lifetime: None, extensions })
    }

    fn client_credentials(
        &mut self,
        token_url: String,
        options: &mut Options,
    ) -> Option<ClientCredentials> {
        // Kafka 4.1 moved these from the JAAS options to keys of their own.
        let mut either = |key: &str, option| {
            let option = options.remove(option);
            self.take(&format!("sasl.oauthbearer.{key}")).or(option)
        };
        let id = either("client.credentials.client.id", "clientId");
        let secret = either("client.credentials.client.secret", "clientSecret");
        let scope = either("scope", "scope");
        let Some((client_id, secret)) = id.zip(secret) else {
            return self.refuse(JAAS, "needs a `clientId` and a `clientSecret`");
        };
        let is_encoded = self
            .take("sasl.oauthbearer.header.urlencode")
            .is_some_and(|own| own.eq_ignore_ascii_case("true"));

        options.remove("ssl.truststore.type");
        let password = options.remove("ssl.truststore.password").map(SecretString::from);
        let cas = options.remove("ssl.truststore.location").or(self.take("https.ca.location"));
        let cas =
            cas.and_then(|path| self.load(JAAS, &path, |bytes| load_cas(bytes, password.as_ref())));
        Some(ClientCredentials {
            token_url,
            client_id,
            client_secret: secret.into(),
            sent_as: if is_encoded { SentAs::EncodedHeader } else { SentAs::Header },
            scope,
            cas: cas.unwrap_or_default(),
        })
    }
}
