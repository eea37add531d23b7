{{- /* A string in JSON is one in TOML too. */ -}}
{{- define "bridge.config" -}}
{{- if not .Values.clusters }}{{ fail "set clusters[0].bootstrapServers" }}{{ end }}
{{- with .Values.instance }}
instance = {{ toString . | toJson }}
{{- end }}
state_dir = "/var/lib/hermes-bridge"
{{ .Values.config.top }}

[listen]
unified = {{ .Values.unified }}
{{ .Values.config.listen }}
{{- if include "bridge.isShared" . }}
bind = "0.0.0.0"

[listen.sni]
domain = {{ required "set tls.domain" .Values.tls.domain | toJson }}
port = {{ int .Values.tls.port }}
advertised_port = {{ int .Values.service.port }}
only = true

[listen.tls]
cert = "tls.crt"
key = "tls.key"
{{- with .Values.tls.clientCaKey }}
client_ca = {{ toJson . }}
{{- end }}

[replicas]
enabled = true
{{- end }}
{{ range .Values.clusters }}
[[clusters]]
bootstrap_servers = {{ required "each cluster needs bootstrapServers" .bootstrapServers | toJson }}
{{ .config }}
{{ end }}
[catalog]
aliases_file = "aliases.toml"

[admin]
listen = "0.0.0.0:4300"
{{- with .Values.adminTokenKey }}
token = { file = {{ toJson . }} }
{{- end }}

[log]
format = "json"

{{ .Values.config.tables }}
{{- end }}

{{- define "bridge.aliases" -}}
# An empty file would keep the aliases that the bridge has.
{{- range .Values.aliases }}

[[alias]]
name = {{ required "each alias needs a name" .name | toString | toJson }}
topic = {{ required "each alias needs a topic" .topic | toString | toJson }}
continuous = {{ default false .continuous }}
{{- end }}
{{- end }}
