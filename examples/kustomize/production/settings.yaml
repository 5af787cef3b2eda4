apiVersion: rowveil.dev/v1alpha1
kind: GatewaySettings
metadata:
  name: gateway
spec:
  replicas: 3
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  # Only this namespace's pods may call the gateway.
  allowFrom:
    - podSelector: {}
