//! ServiceNow's Table API over HTTPS on loopback, as its reference describes it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Instant;

use axum::extract::Query;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Map, Value, json};

/// The status line's code, further header lines, and the body.
pub type Answer = (u16, String, String);

pub struct Table {
    pub name: &'static str,
    pub columns: [&'static str; 2],
    pub authorization: &'static str,
    /// How many tokens the client `bridge` has had. The last one replaces `authorization`.
    pub tokens: usize,
    /// An alias and a topic.
    pub rows: Vec<[&'static str; 2]>,
    /// A row that an ACL hides. The limit and the count apply before ACLs do.
    pub hidden: Option<usize>,
    /// The answer to each request with at least this offset.
    pub fault: Option<(usize, Answer)>,
    /// When each request came, with its `sysparm_query`.
    pub requests: Vec<(Instant, String)>,
}

pub struct Instance {
    pub url: String,
    pub certificate: String,
    table: Arc<Mutex<Table>>,
}

impl Instance {
    /// For the user `bridge` with the password `s3cret`.
    pub fn start(rows: &[[&'static str; 2]]) -> Self {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let tls = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = Arc::new(tls.with_single_cert(vec![own.cert.der().clone()], key).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let table = Arc::new(Mutex::new(Table {
            name: "sys_kafka_direct_topic",
            columns: ["sc_topic_alias.name", "name"],
            authorization: "Basic YnJpZGdlOnMzY3JldA==",
            rows: rows.into(),
            tokens: 0,
            hidden: None,
            fault: None,
            requests: Vec::new(),
        }));
        let served = table.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                serve(
                    StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket),
                    &served,
                );
            }
        });
        Self { url, certificate: own.cert.pem(), table }
    }

    pub fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap()
    }
}

fn serve(mut stream: StreamOwned<ServerConnection, TcpStream>, table: &Mutex<Table>) -> Option<()> {
    let mut input = BufReader::new(&mut stream);
    let lines = (&mut input).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |wanted: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    };
    let (status, headers, body) = if head.first()?.starts_with("POST /oauth_token.do ") {
        let form = std::io::read_to_string(input.take(header("content-length")?.parse().ok()?));
        table.lock().unwrap().grant(&form.ok()?)
    } else {
        let uri = head.first()?.strip_prefix("GET ")?.split(' ').next()?.parse().ok()?;
        table.lock().unwrap().answer(&uri, header("authorization")?)
    };
    let length = format!("Content-Length: {}\r\nConnection: close", body.len());
    write!(stream, "HTTP/1.1 {status} -\r\n{headers}{length}\r\n\r\n{body}").ok()?;
    stream.conn.send_close_notify();
    stream.flush().ok()
}

pub fn error(status: u16, headers: &str, message: &str) -> Answer {
    let body = json!({ "error": { "message": message, "detail": null }, "status": "failure" });
    (status, headers.into(), body.to_string())
}

impl Table {
    fn grant(&mut self, form: &str) -> Answer {
        if form != "grant_type=client_credentials&client_id=bridge&client_secret=s3cret%26" {
            return (401, String::new(), json!({ "error": "server_error" }).to_string());
        }
        self.tokens += 1;
        self.authorization = format!("Bearer t{}", self.tokens).leak();
        let reply = json!({ "access_token": &self.authorization[7..], "expires_in": 1799 });
        (200, String::new(), reply.to_string())
    }
    fn answer(&mut self, uri: &axum::http::Uri, authorization: &str) -> Answer {
        let Query(query) = Query::<HashMap<String, String>>::try_from_uri(uri).unwrap();
        self.requests.push((Instant::now(), query["sysparm_query"].clone()));
        let number = |key: &str, default| query.get(key).map_or(default, |n| n.parse().unwrap());
        let (offset, limit) = (number("sysparm_offset", 0), number("sysparm_limit", 10_000));
        if let Some((_, fault)) = self.fault.as_ref().filter(|(from, _)| offset >= *from) {
            return fault.clone();
        } else if authorization != self.authorization {
            return error(401, "", "User Not Authenticated");
        } else if uri.path() != format!("/api/now/v2/table/{}", self.name) {
            return error(400, "", "Invalid table");
        }
        let row = |(index, [alias, topic]): (usize, &[&str; 2])| {
            let id = format!("{index:032x}");
            let all = [
                ("sys_id", &*id),
                ("active", "true"),
                ("a", "b&c"),
                (self.columns[0], alias),
                (self.columns[1], topic),
            ];
            // Unknown fields are ignored.
            let asked = |name: &str| query["sysparm_fields"].split(',').any(|field| field == name);
            let shown = all.into_iter().filter(|(name, _)| asked(name));
            shown.map(|(name, value)| (name.into(), value.into())).collect::<Map<_, Value>>()
        };
        let page = self.rows.iter().enumerate().skip(offset).take(limit);
        let page: Vec<_> = page.filter(|(index, _)| Some(*index) != self.hidden).map(row).collect();
        let count = format!("X-Total-Count: {}\r\n", self.rows.len());
        (200, count, json!({ "result": page }).to_string())
    }
}
