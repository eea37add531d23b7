image: registry.example.com/hermes-bridge:0.1.0
imagePullSecrets: []

# "replicas": a shared endpoint on one TLS port.
# "sidecar": `sidecar.containers` find Hermes's three ranges on localhost.
mode: replicas
replicas: 2

# Clients see the topic `orders` as `snc.<instance>.orders`.
instance: ""
# One or two, each with `bootstrapServers` and optionally `config`: more TOML for its `[[clusters]]`.
clusters: []
# For a pair: one bootstrap list for both clusters.
unified: false
# Each with `name`, `topic` and optionally `continuous`.
aliases: []

# More TOML: top-level keys, keys of `[listen]`, and whole tables such as `[limits]` or `[[access]]`.
config:
  top: ""
  listen: ""
  tables: ""

# Existing Secrets. Each of their keys is a file beside the config, as in
# `password = { file = "kafka.password" }`.
secrets: []
# The key, in one of `secrets`, of the admin token. Without it each pod makes its own.
adminTokenKey: ""

# For `mode: replicas`.
tls:
  # Clients bootstrap on producer.<domain>. Point *.<domain> at the Service.
  domain: ""
  port: 9443
  # An existing Secret with tls.crt and tls.key, for *.<domain>.
  secret: ""
  # The key, in that Secret or one of `secrets`, of the CAs of clients' certificates.
  # Leave it empty if `config.tables` has `[listen.sasl]`.
  clientCaKey: ca.crt

service:
  type: ClusterIP
  port: 9443
  annotations: {}

sidecar:
  containers: []
  volumes: []

resources:
  requests: {cpu: 50m, memory: 64Mi}
  # Above `listen.memory_budget`, which is 256 MiB by default.
  limits: {memory: 384Mi}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Both need the Prometheus Operator.
monitoring:
  serviceMonitor: false
  alerts: false
  labels: {}
