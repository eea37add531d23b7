//! The last ten minutes of throughput, so that a page shows history from the moment it opens.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::control::Control;
use crate::proxy::RATE_SAMPLES;
use crate::throttle::{Direction, QuotaScope, Quotas};

pub(super) const INTERVAL: Duration = Duration::from_secs(2);
const SAMPLES: usize = 301;

/// Rates are bytes a second.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Traffic {
    pub interval_seconds: u64,
    /// The whole bridge's two directions, then each narrower quota.
    pub series: Vec<Series>,
    /// The latest produce and consume rates of the topics that are busy, by their clients' names.
    pub topics: BTreeMap<String, [u64; 2]>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Series {
    pub scope: String,
    pub name: String,
    pub direction: String,
    /// This replica's share of the quota, if there is one.
    pub limit: Option<u64>,
    /// The mean of the last few `rates`. Everything that shows one figure shows this.
    #[serde(default)]
    pub rate: u64,
    /// Oldest first.
    pub rates: VecDeque<u64>,
    pub total_bytes: u64,
}

#[derive(Default)]
pub(super) struct TrafficMeter(Mutex<Readings>);

#[derive(Default)]
struct Readings {
    traffic: Traffic,
    topic_bytes: BTreeMap<String, [u64; 2]>,
}

impl TrafficMeter {
    pub async fn run(&self, control: &Control) {
        let mut last = Instant::now();
        loop {
            let (topics, now) = (control.metrics.topic_bytes(), Instant::now());
            self.readings().take(topics, &control.proxy.snapshot().routing.quotas, now - last);
            control.proxy.sample_clients();
            last = now;
            sleep(INTERVAL).await;
        }
    }

    pub fn traffic(&self) -> Traffic {
        self.readings().traffic.clone()
    }

    fn readings(&self) -> MutexGuard<'_, Readings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Readings {
    fn take(
        &mut self,
        topic_bytes: BTreeMap<String, [u64; 2]>,
        quotas: &Quotas,
        elapsed: Duration,
    ) {
        let seconds = elapsed.max(INTERVAL).as_secs_f64();
        let rate = |before: u64, now: u64| (now.saturating_sub(before) as f64 / seconds) as u64;

        let topics = topic_bytes.iter().filter_map(|(topic, now)| {
            let before = self.topic_bytes.get(topic).copied().unwrap_or_default();
            (before != *now).then(|| (topic.clone(), [0, 1].map(|n| rate(before[n], now[n]))))
        });

        // The whole bridge is measured by its topics, since an unlimited rate has no quota.
        let whole = Direction::ALL.map(|way| {
            let quota = quotas.towards(way).find(|quota| quota.scope == QuotaScope::Bridge);
            let total = topic_bytes.values().map(|bytes| bytes[way as usize]).sum();
            (&QuotaScope::Bridge, way, quota.map(|quota| quota.rate()), total)
        });
        let narrower = quotas.iter().filter(|quota| quota.scope != QuotaScope::Bridge);
        let narrower = narrower.map(|q| (&q.scope, q.direction, Some(q.rate()), q.used()));

        let mut earlier = std::mem::take(&mut self.traffic.series);
        let series = whole.into_iter().chain(narrower).map(|(scope, way, limit, total_bytes)| {
            let ((scope, name), direction) = (scope.labels(), way.name());
            let mut rates = VecDeque::new();
            let same =
                |s: &&mut Series| s.scope == scope && s.name == name && s.direction == direction;
            if let Some(before) = earlier.iter_mut().find(same) {
                rates = std::mem::take(&mut before.rates);
                rates.push_back(rate(before.total_bytes, total_bytes));
                rates.drain(..rates.len().saturating_sub(SAMPLES));
            }
            let [scope, name, direction] = [scope, name, direction].map(String::from);
            let recent: u64 = rates.iter().rev().take(RATE_SAMPLES).sum();
            let rate = recent / rates.len().clamp(1, RATE_SAMPLES) as u64;
            Series { scope, name, direction, limit, rate, rates, total_bytes }
        });
        let (series, topics) = (series.collect(), topics.collect());
        self.traffic = Traffic { interval_seconds: INTERVAL.as_secs(), series, topics };
        self.topic_bytes = topic_bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_history_of_rates_is_bounded() {
        let mut readings = Readings::default();
        for n in 0..SAMPLES as u64 + 10 {
            let totals = [("orders".into(), [120 * n, 0])].into();
            readings.take(totals, &Quotas::default(), Duration::from_secs(4));
        }
        let Traffic { series, topics, .. } = readings.traffic;
        assert_eq!(topics["orders"], [30, 0]);
        assert_eq!(series[0].rates, [30; SAMPLES]);
        assert_eq!(series[1].rates, [0; SAMPLES]);
    }
}
