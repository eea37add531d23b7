//! The commands' way to a running bridge: its admin API.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::Response;
use ureq::{Agent, Body, RequestBuilder};

pub(super) const TOKEN_VARIABLE: &str = "HERMES_BRIDGE_TOKEN";
const PATIENCE: Duration = Duration::from_secs(90);
/// Room for the catalog of a very large cluster.
const MAX_ANSWER: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error(
        "no bridge answers on {address} ({cause}); start it, or name its admin port with \
         --config FILE or --admin HOST:PORT"
    )]
    Unreachable { address: String, cause: String },
    #[error(
        "{0}; run this as the bridge's user with its --config FILE, or give the token by \
         --token-file FILE or {TOKEN_VARIABLE}"
    )]
    Token(String),
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    Refused(String),
}

pub(super) struct Client {
    agent: Agent,
    pub address: String,
    pub token: Option<SecretString>,
}

impl Client {
    pub fn new(address: String, token: Option<SecretString>) -> Self {
        let settings = Agent::config_builder()
            .http_status_as_error(false)
            // The token goes to the bridge and nowhere else.
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(5)))
            .timeout_global(Some(PATIENCE));
        Self { agent: settings.build().into(), address, token }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, CallError> {
        self.answer(self.signed(self.agent.get(self.url(path))).call())
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, CallError> {
        self.answer(self.signed(self.agent.post(self.url(path))).send_json(body))
    }

    pub fn patch<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, CallError> {
        self.answer(self.signed(self.agent.patch(self.url(path))).send_json(body))
    }

    pub fn delete<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<T, CallError> {
        let request = self.agent.delete(self.url(path)).query_pairs(query.iter().copied());
        self.answer(self.signed(request).call())
    }

    /// Whether a health endpoint says yes.
    pub fn probe(&self, path: &str) -> Result<bool, CallError> {
        let response = self.agent.get(format!("http://{}{path}", self.address)).call();
        Ok(response.map_err(|error| self.unreachable(error))?.status().is_success())
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/api/v1/{path}", self.address)
    }

    fn signed<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match self.token.as_ref().map(|token| token.expose_secret().trim()) {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    fn answer<T: DeserializeOwned>(
        &self,
        response: Result<Response<Body>, ureq::Error>,
    ) -> Result<T, CallError> {
        #[derive(serde::Deserialize)]
        struct Failure {
            error: String,
        }
        let mut response = response.map_err(|error| match error {
            ureq::Error::Timeout(ureq::Timeout::Global) => CallError::Refused(format!(
                "the bridge has not answered in {} s, and may still be at work; see its log",
                PATIENCE.as_secs()
            )),
            error => self.unreachable(error),
        })?;
        let status = response.status();
        let body = response.body_mut().with_config().limit(MAX_ANSWER);
        let foreign = |_| self.unreachable(format!("its answer, {status}, is not this version's"));
        if status.is_success() {
            return body.read_json().map_err(foreign);
        }
        let Failure { error } = body.read_json().map_err(foreign)?;
        Err(match status.as_u16() {
            401 => CallError::Token(error),
            400 | 422 => CallError::BadRequest(error),
            _ => CallError::Refused(error),
        })
    }

    fn unreachable(&self, cause: impl ToString) -> CallError {
        CallError::Unreachable { address: self.address.clone(), cause: cause.to_string() }
    }
}
