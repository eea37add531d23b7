//! One cluster, for requests that any of its brokers can answer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::{Request, StrBytes};

use super::pool::Pool;
use crate::clock;
use crate::config::Cluster;
use crate::routing::Broker;

/// Under the time that a connection waits for a look-up.
pub(super) const DEADLINE: Duration = Duration::from_secs(8);

pub(super) const LEFT_OUT: &str = "the broker's answer leaves it out";

pub(crate) struct ClusterClient {
    pub pool: Arc<Pool>,
    /// The one that answered last comes first.
    pub brokers: Vec<Broker>,
    /// The error to give if there is no broker.
    pub problem: String,
}

impl ClusterClient {
    /// For a command, which knows only the bootstrap list.
    pub fn bootstrap(cluster: &Cluster) -> anyhow::Result<Self> {
        let brokers = cluster.bootstrap.iter().map(|addr| Broker { id: -1, addr: addr.clone() });
        Ok(Self { pool: Pool::new(cluster)?, brokers: brokers.collect(), problem: String::new() })
    }
    /// Asks one broker after another, until one gives an answer that `is_final`.
    pub(super) async fn call_until<R: Request>(
        &self,
        request: &R,
        highest: i16,
        is_final: impl Fn(&R::Response) -> bool,
    ) -> anyhow::Result<R::Response> {
        let (mut outcome, began) = (Err(anyhow!("{}", self.problem)), clock::instant());
        for broker in &self.brokers {
            outcome = self.pool.call_up_to(&broker.addr, request, highest, DEADLINE).await;
            if outcome.as_ref().is_ok_and(&is_final) || (clock::instant() - began) >= DEADLINE {
                break;
            }
        }
        outcome
    }

    pub async fn call<R: Request>(&self, request: &R) -> anyhow::Result<R::Response> {
        self.call_until(request, i16::MAX, |_| true).await
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the broker answered {error}{}", .message.as_ref().map_or(String::new(), |text| format!(": {text:?}")))]
pub(crate) struct BrokerError {
    pub error: ResponseError,
    message: Option<String>,
}

impl BrokerError {
    /// The broker's error code, if that is what `error` is.
    pub fn code(error: &anyhow::Error) -> Option<ResponseError> {
        error.downcast_ref::<Self>().map(|own| own.error)
    }
}

/// Whether the same request may soon succeed. A topic that is missing stays so for longer.
pub(crate) fn is_passing(error: &anyhow::Error) -> bool {
    BrokerError::code(error)
        .is_none_or(|code| code.is_retriable() && code != ResponseError::UnknownTopicOrPartition)
}

/// A broker's error code and message as a result.
pub(crate) fn check(code: i16, message: Option<&StrBytes>) -> anyhow::Result<()> {
    let Some(error) = ResponseError::try_from_code(code) else { return Ok(()) };
    let message = message.map(|text| text.chars().take(500).collect());
    Err(BrokerError { error, message }.into())
}
