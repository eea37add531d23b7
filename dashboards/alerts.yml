# Prometheus alert rules. `promtool test rules alerts.test.yml` tests them.
# Only the first depends on the name of the scrape job.
groups:
  - name: hermes-bridge
    rules:
      - alert: HermesBridgeDown
        expr: up{job="hermes-bridge"} == 0 or absent(up{job="hermes-bridge"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The bridge is not answering Prometheus.

      - alert: HermesBridgeCannotProduce
        expr: hermes_bridge_cluster_up == 0 and hermes_bridge_cluster_active == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The active cluster {{ $labels.cluster }} is down. Run test-connection."

      - alert: HermesBridgeStandbyDown
        expr: hermes_bridge_cluster_up == 0 and hermes_bridge_cluster_active == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} is down: it cannot be read, or failed over to."

      - alert: HermesBridgeFailedOver
        expr: increase(hermes_bridge_failovers_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The producer range has moved to {{ $labels.to }}."

      - alert: HermesBridgeCatalogStale
        # Six times the default `catalog.sync_interval`.
        expr: time() - hermes_bridge_catalog_last_sync_timestamp_seconds > 1800
        labels: {severity: warning}
        annotations:
          summary: "The catalog of {{ $labels.cluster }} has not synced for 30 minutes."

      - alert: HermesBridgeReloadFailed
        expr: hermes_bridge_last_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Reloading {{ $labels.source }} failed; the last good version is in force."

      - alert: HermesBridgeAliasWaiting
        expr: hermes_bridge_aliases{state!="connected"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "An alias has been {{ $labels.state }} for an hour. Run alias list."

      - alert: HermesBridgeStateNotKept
        expr: hermes_bridge_warnings{kind=~"state_.*"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The bridge cannot keep its state ({{ $labels.kind }}). Run status."

      - alert: HermesBridgeMoveStuck
        expr: hermes_bridge_warnings{kind="cut"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A continuous alias cannot be moved, and is not served. Run status."

      - alert: HermesBridgeRecordsStranded
        # The bridge has waited for two readings already.
        expr: hermes_bridge_stranded_records > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} has {{ $value }} records on {{ $labels.cluster }} that no group is reading."

      - alert: HermesBridgeUnreadExpiring
        # A topic that no group has ever read is left out.
        expr: hermes_bridge_unread_expiry_seconds < 6 * 3600 and on (job, instance, topic) hermes_bridge_consumer_lag_records
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Retention deletes unread records of {{ $labels.topic }} on {{ $labels.cluster }} within 6 hours."

      - alert: HermesBridgeGroupFallingBehind
        expr: min_over_time(hermes_bridge_consumer_lag_records[15m]) > 1000 and delta(hermes_bridge_consumer_lag_records[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} keeps falling behind in {{ $labels.topic }} on {{ $labels.cluster }}."

      - alert: HermesBridgeNeedsAttention
        expr: hermes_bridge_warnings{kind!~"state_.*|cut|stranded|alias_disconnected"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the warning {{ $labels.kind }}. Run status."

      - alert: HermesBridgeCertificateExpiring
        expr: hermes_bridge_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subject }} ({{ $labels.role }}) has under 14 days left."

      - alert: HermesBridgeQuotaFull
        expr: rate(hermes_bridge_quota_used_bytes_total[5m]) > 0.9 * hermes_bridge_quota_bytes_per_second
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.scope }} {{ $labels.direction }} quota is over 90% used."

      - alert: HermesBridgeRefusing
        expr: rate(hermes_bridge_refusals_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Clients keep being refused for {{ $labels.reason }}. The status page names them."

      - alert: HermesBridgeMemoryBudgetFull
        expr: hermes_bridge_buffer_bytes > 0.9 * hermes_bridge_memory_budget_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Frames in flight fill over 90% of listen.memory_budget.

      - alert: HermesBridgeOutOfFiles
        expr: process_open_fds > 0.8 * process_max_fds and on (job, instance) hermes_bridge_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 80% of the limit on open files is used.
