apiVersion: rowveil.dev/v1alpha1
kind: GatewaySettings
metadata:
  name: gateway
spec:
  replicas: 1
  telemetry: {logLevel: debug}
