//! The connection test: each step to each broker, over the data path's own dialler and login.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::future::{join_all, try_join_all};
use kafka_protocol::messages::{FetchRequest, MetadataResponse, ProduceRequest};
use serde::Serialize;
use tokio::time::timeout;

use crate::client::ClusterClient;
use crate::client::requests::{brokers_in, metadata_request};
use crate::config::{Cluster, Config};
use crate::control::check_state_topic;
use crate::net::{self, BrokerConnection, Dialler};
use crate::routing::{Broker, BrokerAddr};
use crate::topics::ClusterTopic;

const METADATA_DEADLINE: Duration = Duration::from_secs(8);

#[derive(Serialize)]
pub(crate) struct Report {
    pub ok: bool,
    /// In seconds since 1970.
    pub at: u64,
    pub checks: Vec<Check>,
}

/// The steps to one address, up to the first that failed.
#[derive(Serialize)]
pub(crate) struct Check {
    /// A cluster's code, or a range's name.
    pub target: String,
    pub role: String,
    pub address: String,
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
pub(crate) struct Step {
    pub name: &'static str,
    pub ok: bool,
    pub milliseconds: f64,
    /// What was found, or the cause of the failure and its fix.
    pub detail: String,
}

impl Report {
    pub fn new(checks: Vec<Check>) -> Self {
        Self { ok: checks.iter().all(Check::is_ok), at: crate::clock::now().unix, checks }
    }
}

impl Check {
    pub fn is_ok(&self) -> bool {
        self.steps.iter().all(|step| step.ok)
    }
}

impl Step {
    pub fn new(name: &'static str, took: Duration, outcome: anyhow::Result<String>) -> Self {
        let milliseconds = took.as_micros() as f64 / 1000.0;
        let ok = outcome.is_ok();
        Self { name, ok, milliseconds, detail: outcome.unwrap_or_else(|e| format!("{e:#}")) }
    }
}

/// One address, and what it said of its cluster.
pub(crate) struct Visit {
    pub address: BrokerAddr,
    pub steps: Vec<Step>,
    pub brokers: Vec<Broker>,
    cluster_id: Option<String>,
}

impl Visit {
    pub async fn to(dialler: &Dialler, address: &BrokerAddr) -> Self {
        let (steps, client) = dialler.examine(address).await;
        let steps = steps
            .into_iter()
            .map(|step| Step::new(step.name, step.took, step.outcome.map_err(without_side)));
        let (address, steps) = (address.clone(), steps.collect());
        let mut visit = Self { address, steps, brokers: Vec::new(), cluster_id: None };
        if let Some(mut client) = client {
            let began = Instant::now();
            let outcome = metadata(&mut client).await.map(|answer| visit.learn(&answer));
            visit.steps.push(Step::new("metadata", began.elapsed(), outcome));
        }
        visit
    }

    fn learn(&mut self, answer: &MetadataResponse) -> String {
        self.brokers = brokers_in(answer);
        self.cluster_id = answer.cluster_id.as_ref().map(ToString::to_string);
        format!("brokers: {}, topics: {}", self.brokers.len(), answer.topics.len())
    }

    async fn check_state_topic(
        &mut self,
        cluster: &Cluster,
        config: &Config,
    ) -> anyhow::Result<()> {
        let client =
            ClusterClient { brokers: self.brokers.clone(), ..ClusterClient::bootstrap(cluster)? };
        let (name, began) =
            (&ClusterTopic::new(config.naming.state_topic.clone())?, Instant::now());
        let fix = "let the bridge's login create, read and write it, or create it by hand";
        let outcome =
            check_state_topic(&client, name).await.map(|found| format!("{name}: {found}"));
        let outcome = outcome.map_err(|error| anyhow::anyhow!("{name}: {error:#}; {fix}"));
        self.steps.push(Step::new("state topic", began.elapsed(), outcome));
        Ok(())
    }

    /// Fails the last step, for what shows only beside other answers.
    pub fn object(&mut self, detail: String) {
        if let Some(step) = self.steps.last_mut().filter(|step| step.ok) {
            (step.ok, step.detail) = (false, detail);
        }
    }

