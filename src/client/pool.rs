//! The bridge's own connections to one cluster's brokers.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;
use kafka_protocol::protocol::Request;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::config::Cluster;
use crate::net::{BrokerConnection, Dialler};
use crate::routing::{Broker, BrokerAddr};
use crate::view::Versions;

/// Calls to one broker at a time. After a switch, every producer's connection may ask for one.
const MAX_CALLS: usize = 8;
const MAX_IDLE: usize = 3;

pub(crate) struct Pool {
    pub dialler: Arc<Dialler>,
    max_idle: usize,
    calls: AtomicU64,
    brokers: Mutex<HashMap<BrokerAddr, Connections>>,
}

struct Connections {
    idle: Vec<BrokerConnection>,
    turns: Arc<Semaphore>,
    /// As the broker last offered them.
    versions: Option<Arc<Versions>>,
}

impl Pool {
    pub fn new(cluster: &Cluster) -> anyhow::Result<Arc<Self>> {
        Ok(Self::over(Dialler::new(cluster)?.into(), MAX_IDLE))
    }

    /// Another pool, which keeps all its connections.
    pub fn for_side_reads(&self) -> Arc<Self> {
        Self::over(self.dialler.clone(), MAX_CALLS)
    }

    fn over(dialler: Arc<Dialler>, max_idle: usize) -> Arc<Self> {
        Arc::new(Self { dialler, max_idle, calls: 0.into(), brokers: Mutex::default() })
    }

    /// How many it has made.
    pub fn calls(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    pub async fn call<R: Request>(
        &self,
        broker: &BrokerAddr,
        request: &R,
        deadline: Duration,
    ) -> anyhow::Result<R::Response> {
        self.call_up_to(broker, request, i16::MAX, deadline).await
    }

    /// For a request that is filled in for no version above `highest`.
    pub async fn call_up_to<R: Request>(
        &self,
        broker: &BrokerAddr,
        request: &R,
        highest: i16,
        deadline: Duration,
    ) -> anyhow::Result<R::Response> {
        self.calls.fetch_add(1, Relaxed);
        let call = async |mut client: BrokerConnection| {
            // A broker that lacks the API is not asked, and its connection stays good.
            let response = match client.version::<R>() {
                Ok(_) => Ok(client.call_up_to(request, highest).await?),
                Err(error) => Err(error),
            };
            response.iter().for_each(|_| self.dialler.note_answer());
            self.with(broker, |own| {
                own.idle.extend((own.idle.len() < self.max_idle).then_some(client))
            });
            anyhow::Ok(response)
        };
        let calling = async {
            let _turn = self.with(broker, |own| own.turns.clone()).acquire_owned().await?;
            // The broker may have closed a connection that lay idle.
            if let Some(client) = self.with(broker, |own| own.idle.pop())
                && let Ok(response) = call(client).await
            {
                return Ok(response?);
            }
            let client = self.dialler.open(broker).await?;
            self.with(broker, |own| own.versions = Some(Arc::new(client.versions().clone())));
            Ok(call(client).await??)
        };
        let late =
            || format!("{broker} gave no answer in {}", humantime::format_duration(deadline));
        timeout(deadline, calling).await.ok().with_context(late)?
    }

    pub fn versions(&self, broker: &BrokerAddr) -> Option<Arc<Versions>> {
        self.brokers().get(broker)?.versions.clone()
    }

    pub fn keep_only(&self, brokers: &[Broker]) {
        self.brokers().retain(|address, _| brokers.iter().any(|broker| broker.addr == *address));
    }

    fn with<T>(&self, broker: &BrokerAddr, work: impl FnOnce(&mut Connections) -> T) -> T {
        let new = || Connections {
            idle: Vec::new(),
            turns: Semaphore::new(MAX_CALLS).into(),
            versions: None,
        };
        work(self.brokers().entry(broker.clone()).or_insert_with(new))
    }

    fn brokers(&self) -> MutexGuard<'_, HashMap<BrokerAddr, Connections>> {
        self.brokers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
