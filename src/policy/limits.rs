//! Limits on messages and topics.

use std::time::Duration;

use super::Refusal;
use crate::kafka::batch::{Batch, Codec};
use crate::topics::TopicConfig;

const RETENTION: &str = "retention.ms";
const CLEANUP: &str = "cleanup.policy";
const MAX_MESSAGE: &str = "max.message.bytes";

/// Nothing stands for "unlimited".
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Limits {
    pub max_message_size: Option<u64>,
    pub compression: Vec<Codec>,
    pub max_partitions_per_topic: Option<u64>,
    pub max_partitions: Option<u64>,
    /// A namespace's total, which holds beside the cluster's.
    pub max_namespace_partitions: Option<u64>,
    pub retention: Option<Duration>,
    /// How long a quota may keep a request waiting, if its client would time out.
    pub max_throttle_wait: Option<Duration>,
}

/// Hermes's limits.
impl Default for Limits {
    fn default() -> Self {
        Self {
            max_message_size: Some(2 << 20),
            compression: vec![Codec::None, Codec::Gzip, Codec::Lz4],
            max_partitions_per_topic: Some(32),
            max_partitions: Some(960),
            max_namespace_partitions: None,
            retention: Some(Duration::from_secs(36 * 3600)),
            // librdkafka's `socket.timeout.ms` is 60 s.
            max_throttle_wait: Some(Duration::from_secs(45)),
        }
    }
}

impl Limits {
    pub fn check_batch(&self, batch: Batch) -> Result<(), Refusal> {
        let size = batch.len();
        if let Some(limit) = self.max_message_size.filter(|limit| size as u64 > *limit) {
            return Err(Refusal::TooLarge { size, limit, single: batch.record_count() <= 1 });
        }
        match batch.codec().ok_or(Refusal::BadBatch)? {
            codec if self.compression.contains(&codec) => Ok(()),
            codec => Err(Refusal::Codec { codec, allowed: self.codec_names() }),
        }
    }

    pub fn codec_names(&self) -> String {
        self.compression.iter().map(|codec| codec.name()).collect::<Vec<_>>().join(", ")
    }

    pub fn check_partitions(&self, asked: i32) -> Result<(), Refusal> {
        match self.max_partitions_per_topic {
            Some(limit) if i64::from(asked) > limit as i64 => {
                Err(Refusal::TopicPartitions { asked, limit })
            }
            _ => Ok(()),
        }
    }

    /// Fills in what a new topic's config leaves open.
    pub fn complete(&self, topic: &str, config: &mut TopicConfig) {
        // A broker's own default is about 1 MiB, which would undercut the limit.
        if let Some(size) = self.max_message_size {
            config.entry(MAX_MESSAGE.into()).or_insert_with(|| size.to_string());
        }
        if let Some(limit) = self.retention.filter(|_| !is_exempt(topic, config)) {
            config.entry(RETENTION.into()).or_insert_with(|| limit.as_millis().to_string());
        }
    }

    /// For a request that replaces a topic's whole config: leaving out the settings that
    /// [`Self::complete`] makes does not drop them.
    pub fn carry_over(&self, before: &TopicConfig, after: &mut TopicConfig) {
        let limited =
            [(RETENTION, self.retention.is_some()), (MAX_MESSAGE, self.max_message_size.is_some())];
        for (key, _) in limited.into_iter().filter(|(_, limited)| *limited) {
            if let Some(value) = before.get(key) {
                after.entry(key.into()).or_insert_with(|| value.clone());
            }
        }
    }

    /// Checks a topic's config. A change that keeps or shortens the retention from `before` passes,
    /// since the topic may be older than the bridge.
    pub fn check_retention(
        &self,
        topic: &str,
        before: Option<&TopicConfig>,
        after: &TopicConfig,
    ) -> Result<(), Refusal> {
        let Some(limit) = self.retention.filter(|_| !is_exempt(topic, after)) else {
            return Ok(());
        };
        if is_never_cleaned(after) && !before.is_some_and(is_never_cleaned) {
            return Err(Refusal::Retention {
                asked: format!("for ever (an empty {CLEANUP})"),
                limit,
            });
        }
        let asked = after.get(RETENTION);
        // For ever is -1, which is then the greatest.
        let length = |text: Option<&String>| text?.trim().parse::<i64>().ok().map(|ms| ms as u64);
        let is_no_longer = |had| {
            had == asked || length(asked).zip(length(had)).is_some_and(|(new, old)| new <= old)
        };
        if before.is_some_and(|old| !is_exempt(topic, old) && is_no_longer(old.get(RETENTION))) {
            return Ok(());
        }
        let asked = match asked.map(|text| text.trim().parse::<i64>()) {
            None => "the broker's default".into(),
            Some(Ok(..0)) => "for ever".into(),
            Some(Ok(ms)) if ms as u128 > limit.as_millis() => format!("{ms} ms"),
            Some(Ok(_)) => return Ok(()),
            // Java reads numbers that Rust does not, such as those in other scripts.
            Some(Err(_)) => "something other than a whole number".into(),
        };
        Err(Refusal::Retention { asked, limit })
    }
}

/// From Kafka 4.2, an empty policy keeps records whatever the retention.
fn is_never_cleaned(config: &TopicConfig) -> bool {
    config.get(CLEANUP).is_some_and(|policy| policy.chars().all(|c| c <= ' ' || c == ','))
}

/// Streams purges its repartition topics itself, and rebuilds state from its changelogs.
fn is_exempt(topic: &str, config: &TopicConfig) -> bool {
    let compacted = |policy: &String| policy.split(',').any(|part| part.trim() == "compact");
    config.get(CLEANUP).is_some_and(compacted)
        || topic.ends_with("-repartition")
        || topic.ends_with("-changelog")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> TopicConfig {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (key.into(), value.into())).collect()
    }

    fn passes(before: &str, after: &str) -> bool {
        Limits::default().check_retention("t", Some(&config(before)), &config(after)).is_ok()
    }

    #[test]
    fn no_change_can_lengthen_retention_past_the_limit() {
        assert!(passes("retention.ms=1", "retention.ms=129600000"));
        assert!(!passes("retention.ms=1", "retention.ms=129600001"));
        assert!(!passes("retention.ms=1", "retention.ms=-1"));
        assert!(!passes("retention.ms=1", ""));
        assert!(!passes("retention.ms=1", "retention.ms=1 cleanup.policy="));
        assert!(!passes("cleanup.policy=compact retention.ms=-1", "retention.ms=-1"));
    }

    #[test]
    fn compacted_topics_and_untouched_retention_pass() {
        assert!(passes("", "cleanup.policy=delete,compact retention.ms=-1"));
        assert!(passes("retention.ms=-1", "retention.ms=-1 segment.ms=1000"));
    }
}
