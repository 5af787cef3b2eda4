{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rowveil
  namespace: {{ $.Release.Namespace }}
  labels: {{- merge (include "rowveil.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  # The operator's Service and every gateway's.
  selector:
    matchLabels: {app.kubernetes.io/name: rowveil}
  namespaceSelector:
    {{- if $.Values.namespaces }}
    matchNames: {{ append $.Values.namespaces $.Release.Namespace | uniq | toJson }}
    {{- else }}
    any: true
    {{- end }}
  endpoints:
    - {port: admin, path: /metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: rowveil
  namespace: {{ $.Release.Namespace }}
  labels: {{- merge (include "rowveil.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec: {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rowveil-dashboard
  namespace: {{ $.Release.Namespace }}
  labels: {{- merge (include "rowveil.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
data:
  rowveil.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
