//! ApiVersions and SASL.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::*;

use super::context::{Context, Software};
use super::verdict::{Rewrite, Verdict};
use crate::kafka::{self, Api, Frame, Malformed, RequestHead};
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

/// The answer to a client that has yet to log in, for which no broker is asked.
pub(crate) fn answer_versions(
    frame: &Bytes,
    view: &RangeView,
) -> Result<(Frame, Option<Software>), Malformed> {
    let head @ RequestHead { key, version, correlation_id, .. } = RequestHead::parse(frame)?;
    let too_new = Api::find(key).filter(|api| !api.versions.contains(&version));
    if let Some(answer) = too_new.and_then(|api| downgrade(api, correlation_id, version)) {
        return Ok((answer?, None));
    }
    let (request, _) = kafka::decode_request::<ApiVersionsRequest>(frame, head)?;
    let mut ranges =
        Vec::from_iter(view.cluster().versions.iter().map(|(key, own)| range(*key, own)));
    offer(&mut ranges, view);
    let response = ApiVersionsResponse::default().with_api_keys(ranges);
    let known = kafka::codec_version::<ApiVersionsRequest>(version);
    Ok((
        kafka::encode_response(&response, known, correlation_id, &[], &[])?,
        Some(software(&request)),
    ))
}

fn range(key: i16, versions: &std::ops::RangeInclusive<i16>) -> ApiVersion {
    let range = ApiVersion::default().with_api_key(key);
    range.with_min_version(*versions.start()).with_max_version(*versions.end())
}

fn software(request: &ApiVersionsRequest) -> Software {
    let [name, version] = [&request.client_software_name, &request.client_software_version]
        .map(|text| text[..text.floor_char_boundary(128)].to_owned());
    Software { name, version }
}

/// Turns the broker's versions into the bridge's.
fn offer(ranges: &mut Vec<ApiVersion>, view: &RangeView) {
    ranges.retain_mut(|range| narrow(range, view).is_some());
    if view.routing.rules.has_logins {
        let own =
            [ApiKey::SaslHandshake, ApiKey::SaslAuthenticate].map(|key| Api::find(key as i16));
        ranges.extend(own.into_iter().flatten().map(|api| range(api.key as i16, &api.versions)));
        ranges.sort_by_key(|range| range.api_key);
    }
}

impl Rewrite for ApiVersionsRequest {
    fn request(&mut self, cx: &mut Context, _: &mut ApiVersionsResponse) -> Verdict {
        cx.state.introduce(software(self));
        // From v5 a client names the cluster and the node that it expects. It knows those as the
        // bridge shows them, and the bridge itself closes a connection whose broker changes.
        self.unknown_tagged_fields.clear();
        cx.request.upstream_version = kafka::codec_version::<Self>(cx.version);
        Verdict::Forward
    }

    fn response(response: &mut ApiVersionsResponse, _: &ApiVersionsResponse, cx: &mut Context) {
        offer(&mut response.api_keys, cx.latest);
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
