# Each case checks one time at which the alert is silent, and one at which it fires.
rule_files: [alerts.yml]
tests:
  - name: a bridge that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="hermes-bridge",instance="a"}', values: 1 1 0x10}
      - {series: 'up{job="hermes-bridge",instance="b"}', values: 1x12}
    alert_rule_test:
      - {alertname: HermesBridgeDown, eval_time: 3m}
      - alertname: HermesBridgeDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: hermes-bridge, instance: a}
            exp_annotations: {summary: "The bridge is not answering Prometheus."}

  - name: a job with no target
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 0x10}
    alert_rule_test:
      - {alertname: HermesBridgeDown, eval_time: 1m}
      - alertname: HermesBridgeDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: hermes-bridge}
            exp_annotations: {summary: "The bridge is not answering Prometheus."}

  - name: an outage that no failover ends
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_cluster_up{cluster="dca"}', values: 1 0x10}
      - {series: 'hermes_bridge_cluster_active{cluster="dca"}', values: 1 1 0x9}
      - {series: 'hermes_bridge_cluster_up{cluster="dcb"}', values: 1x4 0x6}
      - {series: 'hermes_bridge_cluster_active{cluster="dcb"}', values: 0 0 1x9}
    alert_rule_test:
      - {alertname: HermesBridgeCannotProduce, eval_time: 3m}
      - alertname: HermesBridgeCannotProduce
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: dcb}
            exp_annotations: {summary: "The active cluster dcb is down. Run test-connection."}

  - name: a standby that is down
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_cluster_up{cluster="dca"}', values: 0x10}
      - {series: 'hermes_bridge_cluster_active{cluster="dca"}', values: 1x10}
      - {series: 'hermes_bridge_cluster_up{cluster="dcb"}', values: 0x10}
      - {series: 'hermes_bridge_cluster_active{cluster="dcb"}', values: 0x10}
    alert_rule_test:
      - {alertname: HermesBridgeStandbyDown, eval_time: 4m}
      - alertname: HermesBridgeStandbyDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: dcb}
            exp_annotations: {summary: "dcb is down: it cannot be read, or failed over to."}

  - name: a failover, which is news for a quarter of an hour
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_failovers_total{to="dca"}', values: 0x30}
      - {series: 'hermes_bridge_failovers_total{to="dcb"}', values: 0x2 1x28}
    alert_rule_test:
      - {alertname: HermesBridgeFailedOver, eval_time: 25m}
      - alertname: HermesBridgeFailedOver
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, to: dcb}
            exp_annotations: {summary: "The producer range has moved to dcb."}

  - name: a catalog that stops syncing
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_catalog_last_sync_timestamp_seconds{cluster="dca"}', values: 0x40}
      - {series: 'hermes_bridge_catalog_last_sync_timestamp_seconds{cluster="dcb"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: HermesBridgeCatalogStale, eval_time: 29m}
      - alertname: HermesBridgeCatalogStale
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: dca}
            exp_annotations: {summary: "The catalog of dca has not synced for 30 minutes."}

  - name: a file that stays broken, and one that is mended
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_last_reload_failed{source="aliases"}', values: 1x10}
      - {series: 'hermes_bridge_last_reload_failed{source="config"}', values: 1 1 0x8}
    alert_rule_test:
      - {alertname: HermesBridgeReloadFailed, eval_time: 1m}
      - alertname: HermesBridgeReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, source: aliases}
            exp_annotations: {summary: "Reloading aliases failed; the last good version is in force."}

  - name: a re-point that stays held
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_aliases{state="connected"}', values: 5x70}
      - {series: 'hermes_bridge_aliases{state="disconnected"}', values: 0x70}
      - {series: 'hermes_bridge_aliases{state="pending"}', values: 1x70}
    alert_rule_test:
      - {alertname: HermesBridgeAliasWaiting, eval_time: 59m}
      - alertname: HermesBridgeAliasWaiting
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, state: pending}
            exp_annotations: {summary: "An alias has been pending for an hour. Run alias list."}

  - name: a certificate with 14 days and 5 minutes left
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_certificate_expiry_timestamp_seconds{role="listen",subject="CN=a"}', values: 1209900x10}
    alert_rule_test:
      - {alertname: HermesBridgeCertificateExpiring, eval_time: 4m}
      - alertname: HermesBridgeCertificateExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, role: listen, subject: CN=a}
            exp_annotations: {summary: "CN=a (listen) has under 14 days left."}

  - name: one quota at 95% and one at 85%
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_quota_bytes_per_second{scope="bridge",direction="produce"}', values: 100x30}
      - {series: 'hermes_bridge_quota_used_bytes_total{scope="bridge",direction="produce"}', values: 0+5700x30}
      - {series: 'hermes_bridge_quota_bytes_per_second{scope="bridge",direction="consume"}', values: 100x30}
      - {series: 'hermes_bridge_quota_used_bytes_total{scope="bridge",direction="consume"}', values: 0+5100x30}
    alert_rule_test:
      - {alertname: HermesBridgeQuotaFull, eval_time: 10m}
      - alertname: HermesBridgeQuotaFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, scope: bridge, direction: produce}
            exp_annotations: {summary: "The bridge produce quota is over 90% used."}

  - name: steady refusals, and a single one
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_refusals_total{reason="compression"}', values: 1+1x30}
      - {series: 'hermes_bridge_refusals_total{reason="access"}', values: 1 2x29}
    alert_rule_test:
      - {alertname: HermesBridgeRefusing, eval_time: 10m}
      - alertname: HermesBridgeRefusing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, reason: compression}
            exp_annotations: {summary: "Clients keep being refused for compression. The status page names them."}

  - name: a memory budget that fills
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_buffer_bytes', values: 85x10 95x20}
      - {series: 'hermes_bridge_memory_budget_bytes', values: 100x31}
    alert_rule_test:
      - {alertname: HermesBridgeMemoryBudgetFull, eval_time: 15m}
      - alertname: HermesBridgeMemoryBudgetFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Frames in flight fill over 90% of listen.memory_budget."}

  - name: open files, of the bridge alone
    interval: 1m
    input_series:
      - {series: 'process_open_fds{instance="a"}', values: 900x10}
      - {series: 'process_max_fds{instance="a"}', values: 1000x10}
      - {series: 'hermes_bridge_build_info{instance="a",version="1"}', values: 1x10}
      - {series: 'process_open_fds{instance="other"}', values: 900x10}
      - {series: 'process_max_fds{instance="other"}', values: 1000x10}
    alert_rule_test:
      - {alertname: HermesBridgeOutOfFiles, eval_time: 4m}
      - alertname: HermesBridgeOutOfFiles
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Over 80% of the limit on open files is used."}

  - name: a move that is stuck is urgent
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_warnings{kind="cut"}', values: 0x2 1x20}
    alert_rule_test:
      - {alertname: HermesBridgeMoveStuck, eval_time: 2m}
      - alertname: HermesBridgeMoveStuck
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, kind: cut}
            exp_annotations: {summary: "A continuous alias cannot be moved, and is not served. Run status."}

  - name: a failing save is urgent, and a missing copy is not
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_warnings{kind="state_save"}', values: 0x2 1x20}
      - {series: 'hermes_bridge_warnings{kind="copy_missing"}', values: 6x22}
      - {series: 'hermes_bridge_warnings{kind="copy_different"}', values: 0x22}
    alert_rule_test:
      - {alertname: HermesBridgeStateNotKept, eval_time: 4m}
      - {alertname: HermesBridgeNeedsAttention, eval_time: 6m}
      - alertname: HermesBridgeStateNotKept
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, kind: state_save}
            exp_annotations: {summary: "The bridge cannot keep its state (state_save). Run status."}
      - alertname: HermesBridgeNeedsAttention
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, kind: copy_missing}
            exp_annotations: {summary: "6 of the warning copy_missing. Run status."}

  - name: records that the topic's groups leave on the other cluster
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_stranded_records{cluster="dcb",topic="orders"}', values: 0x2 6082x5}
    alert_rule_test:
      - {alertname: HermesBridgeRecordsStranded, eval_time: 2m}
      - alertname: HermesBridgeRecordsStranded
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: dcb, topic: orders}
            exp_annotations: {summary: "orders has 6082 records on dcb that no group is reading."}

  - name: retention nears an unread record of a topic that has a group
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_unread_expiry_seconds{cluster="dca",topic="orders"}', values: 21900-60x30}
      - {series: 'hermes_bridge_unread_expiry_seconds{cluster="dca",topic="unused"}', values: 100x30}
      - {series: 'hermes_bridge_consumer_lag_records{cluster="dca",topic="orders",group="g"}', values: 5x30}
    alert_rule_test:
      - {alertname: HermesBridgeUnreadExpiring, eval_time: 12m}
      - alertname: HermesBridgeUnreadExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: dca, topic: orders}
            exp_annotations: {summary: "Retention deletes unread records of orders on dca within 6 hours."}

  - name: a group that falls behind, and one that catches up
    interval: 1m
    input_series:
      - {series: 'hermes_bridge_consumer_lag_records{cluster="dca",topic="orders",group="slow"}', values: 2000+500x40}
      - {series: 'hermes_bridge_consumer_lag_records{cluster="dca",topic="orders",group="quick"}', values: 90000-500x40}
    alert_rule_test:
      - {alertname: HermesBridgeGroupFallingBehind, eval_time: 10m}
      - alertname: HermesBridgeGroupFallingBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: dca, topic: orders, group: slow}
            exp_annotations: {summary: "slow keeps falling behind in orders on dca."}
