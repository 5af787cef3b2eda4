apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop-staging
resources:
  - ../base
  - settings.yaml
patches:
  - target: {kind: DatabaseTool, name: shop}
    patch: |
      - {op: add, path: /spec/connection, value: shop/staging/main}
      - {op: add, path: /spec/environment, value: staging}
