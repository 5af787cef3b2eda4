apiVersion: rowveil.dev/v1alpha1
kind: DisclosurePolicy
metadata:
  name: shop
spec:
  version: "1"
  tableSets:
    - name: catalog
      tables:
        - name: products
          verbatim: [id, name, category, price]

  # A table or column that a role does not list does not exist for it: no role sees customers.ssn.
  roles:
    # Works for one tenant, and can find a customer by an e-mail address that it was told.
    - name: support
      subjects:
        - serviceAccount: {name: support-agent}
          attributes: {tenant: "42", purpose: customer-support}
      query: true
      include: [catalog]
      tables:
        - name: customers
          rows: tenant_id = :tenant
          allow: [id, city, plan]
          tokenize:
            - {column: name}
            - {column: email, lookup: true}
          generalize:
            - {column: dob, to: year}
            - {column: zip, prefix: 3}
            - {column: phone, suffix: 4}
          redact: [notes]
        - name: orders
          through: {column: customer_id, table: customers}
          allow: ["*"]
        - name: coupons
          rows: tenant_id = :tenant
          allow: [code, percent]

    # Sees every tenant, and nothing that names a person.
    - name: analyst
      subjects:
        - serviceAccount: {name: analyst-agent}
          attributes: {purpose: analytics}
      query: true
      include: [catalog]
      tables:
        - name: tenants
          allow: [id, name]
        - name: customers
          allow: [id, tenant_id, city, plan]
          generalize:
            - {column: email, to: domain}
            - {column: dob, to: year}
            - {column: balance, bucket: 1000}
        - name: orders
          allow: [id, customer_id, product_id, quantity, total, status, placed_on]
