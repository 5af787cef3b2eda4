{{- define "rowveil.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{ .Values.image.repository }}:{{ if kindIs "float64" $tag }}{{ int64 $tag }}{{ else }}{{ $tag }}{{ end }}
{{- end }}

{{/* For objects outside the release's namespace, so that several releases can share a cluster. */}}
{{- define "rowveil.globalName" -}}
rowveil-operator-{{ .Release.Namespace }}
{{- end }}

{{- define "rowveil.selector" -}}
app.kubernetes.io/name: rowveil
app.kubernetes.io/component: operator
{{- end }}

{{- define "rowveil.labels" -}}
{{ include "rowveil.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
