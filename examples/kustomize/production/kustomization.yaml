apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop-production
resources:
  - ../base
  - settings.yaml
patches:
  - target: {kind: DatabaseTool, name: shop}
    patch: |
      - {op: add, path: /spec/connection, value: shop/prod/main}
      - {op: add, path: /spec/environment, value: prod}
      - {op: add, path: /spec/limits, value: {rows: 500, timeout: 5s, callsPerMinute: 600}}
