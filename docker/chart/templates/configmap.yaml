apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "bridge.labels" . | nindent 4 }}
data:
  bridge.toml: |
    {{- include "bridge.config" . | trim | nindent 4 }}
  aliases.toml: |
    {{- include "bridge.aliases" . | nindent 4 }}
