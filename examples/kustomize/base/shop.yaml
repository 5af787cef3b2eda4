# One policy for every environment, so that staging tests what production enforces.
# Each namespace holds its own Secret shop-db, which stays out of Git.
apiVersion: rowveil.dev/v1alpha1
kind: DatabaseTool
metadata:
  name: shop
spec:
  description: Orders and products.
  source:
    url: $(SHOP_URL)
    env:
      - name: SHOP_URL
        secretKeyRef: {name: shop-db, key: url}
  policyRef:
    name: shop
---
apiVersion: rowveil.dev/v1alpha1
kind: DisclosurePolicy
metadata:
  name: shop
spec:
  roles:
    - name: analyst
      subjects:
        - serviceAccount: {name: analyst-agent}
      query: true
      tables:
        - {name: products, verbatim: [id, name, category, price]}
        - {name: orders, allow: [id, product_id, quantity, total, status, placed_on]}
