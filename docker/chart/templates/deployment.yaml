{{- $isShared := include "bridge.isShared" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "bridge.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{- include "bridge.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "bridge.labels" . | nindent 8 }}
      annotations:
        {{- /* Pods are replaced when these change. Aliases and the other tables reload. */}}
        checksum/config: {{ list .Values.instance .Values.clusters .Values.unified .Values.config.top .Values.config.listen .Values.tls .Values.service.port .Values.adminTokenKey | toJson | sha256sum }}
    spec:
      terminationGracePeriodSeconds: 45
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      {{- if $isShared }}
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "bridge.labels" . | nindent 14 }}
      containers:
        - {{ include "bridge.container" . | indent 10 | trim }}
      {{- else }}
      {{- if not .Values.sidecar.containers }}{{ fail "set sidecar.containers to your application" }}{{ end }}
      initContainers:
        - {{ include "bridge.container" . | indent 10 | trim }}
          restartPolicy: Always
      containers: {{- toYaml .Values.sidecar.containers | nindent 8 }}
      {{- end }}
      volumes:
        - name: bridge-config
          projected:
            sources:
              - configMap: {name: {{ .Release.Name }}}
              {{- if $isShared }}
              - secret: {name: {{ required "set tls.secret" .Values.tls.secret | quote }}}
              {{- end }}
              {{- range .Values.secrets }}
              - secret: {name: {{ quote . }}}
              {{- end }}
        - name: bridge-state
          emptyDir: {}
        {{- with .Values.sidecar.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "bridge.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "bridge.labels" . | nindent 6 }}
{{- end }}
