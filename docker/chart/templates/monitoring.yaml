{{- $labels := merge (include "bridge.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  # The alert rules expect the job `hermes-bridge`.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "bridge.labels" . | nindent 6 }}
      app.kubernetes.io/component: admin
  endpoints:
    - {port: admin, interval: 15s, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
