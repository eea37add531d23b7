//! Who may call the API.

use std::net::IpAddr;

use aws_lc_rs::digest::{Digest, SHA256, digest};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};

use super::error::ApiError;

pub(super) struct Guard {
    /// Comparing digests tells a caller who times the answer nothing about the token.
    token: Digest,
    on_loopback: bool,
}

impl Guard {
    pub fn new(token: &SecretString, bound: IpAddr) -> Self {
        let token = digest(&SHA256, token.expose_secret().trim().as_bytes());
        Self { token, on_loopback: bound.is_loopback() }
    }

    /// Everything that changes something, dials out or reads payloads has a method other than GET.
    pub fn check(&self, method: &Method, headers: &HeaderMap) -> Result<(), ApiError> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or(""));
        let host = header("host").unwrap_or("");
        let same_origin = match (header("sec-fetch-site"), header("origin")) {
            // This one survives a reverse proxy that rewrites the host.
            (Some(known), _) => matches!(known, "same-origin" | "none"),
            (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, from)| from == host),
            (None, None) => true,
        };
        if !same_origin {
            let message = "the API does not answer web pages of another origin";
            return Err(ApiError::new(StatusCode::FORBIDDEN, message));
        }
        let message = match header("authorization") {
            Some(shown) if self.accepts(shown) => return Ok(()),
            Some(_) => "the admin token is wrong",
            None if method != Method::GET => "this needs the admin token",
            // A page whose own name resolves to 127.0.0.1 counts as the same origin for the
            // browser. Only the name that it asked for gives it away.
            None if self.on_loopback && names_loopback(host) => return Ok(()),
            None => "beyond loopback, only /metrics, /healthz and /readyz answer without the token",
        };
        Err(ApiError::new(StatusCode::UNAUTHORIZED, message))
    }

    fn accepts(&self, authorization: &str) -> bool {
        authorization.split_once(' ').is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && digest(&SHA256, token.trim().as_bytes()).as_ref() == self.token.as_ref()
        })
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>()
        .is_ok_and(|authority| crate::config::security::is_loopback(authority.host()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCAL: (&str, &str) = ("host", "localhost:4300");
    const TOKEN: (&str, &str) = ("authorization", "Bearer sesame");

    fn status(bound: &str, method: Method, headers: &[(&'static str, &str)]) -> u16 {
        let guard = Guard::new(&"sesame".into(), bound.parse().unwrap());
        let headers = headers.iter().map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap()));
        guard.check(&method, &headers.collect()).map_or_else(|e| e.status.as_u16(), |()| 200)
    }

    #[test]
    fn only_a_local_look_needs_no_token() {
        for host in ["localhost:4300", "LOCALHOST", "127.0.0.1:4300", "[::1]:4300"] {
            assert_eq!(status("127.0.0.1", Method::GET, &[("host", host)]), 200, "{host}");
        }
        for host in ["rebound.example:4300", "localhost.example", "127.0.0.1.example", ""] {
            assert_eq!(status("127.0.0.1", Method::GET, &[("host", host)]), 401, "{host}");
        }
        assert_eq!(status("0.0.0.0", Method::GET, &[LOCAL]), 401);
        assert_eq!(status("127.0.0.1", Method::POST, &[LOCAL]), 401);
        assert_eq!(status("0.0.0.0", Method::POST, &[("host", "bridge.example"), TOKEN]), 200);
    }

    #[test]
    fn a_wrong_token_is_refused_even_where_none_is_needed() {
        for shown in ["Bearer sesam", "Bearer ", "sesame", "Basic sesame"] {
            assert_eq!(status("::1", Method::GET, &[LOCAL, ("authorization", shown)]), 401);
        }
    }

    #[test]
    fn another_origin_is_refused_even_with_the_token() {
        for (name, value, expected) in [
            ("origin", "http://localhost:4300", 200),
            ("origin", "http://localhost:8080", 403),
            ("origin", "null", 403),
            ("sec-fetch-site", "same-origin", 200),
            ("sec-fetch-site", "same-site", 403),
            ("sec-fetch-site", "cross-site", 403),
        ] {
            let headers = [LOCAL, TOKEN, (name, value)];
            assert_eq!(status("127.0.0.1", Method::POST, &headers), expected, "{value}");
        }
    }
}
