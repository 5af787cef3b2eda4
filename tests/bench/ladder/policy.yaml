apiVersion: rowveil.dev/v1alpha1
kind: DatabaseTool
metadata: {name: shop}
spec:
  source: {url: $(LADDER_URL)}
  policyRef: {name: shop}
  # No attempt may fail merely because a budget ran out.
  limits: {rows: 10000, bytes: 8Mi}
  errors: {refusalsPerMinute: 100000}
---
apiVersion: rowveil.dev/v1alpha1
kind: DisclosurePolicy
metadata: {name: shop}
spec:
  roles:
    - name: support
      query: true
      tables:
        - name: customers
          rows: tenant_id = :tenant
          allow: [id, tenant_id, city, plan, sex]
          tokenize: [{column: name}, {column: email}]
          generalize: [{column: dob, to: year}, {column: zip, prefix: 3}]
          redact: [notes]
        - {name: orders, through: {column: customer_id, table: customers}, allow: ["*"]}
        - {name: coupons, allow: ["*"]}

    # For re-identification.
    - name: tokens
      query: true
      tables:
        - {name: people, allow: [dob, zip, sex], tokenize: [{column: name}]}
    - name: birth-year
      query: true
      tables:
        - {name: people, allow: [zip, sex], tokenize: [{column: name}], generalize: [{column: dob, to: year}]}
    - name: no-birth-date
      query: true
      tables:
        - {name: people, allow: [zip, sex], tokenize: [{column: name}]}

    # For the detector.
    - name: allow
      query: true
      tables: [{name: texts, allow: [id, body]}]
    - name: redact
      query: true
      tables: [{name: texts, allow: [id], redact: [body]}]
