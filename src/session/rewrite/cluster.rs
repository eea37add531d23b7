//! DescribeCluster and FindCoordinator, which give brokers' addresses.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use super::ids::Id;
use super::topics::IdCheck;
use super::verdict::{Rewrite, Verdict};
use super::{ids, messages, nodes};
use crate::policy::Refusal;

const BROKER_ENDPOINTS: i8 = 1;

impl Rewrite for DescribeClusterRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        if self.endpoint_type == BROKER_ENDPOINTS {
            // A fenced broker would be taken for a live one, and given connections.
            self.include_fenced_brokers = false;
            return Verdict::Forward;
        }
        let why = cx.refuse("", Refusal::NotOffered("the list of controllers"));
        (local.error_code, local.error_message) = (why.code(), why.message());
        Verdict::Answer
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        response
            .brokers
            .retain_mut(|b| nodes::readdress(cx, &mut b.broker_id, &mut b.host, &mut b.port));
        response.controller_id = cx.latest.shown_node(response.controller_id);
        cx.latest.show_cluster_id(&mut response.cluster_id);
        messages::scrub(cx, response.error_code, &mut response.error_message, None);
    }
}

impl Rewrite for FindCoordinatorRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        cx.request.transactional = self.key_type == 1;
        let (key_type, is_batched) = (self.key_type, cx.version >= 4);
        let mut admit = |key: &mut StrBytes| -> IdCheck {
            match key_type {
                0 => ids::admit(cx, Id::Group, key),
                1 => ids::admit(cx, Id::Transaction, key),
                _ => Err(cx.refuse(key, Refusal::NotOffered("this kind of coordinator"))),
            }
        };
        if !is_batched {
            let Err(why) = admit(&mut self.key) else { return Verdict::Forward };
            (local.error_code, local.error_message) = (why.code(), why.message());
            (local.node_id, local.port) = ((-1).into(), -1);
            return Verdict::Answer;
        }
        self.coordinator_keys.retain_mut(|key| {
            let Err(why) = admit(key) else { return true };
            let nowhere = Coordinator::default().with_node_id((-1).into()).with_port(-1);
            let answer = nowhere.with_error_code(why.code()).with_error_message(why.message());
            local.coordinators.push(answer.with_key(key.clone()));
            false
        });
        Verdict::for_rest(&self.coordinator_keys)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        let kind = if cx.request.transactional { Id::Transaction } else { Id::Group };
        macro_rules! show {
            ($at:expr) => {
                let placed = nodes::readdress(cx, &mut $at.node_id, &mut $at.host, &mut $at.port);
                if !placed && $at.error_code == 0 {
                    $at.error_code = ResponseError::CoordinatorNotAvailable.code();
                }
                messages::scrub(cx, $at.error_code, &mut $at.error_message, None);
            };
        }
        if cx.version < 4 {
            show!(response);
        }
        response.coordinators.retain_mut(|coordinator| {
            show!(coordinator);
            ids::reveal(cx, kind, &mut coordinator.key)
        });
        response.coordinators.extend(local.coordinators.clone());
    }
}
