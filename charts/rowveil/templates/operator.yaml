{{- $podFields := list "podLabels" "podAnnotations" "priorityClassName" }}
{{- $settings := omit .Values.gateway "podLabels" "podAnnotations" "priorityClassName" }}
{{- $defaults := dict "image" (include "rowveil.image" .) "imagePullPolicy" .Values.image.pullPolicy "imagePullSecrets" .Values.image.pullSecrets "settings" $settings }}
{{- range $field := $podFields }}
{{- with get $.Values.gateway $field }}{{ $_ := set $defaults $field . }}{{ end }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
{{- $namespace := dict "matchLabels" (dict "kubernetes.io/metadata.name" .Release.Namespace) }}
{{- $operator := dict "namespaceSelector" $namespace "podSelector" (dict "matchLabels" (include "rowveil.selector" . | fromYaml)) }}
{{- $_ := set $defaults "adminPeers" (prepend (.Values.networkPolicy.metricsFrom | default list) $operator) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rowveil-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "rowveil.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "rowveil.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "rowveil.labels" . | fromYaml) .Values.operator.podLabels | toYaml | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: rowveil-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values.operator $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rowveil.selector" . | nindent 14 }}
      containers:
        - name: operator
          image: {{ include "rowveil.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [rowveil-operator]
          {{- with .Values.namespaces }}
          args: ["--namespaces={{ join "," . }}"]
          {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: ROWVEIL_LOG
              value: error,rowveil_operator={{ .Values.operator.logLevel }}
            - name: ROWVEIL_GATEWAY_DEFAULTS
              value: {{ toJson $defaults | quote }}
          ports:
            - {name: admin, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: rowveil-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "rowveil.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "rowveil.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
