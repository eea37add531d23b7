//! `proxy`: the HTTP or SOCKS proxy through which a cluster is reached.

use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use ureq::http::Uri;

use crate::config::key::Key;
use crate::config::values::Secret;
use crate::routing::BrokerAddr;

#[derive(Debug, Clone)]
pub(crate) struct Proxy {
    pub is_socks: bool,
    pub address: BrokerAddr,
    pub login: Option<(String, SecretString)>,
}

impl Proxy {
    /// No problem quotes the URL, which may hold a password.
    pub(in crate::config) fn read(url: &Key<Secret>, password: &Key<Secret>) -> Option<Self> {
        let fix = "must be http://HOST:PORT or socks5://HOST:PORT, with USER:PASSWORD@ or USER@ \
                   before the host for a login";
        let mut proxy =
            url.secret().and_then(|text| url.check(parse(text.expose_secret()).ok_or(fix)));
        match (proxy.as_mut().and_then(|proxy| proxy.login.as_mut()), password.secret()) {
            (Some((_, own)), Some(password)) => *own = password,
            (None, Some(_)) => {
                password.problem("needs a user in `proxy`, as in http://USER@HOST:PORT")
            }
            (_, None) => {}
        }
        proxy
    }
}

fn parse(url: &str) -> Option<Proxy> {
    let (scheme, rest) = url.trim().split_once("://")?;
    let is_socks = match &*scheme.to_ascii_lowercase() {
        "http" => false,
        "socks5" | "socks5h" => true,
        _ => return None,
    };
    let (login, place) =
        rest.rsplit_once('@').map_or((None, rest), |(login, at)| (Some(login), at));
    let place = format!("http://{place}").parse::<Uri>().ok().filter(|uri| uri.path() == "/")?;
    let host = place.host()?.trim_matches(['[', ']']).into();
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
    Some(Proxy {
        is_socks,
        address: BrokerAddr { host, port: place.port_u16()? },
        login: login.map(|(user, password)| (decoded(user), decoded(password).into())),
    })
}
