//! The HTTP server behind the admin port.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use secrecy::SecretString;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::guard::Guard;
use super::token::{self, TokenFile};
use super::traffic::TrafficMeter;
use super::{api, assets};
use crate::config::Config;
use crate::control::{Control, report};

/// Whatever reaches this port must leave the data path its file descriptors.
const MAX_CONNECTIONS: usize = 48;
const IDLE: Duration = Duration::from_secs(10);
/// Ends a caller that never reads its answer.
const LIFETIME: Duration = Duration::from_secs(600);

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// The admin port, bound but not yet answering.
pub(crate) struct Port {
    listener: TcpListener,
    guard: Guard,
    token_file: Option<TokenFile>,
}

impl Port {
    pub async fn bind(config: &Config) -> anyhow::Result<Self> {
        let address = config.admin.listen;
        let listener = TcpListener::bind(address).await.map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!(
                "the admin port {address} is in use; stop the program that holds it (another \
                 bridge?) or change `admin.listen`"
            ),
            _ => anyhow!("cannot listen on {address}: {error}; change `admin.listen`"),
        })?;
        let token = config.admin.token.clone().unwrap_or_else(token::generate);
        let token_file = config.admin.token.is_none().then(|| leave(config, &token)).flatten();
        Ok(Self { listener, guard: Guard::new(&token, address.ip()), token_file })
    }

    /// Answers until the handle is dropped.
    pub fn serve(self, control: Arc<Control>) -> AbortOnDropHandle<()> {
        let Self { listener, guard, token_file } = self;
        let meter = Arc::new(TrafficMeter::default());
        let router = Router::new()
            .route("/metrics", get(metrics))
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .with_state(control.clone())
            .nest("/api/v1", api::routes(control.clone(), meter.clone(), guard))
            .merge(assets::routes())
            .layer(axum::middleware::map_response(add_headers));
        AbortOnDropHandle::new(tokio::spawn(async move {
            let _token_file = token_file;
            tokio::join!(accept(listener, router), meter.run(&control));
        }))
    }
}

/// Clients matter more than commands, so a read-only disk does not stop the bridge.
fn leave(config: &Config, token: &SecretString) -> Option<TokenFile> {
    let mut places = token::places(config.state_dir.as_deref(), config.admin.listen.port());
    // With no config to read, commands cannot know of `--state-dir`.
    if config.path.is_none() {
        places.reverse();
    }
    let mut cause = "there is no folder for it".to_owned();
    for path in places {
        match TokenFile::write(&path, token) {
            Ok(file) => return Some(file),
            Err(error) => cause = format!("{}: {error}", path.display()),
        }
    }
    let fix = "commands that need it will be refused; set `admin.token` or a writable `state_dir`";
    warn!(cause, "cannot write the admin token, so {fix}");
    None
}

async fn accept(listener: TcpListener, router: Router) {
    let mut open: VecDeque<AbortOnDropHandle<_>> = VecDeque::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                warn!(%error, "the admin port cannot accept a connection");
                sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let connection = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .max_buf_size(64 << 10)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        // The oldest makes room, so that callers who hang on cannot keep a health check out.
        open.retain(|task| !task.is_finished());
        open.drain(..(open.len() + 1).saturating_sub(MAX_CONNECTIONS));
        open.push_back(AbortOnDropHandle::new(tokio::spawn(timeout(LIFETIME, connection))));
    }
}

async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn metrics(State(control): State<Arc<Control>>) -> impl IntoResponse {
    (
        [("content-type", "text/plain; version=0.0.4; charset=utf-8")],
        report::scrape::render(&control),
    )
}

async fn readiness(State(control): State<Arc<Control>>) -> (StatusCode, &'static str) {
    match report::readiness(&control) {
        Ok(()) => (StatusCode::OK, "ready\n"),
        // The reason may name a real broker, and this answer needs no token.
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "not ready; `hermes-bridge status` says why\n"),
    }
}
