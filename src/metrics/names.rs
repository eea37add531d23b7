//! Every metric's name and help text.

#[derive(Clone, Copy)]
pub(crate) struct Name {
    pub name: &'static str,
    pub help: &'static str,
}

macro_rules! names {
    ($prefix:literal: $($constant:ident $name:literal $help:literal;)*) => {
        $(pub(crate) const $constant: Name = Name { name: concat!($prefix, $name), help: $help };)*
    };
}

names! { "hermes_bridge_":
    TOPIC_BYTES "topic_bytes_total" "Record bytes passed, as sent, by the name that clients see.";
    TOPIC_RECORDS "topic_records_total" "Records passed, by the name that clients see.";
    REQUEST_DURATION "request_duration_seconds" "Time from taking a request to its answer.";
    CONNECTIONS "connections" "Open client connections.";
    CONNECTIONS_OPENED "connections_total" "Client connections accepted.";
    CONNECTIONS_CLOSED "connections_closed_total" "Client connections closed, by cause.";
    LOGINS "logins_total" "Clients' SASL logins, by mechanism and result.";
    THROTTLE "throttle_seconds_total" "Time for which quotas have paused connections.";
    QUOTA_RATE "quota_bytes_per_second" "The rate that a quota allows on this replica.";
    QUOTA_USED "quota_used_bytes_total" "Bytes counted against a quota.";
    REFUSALS "refusals_total" "Requests, or parts of them, that the bridge itself refused.";
    CLUSTER_UP "cluster_up" "1 if the cluster passed its last health probe.";
    CLUSTER_ACTIVE "cluster_active" "1 if the producer range leads to the cluster.";
    CLUSTER_BROKERS "cluster_brokers" "Live brokers in the cluster.";
    FAILOVERS "failovers_total" "Switches of the producer range, by the cluster switched to.";
    SIDE_REQUESTS "side_requests_total" "Requests that the bridge has made for the unified range and for moved names.";
    CATALOG_TOPICS "catalog_topics" "Active topics in the catalog.";
    CATALOG_LAST_SYNC "catalog_last_sync_timestamp_seconds" "When a sync last succeeded.";
    CATALOG_SYNCS "catalog_syncs_total" "Catalog syncs, by result.";
    CONSUMER_LAG "consumer_lag_records" "Records that a group has yet to read on a cluster.";
    UNREAD "unread_records" "Records that no group has read.";
    STRANDED "stranded_records" "Unread records on a copy that the topic's groups do not read.";
    UNREAD_EXPIRY "unread_expiry_seconds" "Time until retention can delete the oldest unread record.";
    ALIASES "aliases" "Aliases, by state.";
    WARNINGS "warnings" "What needs an operator although the bridge runs, by kind.";
    RELOADS "reloads_total" "Reloads, by source and result.";
    LAST_RELOAD_FAILED "last_reload_failed" "1 if the last reload from the source failed.";
    BUFFER_BYTES "buffer_bytes" "Memory held for frames in flight, spare buffers included.";
    MEMORY_BUDGET "memory_budget_bytes" "The setting listen.memory_budget.";
    CERTIFICATE_EXPIRY "certificate_expiry_timestamp_seconds" "When a certificate expires.";
    BUILD_INFO "build_info" "Always 1. The label gives the version.";
}

names! { "process_":
    CPU "cpu_seconds_total" "CPU time used, in user and system mode.";
    OPEN_FDS "open_fds" "Open file descriptors.";
    MAX_FDS "max_fds" "The limit on open file descriptors.";
    RESIDENT_MEMORY "resident_memory_bytes" "Resident memory.";
    VIRTUAL_MEMORY "virtual_memory_bytes" "Virtual memory.";
    START_TIME "start_time_seconds" "When the process started.";
    THREADS "threads" "Threads in the process.";
}
