//! A connection of the bridge's own to one broker, with one request in flight at a time.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use kafka_protocol::protocol::Request;

use super::error::{Error, Fault, Kind};
use super::login::{Account, Login};
use super::stream::Stream;
use super::wire;
use crate::kafka::Api;

/// The last version of Produce and Fetch that names topics.
const LAST_WITH_NAMES: i16 = 12;

/// The versions that a broker offers, by API key.
pub(super) type Versions = BTreeMap<i16, RangeInclusive<i16>>;

/// A call has no deadline of its own. After one that failed or was given up, drop the client.
pub(crate) struct BrokerConnection {
    side: String,
    host: String,
    stream: Stream,
    versions: Versions,
    login: Option<(Arc<Account>, Login)>,
    calls: i32,
    are_settings_right: bool,
}

impl BrokerConnection {
    pub(super) fn new(
        side: String,
        host: String,
        stream: Stream,
        versions: Versions,
        login: Option<(Arc<Account>, Login)>,
        are_settings_right: bool,
    ) -> Self {
        Self { side, host, stream, versions, login, calls: 0, are_settings_right }
    }

    pub fn versions(&self) -> &BTreeMap<i16, RangeInclusive<i16>> {
        &self.versions
    }

    /// The highest version that the broker and the bridge share.
    pub fn version<R: Request>(&self) -> Result<i16, Error> {
        let api = Api::find(R::KEY);
        let shared = api.zip(self.versions.get(&R::KEY)).and_then(|(ours, theirs)| {
            let known = R::VERSIONS.min..=R::VERSIONS.max;
            known.rev().find(|version| ours.versions.contains(version) && theirs.contains(version))
        });
        shared.ok_or_else(|| {
            let name = api.map_or("this API", |api| api.name);
            let text = format!("the broker offers no version of {name} that the bridge speaks");
            Kind::Protocol.because(text).on(&self.side)
        })
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, Error> {
        self.call_up_to(request, i16::MAX).await
    }

    pub async fn call_up_to<R: Request>(
        &mut self,
        request: &R,
        highest: i16,
    ) -> Result<R::Response, Error> {
        let mut version = self.version::<R>()?.min(highest);
        if [ApiKey::Produce as i16, ApiKey::Fetch as i16].contains(&R::KEY) {
            version = version.min(LAST_WITH_NAMES);
        }
        if let Some((account, login)) = &mut self.login
            && login.renew_at().is_some_and(|due| due <= Instant::now())
        {
            *login = account
                .log_in(&mut self.stream, &self.host)
                .await
                .map_err(|fault| fault.on(&self.side))?;
        }
        self.calls = self.calls.wrapping_add(1);
        wire::call(&mut self.stream, request, version, self.calls).await.map_err(|mut fault| {
            // A SASL port answers ApiVersions, and hangs up on whatever comes next.
            if fault.kind == Kind::HungUp
                && self.calls == 1
                && self.login.is_none()
                && !self.are_settings_right
            {
                fault.text += " at the first request, as a port that demands a SASL login does; \
                    add `[clusters.sasl]` if it is one";
            }
            fault.on(&self.side)
        })
    }
}

/// Version 0 lists every API, and no broker refuses it.
pub(super) async fn versions(stream: &mut Stream) -> Result<Versions, Fault> {
    let response = wire::call(stream, &ApiVersionsRequest::default(), 0, 0).await?;
    if response.error_code != 0 {
        let code = response.error_code;
        let text =
            format!("the broker refused ApiVersions with error {code}; see the broker's log");
        return Err(Kind::Protocol.because(text));
    }
    let offered = response.api_keys.iter();
    Ok(offered.map(|api| (api.api_key, api.min_version..=api.max_version)).collect())
}
