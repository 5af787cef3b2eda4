# One image holds the operator and the gateway.
image:
  repository: rowveil
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Each namespace with a gateway needs Secrets of these names too.
  pullSecrets: []

# The namespaces that the operator serves. With a list, it has no rights in any other. Default: all.
namespaces: []

crds:
  # Turn off for a second release in one cluster.
  install: true

# Whoever writes a resource must be able to read the Secrets that it names.
admission:
  # Regular expressions. With any, each Secret's whole name must match one, whoever writes the resource.
  secretNamePatterns: []

rbac:
  # Lets the built-in view, edit and admin roles cover Rowveil's resources.
  aggregate: true

operator:
  replicas: 2
  logLevel: info
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

gateway:
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  # Defaults that a namespace's GatewaySettings overrides, field by field. Also: nodeSelector, tolerations,
  # affinity, topologySpreadConstraints, allowFrom and telemetry.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 512Mi}

networkPolicy:
  # Opens each gateway's admin port only to the operator and to `metricsFrom`. `allowFrom` holds either way.
  enabled: true
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
