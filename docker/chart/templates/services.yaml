{{- /* The admin port has a Service of its own, so that a load balancer never carries it. */ -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-admin
  labels:
    {{- include "bridge.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "bridge.labels" . | nindent 4 }}
  ports:
    - {name: admin, port: 4300}
{{- if include "bridge.isShared" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "bridge.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "bridge.labels" . | nindent 4 }}
  ports:
    - {name: kafka, port: {{ int .Values.service.port }}, targetPort: kafka}
{{- end }}
