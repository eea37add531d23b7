//! A connection to a broker through an HTTP or SOCKS proxy, which also resolves the broker's name.

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

use super::error::{Fault, Kind};
use crate::config::security::Proxy;
use crate::routing::BrokerAddr;

const MAX_HEAD: usize = 16 << 10;
const LOGIN: &str = "check the user and the password in `proxy`";
const ONWARD: &str =
    "check that the proxy allows the broker's host and port, and that the broker is up";
const KIND: &str = "check the scheme and the port in `proxy`";

/// `tcp` leads to the proxy. Also gives a few words on the step.
pub(super) async fn open(
    proxy: &Proxy,
    tcp: TcpStream,
    broker: &BrokerAddr,
) -> Result<(TcpStream, String), Fault> {
    let opened = match proxy.is_socks {
        true => socks(proxy, tcp, broker).await,
        false => http(proxy, tcp, broker).await,
    };
    let failed = |(what, fix)| {
        Kind::Unreachable.because(format!("the proxy {} {what}; {fix}", proxy.address))
    };
    Ok((opened.map_err(failed)?, format!("through {}", proxy.address)))
}

/// What the proxy did, and the fix.
type Failure = (String, &'static str);

async fn socks(proxy: &Proxy, tcp: TcpStream, broker: &BrokerAddr) -> Result<TcpStream, Failure> {
    use tokio_socks::Error::*;

    let target = (&*broker.host, broker.port);
    let opened = match &proxy.login {
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(
                tcp,
                target,
                user,
                password.expose_secret(),
            )
            .await
        }
        None => Socks5Stream::connect_with_socket(tcp, target).await,
    };
    opened.map(Socks5Stream::into_inner).map_err(|error| {
        let fix = match error {
            PasswordAuthFailure(_)
            | NoAcceptableAuthMethods
            | AuthorizationRequired
            | InvalidAuthValues(_) => LOGIN,
            Io(_) | InvalidResponseVersion => KIND,
            _ => ONWARD,
        };
        (format!("refused ({error})"), fix)
    })
}

async fn http(
    proxy: &Proxy,
    mut tcp: TcpStream,
    broker: &BrokerAddr,
) -> Result<TcpStream, Failure> {
    // The name comes from a broker, and goes into a header.
    if !broker.host.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(("cannot be asked for this host".into(), "check `advertised.listeners`"));
    }
    let login = proxy.login.as_ref().map_or(String::new(), |(user, password)| {
        let pair = BASE64_STANDARD.encode(format!("{user}:{}", password.expose_secret()));
        format!("Proxy-Authorization: Basic {pair}\r\n")
    });
    let request = format!("CONNECT {broker} HTTP/1.1\r\nHost: {broker}\r\n{login}\r\n");
    let broken = |error| (format!("broke the connection ({error})"), KIND);
    tcp.write_all(request.as_bytes()).await.map_err(broken)?;

    // A broker never speaks first, so nothing follows the head of a good answer.
    let mut head = Vec::with_capacity(1024);
    while head.len() < MAX_HEAD && tcp.read_buf(&mut head).await.map_err(broken)? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        match (response.parse(&head).map(|status| status.is_complete()), response.code) {
            (Ok(false), _) => {}
            (Ok(true), Some(200..300)) => return Ok(tcp),
            (Ok(true), Some(code @ (401 | 407))) => {
                return Err((format!("answered {code}"), LOGIN));
            }
            (Ok(true), Some(code)) => return Err((format!("answered {code}"), ONWARD)),
            _ => break,
        }
    }
    Err(("did not answer in HTTP".into(), KIND))
}