    pub fn into_check(self, target: &str, role: &str) -> Check {
        let (target, role, address) = (target.into(), role.into(), self.address.to_string());
        Check { target, role, address, steps: self.steps }
    }
}

/// The report names the cluster and the address already.
fn without_side(error: net::Error) -> anyhow::Error {
    anyhow::anyhow!("{}", error.cause())
}

async fn metadata(client: &mut BrokerConnection) -> anyhow::Result<MetadataResponse> {
    for offered in [client.version::<ProduceRequest>(), client.version::<FetchRequest>()] {
        offered.map_err(without_side).context("use a broker's port, not a controller's")?;
    }
    let request = metadata_request(None);
    let answer = timeout(METADATA_DEADLINE, client.call(&request)).await.ok();
    let answer =
        answer.context("no answer in time; see the broker's log")?.map_err(without_side)?;
    ensure!(!answer.brokers.is_empty(), "it knows of no live broker; check the controllers");
    Ok(answer)
}

/// Every bootstrap address of every cluster, and every broker that they advertise. A cluster's
/// `known` brokers are asked if no bootstrap address answers.
pub(crate) async fn clusters(config: &Config, known: &[Vec<Broker>]) -> anyhow::Result<Vec<Check>> {
    let known = |index: usize| known.get(index).map_or(&[][..], Vec::as_slice);
    let visits =
        config.clusters.iter().enumerate().map(|(index, own)| visit_all(own, known(index)));
    let visits = try_join_all(Vec::from_iter(visits)).await?;
    let slots = usize::from(config.listen.endpoints.slots());
    let (mut checks, mut taken_id) = (Vec::new(), None);
    for ((index, cluster), mut visits) in config.clusters.iter().enumerate().zip(visits) {
        let brokers = advertised(&visits, known(index));
        let answering = visits.iter_mut().find(|visit| !visit.brokers.is_empty());
        if let Some(visit) = answering.filter(|_| config.replicas.enabled) {
            visit.check_state_topic(cluster, config).await?;
        }
        let own_id = visits.iter().find_map(|visit| visit.cluster_id.clone());
        for mut visit in visits {
            if visit.cluster_id.is_some() && visit.cluster_id != own_id {
                let fix = "check `bootstrap_servers`, and the brokers' `advertised.listeners`";
                visit.object(format!("it is of another cluster than the first address; {fix}"));
            } else if visit.cluster_id.is_some() && visit.cluster_id == taken_id {
                visit.object("it is of the first cluster; a pair is two separate clusters".into());
            } else if brokers.len() > slots {
                let (count, fix) = (brokers.len(), "widen the three ranges in `[listen]`");
                visit.object(format!("{count} brokers do not fit a range of {slots} ports; {fix}"));
            }
            let ids = brokers.iter().filter(|broker| broker.addr == visit.address);
            let ids: Vec<_> = ids.map(|broker| broker.id.to_string()).collect();
            if ids.len() > 1 {
                let fix = "give each its own `advertised.listeners`";
                visit.object(format!(
                    "brokers {} all advertise this address; {fix}",
                    ids.join(", ")
                ));
            }
            let gone = known(index)
                .iter()
                .find(|own| own.addr == visit.address)
                .map(|own| own.id.to_string());
            let role = ids
                .first()
                .or(gone.as_ref())
                .map_or("bootstrap".into(), |id| format!("broker {id}"));
            checks.push(visit.into_check(&cluster.code, &role));
        }
        taken_id = own_id;
    }
    Ok(checks)
}

async fn visit_all(cluster: &Cluster, known: &[Broker]) -> anyhow::Result<Vec<Visit>> {
    let dialler = Dialler::new(cluster)?;
    let mut visits = join_all(cluster.bootstrap.iter().map(|seed| Visit::to(&dialler, seed))).await;
    let mut others: Vec<_> =
        advertised(&visits, known).into_iter().map(|broker| broker.addr).collect();
    // One that has died is advertised no more.
    let is_gone = |own: &&Broker| advertised(&visits, known).iter().all(|live| live.id != own.id);
    others.extend(known.iter().filter(is_gone).map(|own| own.addr.clone()));
    others.retain(|address| !cluster.bootstrap.contains(address));
    others.sort();
    others.dedup();
    visits.extend(join_all(others.iter().map(|address| Visit::to(&dialler, address))).await);
    Ok(visits)
}

/// As the first address that answered tells it.
fn advertised(visits: &[Visit], known: &[Broker]) -> Vec<Broker> {
    let mut lists = visits.iter().map(|visit| &visit.brokers);
    lists.find(|brokers| !brokers.is_empty()).map_or(known, Vec::as_slice).to_vec()
}
