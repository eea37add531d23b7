//! Both twins are written to one partition of the active cluster. A broker keeps one entry for each
//! partition of a request, so a request that has twins of both kinds goes as two.

use kafka_protocol::messages::produce_request::TopicProduceData;
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use crate::kafka::Patch;
use crate::session::rewrite::context::Context;
use crate::session::rewrite::topics;
use crate::unified::Twin;

/// Gives the request the real indexes. If it has twins of both kinds, it takes out the odd ones.
pub(in crate::session::rewrite) fn split(
    request: &mut ProduceRequest,
    cx: &mut Context,
) -> Option<(ProduceRequest, Vec<Patch>)> {
    let (mut parts, mut patches): ([Vec<TopicProduceData>; 2], [Vec<Patch>; 2]) =
        Default::default();
    let mut unsorted = std::mem::take(&mut cx.patches).into_iter().peekable();
    for mut topic in request.topic_data.drain(..) {
        let mut halves: [Vec<_>; 2] = Default::default();
        for data in std::mem::take(&mut topic.partition_data) {
            let (twin, records) =
                (Twin::of(data.index), data.records.as_deref().unwrap_or_default());
            patches[twin.cluster]
                .extend(std::iter::from_fn(|| unsorted.next_if(|patch| patch.is_in(records))));
            halves[twin.cluster].push(data.with_index(twin.partition));
        }
        for (part, half) in parts.iter_mut().zip(halves).filter(|(_, half)| !half.is_empty()) {
            part.push(topic.clone().with_partition_data(half));
        }
    }
    let first = usize::from(parts[0].is_empty());
    let odd = (first == 0 && !parts[1].is_empty()).then(|| {
        (
            request.clone().with_topic_data(std::mem::take(&mut parts[1])),
            std::mem::take(&mut patches[1]),
        )
    });
    (request.topic_data, cx.patches) =
        (std::mem::take(&mut parts[first]), std::mem::take(&mut patches[first]));
    cx.request.first_twin = first;
    odd
}

/// Gives the responses the indexes that the client used, and makes them one.
pub(in crate::session::rewrite) fn join(
    first: &mut ProduceResponse,
    odd: Option<ProduceResponse>,
    cx: &Context,
) {
    let show = |response: &mut ProduceResponse, cluster| {
        for answer in response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses)
        {
            answer.index = Twin { partition: answer.index, cluster }.visible();
        }
    };
    show(first, cx.request.first_twin);
    if let Some(mut odd) = odd {
        show(&mut odd, 1);
        first.throttle_time_ms = first.throttle_time_ms.max(odd.throttle_time_ms);
        topics::merge(&mut first.responses, odd.responses, |topic| &mut topic.partition_responses);
    }
}
