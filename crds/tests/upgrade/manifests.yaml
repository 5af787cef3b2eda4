apiVersion: rowveil.dev/v1alpha1
kind: DatabaseTool
metadata: {name: shop}
spec:
  source:
    url: postgres://agent:$(PASSWORD)@db/shop
    env: [{name: PASSWORD, secretKeyRef: {name: db, key: password}}]
    replicas: {urls: ["postgres://agent:$(PASSWORD)@standby/shop"]}
    tls: {ca: {configMapKeyRef: {name: ca, key: ca.crt}}, clientCert: {secretName: client}}
  policyRef: {name: shop}
  ledger: {table: ledger}
  operations:
    - {name: find, description: Finds., parameters: [{name: id, type: integer}], sql: "SELECT :id"}
---
apiVersion: rowveil.dev/v1alpha1
kind: DisclosurePolicy
metadata: {name: shop}
spec:
  tableSets: [{name: catalog, tables: [{name: products}]}]
  roles:
    - name: support
      subjects:
        - serviceAccount: {name: agent}
        - oidc: {issuer: "https://id.example.com", audience: rowveil}
        - apiKey: {name: laptop, sha256: "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
      functions: [{name: add_tax}]
      tables:
        - {name: customers, rows: "tenant = :tenant", tokenize: [{column: email}], generalize: [{column: dob, to: year}]}
        - {name: orders, through: {column: customer_id, table: customers}}
