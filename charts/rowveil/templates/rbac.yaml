{{- define "rowveil.rules" }}
rules:
  - apiGroups: [rowveil.dev]
    resources: [databasetools, disclosurepolicies, gatewaysettings]
    verbs: [list, watch]
  - apiGroups: [rowveil.dev]
    resources: [databasetools/status, disclosurepolicies/status, gatewaysettings/status]
    verbs: [patch]
  # It makes each namespace's keys once, and can read no Secret.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- $owned := dict "configmaps" "" "serviceaccounts" "" "services" "" "deployments" "apps" "poddisruptionbudgets" "policy" "networkpolicies" "networking.k8s.io" "roles" "rbac.authorization.k8s.io" "rolebindings" "rbac.authorization.k8s.io" }}
  {{- range $resource, $group := $owned }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ $resource }}]
    resourceNames: [{{ eq $resource "configmaps" | ternary "rowveil-contract" "rowveil" }}]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
{{- end }}

{{- define "rowveil.subjects" }}
subjects:
  - {kind: ServiceAccount, name: rowveil-operator, namespace: {{ quote .Release.Namespace }}}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rowveil-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "rowveil.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rowveil-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "rowveil.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [rowveil-operator]
    verbs: [get, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rowveil-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "rowveil.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rowveil-operator}
{{- include "rowveil.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "rowveil.globalName" . }}
  labels: {{- include "rowveil.labels" . | nindent 4 }}
{{- include "rowveil.rules" . }}
{{- range .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not . }}Cluster{{ end }}RoleBinding
metadata:
  name: {{ include "rowveil.globalName" $ }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "rowveil.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "rowveil.globalName" $ }}}
{{- include "rowveil.subjects" $ }}
{{- end }}
{{- if .Values.rbac.aggregate }}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "rowveil.globalName" $ }}:{{ $role }}
  labels: {{- include "rowveil.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [rowveil.dev]
    resources: [databasetools, disclosurepolicies, gatewaysettings]
    verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}
