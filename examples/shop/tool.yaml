apiVersion: rowveil.dev/v1alpha1
kind: DatabaseTool
metadata:
  name: shop
spec:
  version: "1"
  description: A multi-tenant shop with customers, orders, products and coupons.
  connection: shop/prod/main
  environment: prod
  source:
    # In a cluster the URL comes from the Secret; elsewhere, from the environment variable SHOP_URL.
    url: $(SHOP_URL)
    env:
      - name: SHOP_URL
        secretKeyRef: {name: shop-db, key: url}
  policyRef:
    name: shop
