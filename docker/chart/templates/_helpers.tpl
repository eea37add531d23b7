{{- define "bridge.labels" -}}
app.kubernetes.io/name: hermes-bridge
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- /* "true" for replicas, and nothing for a sidecar. */ -}}
{{- define "bridge.isShared" -}}
{{- if eq .Values.mode "replicas" }}true
{{- else if ne .Values.mode "sidecar" }}{{ fail "mode must be replicas or sidecar" }}
{{- end }}
{{- end }}

{{- define "bridge.container" -}}
name: hermes-bridge
image: {{ .Values.image | quote }}
ports:
  - {name: bridge-admin, containerPort: 4300}
  {{- if include "bridge.isShared" . }}
  - {name: kafka, containerPort: {{ int .Values.tls.port }}}
  {{- end }}
startupProbe:
  httpGet: {path: /healthz, port: 4300}
  periodSeconds: 1
  failureThreshold: 30
livenessProbe:
  httpGet: {path: /healthz, port: 4300}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: 4300}
  periodSeconds: 2
  timeoutSeconds: 5
resources: {{ toJson .Values.resources }}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
volumeMounts:
  - {name: bridge-config, mountPath: /etc/hermes-bridge, readOnly: true}
  - {name: bridge-state, mountPath: /var/lib/hermes-bridge}
{{- end }}
