# Two replicas in front of a cluster pair, on one TLS port.
instance: acme
clusters:
  - bootstrapServers: kafka1:9092
  - bootstrapServers: kafka9:9092
unified: true
aliases:
  - {name: incidents, topic: itsm.prod.incidents, continuous: true}
config:
  tables: |
    [limits]
    produce_rate = "20 MiB/s"
tls:
  domain: kafka.example.com
  secret: hermes-bridge-tls
monitoring:
  serviceMonitor: true
  alerts: true
