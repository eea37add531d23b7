//! ApiVersions and SASL.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::*;

use super::context::Context;
use super::verdict::{Rewrite, Verdict};

use crate::kafka::{self, Api, Frame, Malformed};
use crate::session::login::Mechanism;
use crate::view::RangeView;

/// The answer to an ApiVersions request of too high a version: a v0 body with the range to use.
pub(super) fn downgrade(api: &Api, id: i32, refused: i16) -> Option<Result<Frame, Malformed>> {
    let highest = refused.saturating_sub(1).clamp(0, *api.versions.end());
    (api.key == ApiKey::ApiVersions).then(|| {
        let range = ApiVersion::default().with_api_key(api.key as i16).with_max_version(highest);
        let response = ApiVersionsResponse::default()
            .with_error_code(ResponseError::UnsupportedVersion.code())
            .with_api_keys(vec![range]);
        kafka::encode_response(&response, 0, id, &[], &[])
    })
}

/// The same when it is the broker that finds the version too high.
pub(super) fn broker_downgrade(
    api: &Api,
    id: i32,
    version: i16,
    frame: &Bytes,
) -> Option<Result<Frame, Malformed>> {
    let unsupported = ResponseError::UnsupportedVersion.code().to_be_bytes();
    if api.key != ApiKey::ApiVersions || frame.get(4..6) != Some(&unsupported) {
        return None;
    }
    // Brokers before 2.4 do not say which version they take.
    let theirs = kafka::decode_response::<ApiVersionsRequest>(frame, 0).ok();
    let theirs = theirs.and_then(|(response, _)| Some(response.api_keys.first()?.max_version));
    downgrade(api, id, version.min(theirs.unwrap_or(0).saturating_add(1)))
}

impl Rewrite for ApiVersionsRequest {
    fn request(&mut self, cx: &mut Context, _: &mut ApiVersionsResponse) -> Verdict {
        cx.state.throttle.introduce(&self.client_software_name, &self.client_software_version);
        Verdict::Forward
    }

    fn response(response: &mut ApiVersionsResponse, _: &ApiVersionsResponse, cx: &mut Context) {
        response.api_keys.retain_mut(|range| narrow(range, cx.latest).is_some());
        let reaches = |key: ApiKey, version| {
            let mut ranges = response.api_keys.iter();
            ranges.any(|range| range.api_key == key as i16 && range.max_version >= version)
        };
        let new_transactions = reaches(ApiKey::Produce, 12) && reaches(ApiKey::EndTxn, 5);
        let is_kept = |feature: &str| match feature {
            _ if cx.view.fails_over() => false,
            "transaction.version" => new_transactions,
            _ => matches!(feature, "metadata.version" | "group.version" | "share.version"),
        };
        response.supported_features.retain(|feature| is_kept(&feature.name));
        response.finalized_features.retain(|feature| is_kept(&feature.name));
    }
}

/// Narrows the broker's range to what is offered. Nothing if that is nothing.
fn narrow(range: &mut ApiVersion, view: &RangeView) -> Option<()> {
    let api = Api::find(range.api_key)?;
    let is_sasl = matches!(api.key, ApiKey::SaslHandshake | ApiKey::SaslAuthenticate);
    if is_sasl && !view.cluster().passthrough {
        return None;
    }
    let other = view.other_cluster().filter(|v| view.fails_over() && !v.versions.is_empty());
    let theirs = match other {
        Some(view) if !is_sasl => Some(view.versions.get(&range.api_key)?.clone()),
        _ => None,
    };
    for limit in theirs.into_iter().chain([view.versions(api)]) {
        range.min_version = range.min_version.max(*limit.start());
        range.max_version = range.max_version.min(*limit.end());
    }
    let is_left = range.min_version <= range.max_version;
    // As Kafka 4 does: unless it sees v0, an older librdkafka stops compressing.
    if api.key == ApiKey::Produce {
        range.min_version = 0;
    }
    is_left.then_some(())
}

impl Rewrite for SaslHandshakeRequest {
    fn request(&mut self, cx: &mut Context, _: &mut SaslHandshakeResponse) -> Verdict {
        let mechanism = Mechanism::named(&self.mechanism, cx.version);
        if mechanism.is_none() {
            // The broker refuses this, and lists the mechanisms that the client could use instead.
            self.mechanism = "UNSUPPORTED".into();
        }
        cx.state.login.handshake_sent(mechanism, cx.version == 0);
        Verdict::Forward
    }

    fn response(response: &mut SaslHandshakeResponse, _: &SaslHandshakeResponse, cx: &mut Context) {
        response.mechanisms.retain(|name| Mechanism::named(name, cx.version).is_some());
        cx.state.login.handshake_answered(response.error_code == 0);
    }
}

impl Rewrite for SaslAuthenticateRequest {
    fn request(&mut self, cx: &mut Context, _: &mut Self::Response) -> Verdict {
        cx.state.login.token_sent(&self.auth_bytes);
        Verdict::Forward
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        let challenge = (response.error_code == 0).then_some(&response.auth_bytes[..]);
        cx.state.login.token_answered(challenge, cx.events);
    }
}
